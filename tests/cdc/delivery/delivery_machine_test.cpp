#include "cdc/delivery/delivery_machine.hpp"

#include "tests/support/support.hpp"

using namespace millrace;
using namespace std::chrono_literals;

namespace {

using positions = std::vector<log_position>;
using indexes = std::vector<std::size_t>;

// A machine that holds the changes 1 to 4, from a range of the log that ends at 10.
struct four_records {
  delivery_machine machine;
  delivery_machine::time now;
  fault_plan plan{.fires = [](delivery_fault, log_position) { return true; }};
  positions delivered;  // In the last batch.

  explicit four_records(const delivery_policy& policy = {}, std::size_t attempts = 0)
      : machine{policy, 1} {
    machine.restart({}, attempts);
    record_range range{.through = checkpoint{10}};
    for (log_position at = 1; at <= 4; ++at)
      range.records.push_back({held_record{to_record({.position = at})}, {at - 1}});
    machine.append(std::move(range), now);
  }

  // Waits for the next batch, hands it to `handler`, and accepts the verdict.
  verdict deliver(const batch_handler& handler = [](record_batch&) {}) {
    now = std::max(now, machine.due(plan));
    std::vector<change_record> records;
    delivered.clear();
    for (const auto& one : machine.take(now, plan)) {
      records.push_back(one.decode());
      delivered.push_back(one.position());
    }
    record_batch batch{std::move(records)};
    handler(batch);
    auto result = machine.judge(batch);
    machine.accept(result, now);
    return result;
  }
};

batch_handler failing(log_position position) {
  return [position](record_batch& batch) {
    for (const auto& record : batch)
      if (record.position == position) batch.fail(record, "no");
  };
}

}  // namespace

TEST_CASE("delivery_machine: the checkpoint follows each batch, and then the end of the range") {
  four_records shard{{.batch_size = 3}};
  CHECK(shard.deliver().reached.position == 3);
  CHECK(shard.delivered == positions{1, 2, 3});
  CHECK(shard.deliver().reached.position == 10);
  CHECK(shard.machine.empty());
}

TEST_CASE("delivery_machine: a failure holds the checkpoint, and is retried after a backoff") {
  const bool failed_only = GENERATE(false, true);
  four_records shard{{.backoff = {1s, 3s}, .failed_only = failed_only}};
  std::size_t attempts = 0;
  for (const auto wait : {1s, 2s, 3s}) {
    const auto result = shard.deliver(failing(2));
    CHECK(result.reached.position == 1);
    CHECK(result.attempts == ++attempts);
    CHECK(shard.machine.due(shard.plan) == shard.now + wait);
  }
  CHECK(shard.deliver().reached.position == 10);
  CHECK(shard.delivered == (failed_only ? positions{2} : positions{2, 3, 4}));
}

TEST_CASE("delivery_machine: attempts from before a restart count towards a dead letter") {
  four_records shard{{.max_retries = 2}, 1};
  CHECK(shard.deliver(failing(1)).deaths.empty());
  const auto result = shard.deliver(failing(1));
  REQUIRE(result.deaths.size() == 1);
  CHECK(result.deaths[0].attempts == 3);
  CHECK(result.deaths[0].reason == "no");
  CHECK(result.reached.position == 1);
  CHECK(result.attempts == 0);
}

TEST_CASE("delivery_machine: a batch that fails whole is halved until the fault is alone") {
  four_records shard{{.max_retries = 0}};
  std::vector<positions> batches;
  positions dead;
  while (!shard.machine.empty()) {
    const auto result = shard.deliver([&](record_batch& batch) {
      if (std::ranges::count(shard.delivered, 3) > 0) batch.fail_all("no");
    });
    batches.push_back(shard.delivered);
    for (const auto& letter : result.deaths) dead.push_back(letter.source.record.position());
  }
  CHECK(batches == std::vector<positions>{{1, 2, 3, 4}, {1, 2}, {3}, {4}});
  CHECK(dead == positions{3});
}

TEST_CASE_METHOD(four_records, "delivery_machine: only the writes of settled records commit") {
  SECTION("a write for each record") {
    const auto result = deliver([](record_batch& batch) {
      for (const auto& record : batch) batch.stage(record, op::remove{});
      failing(3)(batch);
    });
    CHECK(result.writes == indexes{0, 1});
    CHECK(result.reached.position == 2);
  }
  SECTION("one write for the batch") {
    const auto result = deliver([](record_batch& batch) {
      batch.stage(op::remove{});
      failing(3)(batch);
    });
    CHECK(result.writes.empty());
    CHECK(result.reached.position == 0);
  }
}

TEST_CASE_METHOD(four_records, "delivery_machine: a deferral waits, and spends no attempt") {
  const auto result = deliver([](record_batch& batch) {
    failing(1)(batch);
    batch.defer(7s);
  });
  CHECK(result.attempts == 0);
  CHECK(machine.due(plan) == now + 7s);
  deliver();
  CHECK(delivered == positions{1, 2, 3, 4});
}

TEST_CASE("delivery_machine: under injected faults, each record's write commits exactly once") {
  four_records shard{{.failed_only = GENERATE(false, true)}};
  shard.plan.faults = {.duplicate = 1, .drop_then_redeliver = 0.5, .partial_batch_failure = 0.3};
  positions written;
  std::size_t deliveries = 0;
  while (!shard.machine.empty()) {
    const auto result = shard.deliver([](record_batch& batch) {
      for (const auto& record : batch) batch.stage(record, op::remove{});
    });
    deliveries += shard.delivered.size();
    for (const auto index : result.writes) written.push_back(shard.delivered[index]);
  }
  std::ranges::sort(written);
  CHECK(written == positions{1, 2, 3, 4});
  CHECK(deliveries >= 8);
}
