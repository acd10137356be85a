#pragma once

#include "engine/catalog/catalog.hpp"
#include "jobs/enqueue.hpp"
#include "jobs/leases.hpp"
#include "jobs/reads.hpp"
#include "jobs/upkeep.hpp"
#include "tests/support/support.hpp"

namespace millrace::jobs {

using namespace std::chrono_literals;
using ids = std::vector<job_id>;

/// The queue's tables in memory, with one kind of job and a clock that the test moves.
struct queue_file {
  sqlite::connection db{{}};
  timestamp now{1000h};
  std::mt19937_64 random{1};

  explicit queue_file(const job_rules& rules = {.backoff = {.jitter = false}}) {
    catalog{db}.install();
    define(db, {{"mail", {rules}}}, now);
  }

  template <class Change>
  auto edit(const Change& change) {
    job_table table{db, now, random};
    auto result = change(table);
    table.close();
    REQUIRE_THAT(find_problems(db), Catch::Equals(std::vector<std::string>{}));
    return result;
  }

  job_id add(op::enqueue job = {}) {
    job.kind = "mail";
    return edit([&](job_table& table) { return enqueue(table, new_job{job}); });
  }

  std::vector<job_lease> take(std::size_t max = 100) {
    return edit([&](job_table& table) {
      std::vector<job_lease> leases;
      for (const auto& one : claim(table, table.kind("mail"), max, nullptr))
        leases.push_back(one.job.lease);
      return leases;
    });
  }

  ids take_ids() {
    ids all;
    for (const auto lease : take()) all.push_back(lease.id);
    return all;
  }

  std::optional<job_state> end(job_lease lease, const outcome& how = {}) {
    return edit([&](job_table& table) { return settle(table, lease, how); });
  }

  renewal heartbeat(job_lease lease) {
    return edit([&](job_table& table) { return renew(table, lease, std::nullopt); });
  }

  void command(void (*action)(job_table&, job_id), job_id id) {
    job_table table{db, now, random};
    action(table, id);
    table.close();
  }

  job_row row(job_id id) {
    return edit([&](job_table& table) { return table.get(id); });
  }

  std::optional<timestamp> next_claim() { return next_chance(db, *find_kind(db, "mail"), now); }
};

}  // namespace millrace::jobs
