// The whole product at its default settings: writes, a tree of views, live queries and jobs.
#include <atomic>

#include "bench/watchers.hpp"

namespace millrace::bench {
namespace {

json::object pipeline(options settings) {
  constexpr std::size_t writes = 30'000;
  constexpr std::size_t writes_per_job = 10;
  settings.views = {
      {"by_customer",
       {"SELECT customerId, count(*) AS n, sum(total) AS total FROM orders GROUP BY 1"}},
      {"by_status", {"SELECT status, count(*) AS n FROM orders GROUP BY 1"}},
      {"overall",
       {"SELECT sum(n) AS n, sum(total) AS total FROM by_customer "
        "WHERE EXISTS (SELECT 1 FROM by_status)"}}};
  const auto orders = make_orders(writes);
  const auto db = store::open(order_model(), settings);
  auto overall = db.view("overall").rows();
  latest_orders watchers{db, 1000};
  std::atomic<std::size_t> receipts = 0;
  const auto worker =
      db.jobs().work("receipt", [&](job&) { ++receipts; }, {.concurrency = 4, .prefetch = 100});

  const auto settle = [&](std::size_t) {
    overall = db.view("overall").rows();
    watchers.catch_up();
    db.jobs().drain({"receipt"});
  };
  const auto target = db.collection("orders").async();
  const auto figures = time_callers({.count = writes, .settle = settle}, [&](std::size_t i) {
    if (i % writes_per_job != 0) return target.put(orders[i]);
    return db
        .apply_async({op::put{"orders", orders[i]}, op::enqueue{"receipt", orders[i].at("id")}})
        .then([](receipt done) { return std::move(done.results.front()); });
  });

  const auto written = std::span{orders}.first(count_of(figures));
  std::int64_t total = 0;
  for (const auto& order : written) total += total_of(order);
  verify(overall.at(0) == json::object{{"n", written.size()}, {"total", total}},
         "the top view equals a recount");
  verify(receipts == (written.size() + writes_per_job - 1) / writes_per_job, "each job ran once");
  watchers.verify_rows(written);
  return figures;
}

const cell pipeline_full{"pipeline", "full", pipeline};

}  // namespace
}  // namespace millrace::bench
