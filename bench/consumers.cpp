// A durable consumer that catches up on a backlog, beside a subscription that keeps no checkpoint.
#include <atomic>

#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

constexpr std::size_t backlog = 1'000'000;

// Returns the sum of the totals.
std::int64_t write_backlog(options settings) {
  settings.durability = durability::normal;
  const auto db = store::open(order_model(), settings);
  auto orders = make_orders(stored_orders / 10);
  std::int64_t sum = 0;
  for (std::size_t written = 0; written < backlog;) {
    for (auto& order : orders) {
      order.at("id") = order_id(written++);
      sum += total_of(order);
    }
    apply_all(db, in_thousands(orders));
  }
  return sum;
}

json::object catch_up(options settings) {
  settings.consumers["sum"] = {};
  const auto expected = write_backlog(settings);
  const auto db = store::open(order_model(), settings);
  std::atomic<std::size_t> count = 0;
  std::atomic<std::int64_t> sum = 0;
  const auto add_up = [&](const auto& batch) {
    std::int64_t part = 0;
    for (const auto& one : batch) part += total_of(*one.new_image);
    sum += part;
    count += std::ranges::distance(batch);
    if (count == backlog) count.notify_one();
  };
  const auto rate_of = [&](const auto& deliver) {
    const auto start = clock::now();
    deliver();
    const auto took = seconds_since(start);
    verify(count.exchange(0) == backlog && sum.exchange(0) == expected, "each change came once");
    return backlog / took;
  };
  const auto subscribed = rate_of([&] {
    const auto reader = db.subscribe(add_up, {.after = 0, .shard_count = default_shard_count});
    for (auto seen = count.load(); seen < backlog; seen = count.load()) count.wait(seen);
  });
  const auto durable = rate_of([&] { db.consumer("sum").start(add_up).drain(); });
  return {{"n", backlog}, {"ops_per_s", durable}, {"subscription_ops_per_s", subscribed}};
}

const cell consumer_catch_up{"consumer", "full", catch_up};

}  // namespace
}  // namespace millrace::bench
