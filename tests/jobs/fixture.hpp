#pragma once

#include "millrace/simulation.hpp"
#include "tests/support/shop.hpp"

namespace millrace::test {

using namespace std::chrono_literals;
using ids = std::vector<job_id>;

/// A store on the virtual clock, with one kind of job, "mail", that has these rules.
struct post_office {
  explicit post_office(const job_rules& rules = {}, options settings = {})
      : db{open(rules, std::move(settings))} {}

  job_id add(op::enqueue job = {}) const {
    if (job.kind.empty()) job.kind = "mail";
    return queue.enqueue(job);
  }

  std::vector<claimed_job> claim(std::size_t max = 100) const {
    return queue.claim({.kinds = {"mail"}, .max = max});
  }

  job_lease claim_one() const {
    const auto claimed = claim(1);
    REQUIRE(claimed.size() == 1);
    return claimed.front().lease;
  }

  /// Claims all that it can, completes those, and returns their ids.
  ids run_round() const {
    ids ran;
    for (const auto& job : claim()) {
      ran.push_back(job.lease.id);
      queue.complete(job.lease);
    }
    return ran;
  }

  std::string state(job_id id) const {
    return std::string{to_object(queue.get(id)).at("state").as_string()};
  }

  std::string last_error(job_id id) const {
    return std::string{queue.get(id).errors.back().at("reason").as_string()};
  }

  store open(const job_rules& rules, options settings) const {
    settings.jobs["mail"].rules = rules;
    return sim.open(shop_model(), settings);
  }

  simulation sim{1};
  store db;
  job_queue queue = db.jobs();
};

}  // namespace millrace::test
