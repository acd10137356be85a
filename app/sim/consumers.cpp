#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

// Runs in every process. For each record it stages a row, and for each mark it calls a service.
// Some marks always fail, and must end as dead letters. In some runs the second process dies in
// its handler and never consumes again, so the first has to take its shards over. In others the
// lease is so short that shards change hands while both live. And in some, each process stops and
// starts its consumer often, or the clock jumps past the lease during a call. Then a shard looks
// free to a process that has missed its progress, and only the row's version holds that one back.
class durable_consumer final : public workload {
public:
  explicit durable_consumer(rig& shared) : rig_{shared}, sim_{shared.sim} {
    rig_.collections["audited"] =
        parse_json(R"({"key": null, "identity": "integer", "schema": {}})");
    rig_.settings.consumers["audit"] = {.from = history::sources(),
                                        .shard_count = 1 + sim_.random(2),
                                        .batch_size = 4 + sim_.random(30),
                                        .max_retries = max_retries,
                                        .backoff = {10ms, 40ms},
                                        .lease = rig_.one_in(2) ? 300ms : 100ms};
    if (reorders_) rig_.run.faults.push_back(fault::reorder);
    sim_.eventually("a consumer catches up", [this](const store& db) { return caught_up(db); });
  }

  void start(simulation::process& self, const store& db) override {
    const bool leaves = hands_over_ && self.name() != rig::first_process;
    if (leaves && self.restarts() > 0) return;
    const auto handler = [this, leaves, name = self.name()](record_batch& batch) {
      handle(batch);
      if (leaves && sim_.faults_active() && rig_.one_in(3)) sim_.crash(name);
    };
    const auto on_error = [this](const auto&) {
      sim_.check(false, "a consumer outlasts every fault");
    };
    const auto consume = [=, &db] { return db.consumer("audit").start(handler, {on_error}); };
    auto& running = self.keep(std::optional{consume()});
    if (!restarts_often_) return;
    self.spawn("restarter", [this, consume, &running] {
      for (rig_.pause(60ms); sim_.faults_active(); rig_.pause(60ms)) {
        running->stop();
        running.emplace(consume());
      }
    });
  }

private:
  static constexpr std::size_t max_retries = 1;

  static bool is_poison(const change& one) {
    return one.collection == "marks" && one.key.as_int64() % 11 == 5;
  }

  void outlive_lease() const {
    if (outlives_lease_ && sim_.faults_active())
      sim_.jump_clock(rig_.settings.consumers.at("audit").lease);
  }

  void handle(record_batch& batch) {
    outlive_lease();
    rig_.pause(outlives_lease_ ? 30ms : 5ms);
    outlive_lease();
    for (const auto& record : batch) {
      rig_.past.saw(record);
      delivered_.emplace(record.position, record);
      batch.stage(record, op::insert{"audited", record.position});
      try {
        if (is_poison(record)) throw service_failure{"poison"};
        if (record.collection == "marks") send_(record.position);
      } catch (const service_failure& failure) {
        ++failures_[record.position];
        if (rig_.one_in(3)) throw;
        batch.fail(record, failure.what());
      }
    }
  }

  bool caught_up(const store& db) const {
    const auto audit = db.consumer("audit");
    if (audit.status().lag > 0) return false;
    const auto same = [](const auto& entry, const change& one) {
      return same_change(entry.second, one);
    };
    sim_.check(std::ranges::equal(delivered_, rig_.past.changes(), same),
               "nothing is dropped silently");
    std::multiset<log_position> settled;
    check_effects(db, settled);
    check_dead_letters(audit, settled);
    for (const auto& [position, record] : delivered_)
      sim_.check(
          settled.count(position) == 1, "a staged write happens exactly once",
          fmt::format("position {} was settled {} times", position, settled.count(position)));
    return true;
  }

  void check_effects(const store& db, std::multiset<log_position>& settled) const {
    std::map<std::string, log_position> latest;
    for (const auto& effect : db.collection("audited").all()) {
      const auto& record = delivered_.at(*settled.insert(effect.to_number<log_position>()));
      const auto detail = fmt::format("position {}", record.position);
      const auto before = std::exchange(latest[to_json(record.key)], record.position);
      sim_.check(reorders_ || before <= record.position, "each key's changes come in order",
                 detail);
      sim_.check(record.collection != "marks" || sent_.contains(record.position),
                 "a record that failed is delivered again", detail);
    }
  }

  void check_dead_letters(const consumer& audit, std::multiset<log_position>& settled) const {
    for (const auto& letter : audit.dead_letters()) {
      const auto position = *settled.insert(letter.record.position);
      const auto detail = fmt::format("position {}", position);
      sim_.check(same_change(letter.record, delivered_.at(position)),
                 "a dead letter keeps its record", detail);
      sim_.check(failures_.contains(position) && failures_.at(position) > max_retries,
                 "only the record at fault becomes a dead letter", detail);
    }
  }

  rig& rig_;
  const simulation& sim_;
  bool hands_over_ = rig_.one_in(3);
  bool restarts_often_ = rig_.one_in(3);
  bool outlives_lease_ = rig_.one_in(3);
  bool reorders_ = rig_.one_in(4);
  std::map<log_position, change> delivered_;
  std::map<log_position, std::size_t> failures_;
  std::set<log_position> sent_;
  std::function<void(log_position)> send_ =
      sim_.service("the mailer", [this](log_position position) { sent_.insert(position); });
};

}  // namespace

std::unique_ptr<workload> consumer_workload(rig& shared) {
  return std::make_unique<durable_consumer>(shared);
}

}  // namespace millrace::app
