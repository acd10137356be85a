// The whole product at its default settings: writes, a tree of views, live queries and jobs.
#include <atomic>
#include <iostream>

#include "bench/child.hpp"
#include "bench/watchers.hpp"

namespace millrace::bench {
namespace {

constexpr std::size_t writes_per_job = 10;

class shop {
public:
  explicit shop(const options& settings) : db{store::open(order_model(), with_views(settings))} {
    catch_up();
  }

  future<json::value> write(const json::value& order, std::size_t number) const {
    if (number % writes_per_job != 0) return orders_.put(order);
    return db.apply_async({op::put{"orders", order}, op::enqueue{"receipt", order.at("id")}})
        .then([](receipt done) { return std::move(done.results.front()); });
  }

  void catch_up() {
    overall_ = db.view("overall").rows();
    watchers_.catch_up();
    db.jobs().drain({"receipt"});
  }

  /// `stored` are oldest first.
  void verify_after(std::size_t writes, std::span<const json::value> stored) {
    std::int64_t total = 0;
    for (const auto& order : stored) total += total_of(order);
    verify(overall_.at(0) == json::object{{"n", stored.size()}, {"total", total}},
           "the top view equals a recount");
    verify(receipts_ == (writes + writes_per_job - 1) / writes_per_job, "each job ran once");
    watchers_.verify_rows(stored);
  }

  const store db;

private:
  static options with_views(options settings) {
    settings.views = {
        {"by_customer",
         {"SELECT customerId, count(*) AS n, sum(total) AS total FROM orders GROUP BY 1"}},
        {"by_status", {"SELECT status, count(*) AS n FROM orders GROUP BY 1"}},
        {"overall",
         {"SELECT sum(n) AS n, sum(total) AS total FROM by_customer "
          "WHERE EXISTS (SELECT 1 FROM by_status)"}}};
    return settings;
  }

  async_collection orders_ = db.collection("orders").async();
  json::array overall_;
  latest_orders watchers_{db, 1000};
  std::atomic<std::size_t> receipts_ = 0;
  job_worker worker_ =
      db.jobs().work("receipt", [this](job&) { ++receipts_; }, {.concurrency = 4, .prefetch = 100});
};

json::object pipeline(const options& settings) {
  const auto orders = make_orders(30'000);
  shop running{settings};
  const auto figures =
      time_callers({.count = orders.size(), .settle = [&](auto) { running.catch_up(); }},
                   [&](std::size_t i) { return running.write(orders[i], i); });
  running.verify_after(count_of(figures), std::span{orders}.first(count_of(figures)));
  return figures;
}

const cell pipeline_full{"pipeline", "full", pipeline};

json::object sizes_of(const store& db) {
  const auto status = db.status();
  const auto& tables = status.at("tables").as_array();
  const auto* jobs =
      std::ranges::find_if(tables, [](auto& one) { return one.at("name") == "_millrace_jobs"; });
  const auto in_mb = [&](const char* part, const char* member) {
    return status.at(part).at(member).to_number<std::int64_t>() >> 20;
  };
  return {
      {"rss_mb", status_figure(getpid(), "VmRSS:") / 1024},
      {"file_mb", in_mb("file", "bytes")},
      {"wal_mb", in_mb("file", "walBytes")},
      {"log_mb", in_mb("log", "bytes")},
      {"jobs", jobs->at("rows")},
      {"descriptors", std::ranges::distance(std::filesystem::directory_iterator{"/proc/self/fd"})}};
}

// The same workload for MILLRACE_BENCH_MINUTES, with a line on standard error for each minute. It
// writes the same orders over and over, each time as its customer's newest, and keeps finished jobs
// for a minute.
json::object soak(options settings) {
  const char* chosen = std::getenv("MILLRACE_BENCH_MINUTES");
  const auto minutes = chosen != nullptr ? std::stoi(chosen) : 1;
  settings.jobs["receipt"].rules.keep = std::chrono::minutes{1};
  auto orders = make_orders(stored_orders);
  shop running{settings};
  std::size_t written = 0;
  std::mutex callers;
  json::object figures;
  for (int minute = 1; minute <= minutes; ++minute) {
    figures = time_callers(
        {6'000'000, std::chrono::minutes{1}, [&](auto) { running.catch_up(); }}, [&](std::size_t) {
          const std::lock_guard lock{callers};
          auto& order = orders[written % orders.size()];
          order.at("placedAt") = to_text(timestamp{std::chrono::seconds{1'750'000'000 + written}});
          ++order.at("total").as_int64();
          return running.write(order, written++);
        });
    figures["minute"] = minute;
    for (const auto& size : sizes_of(running.db)) figures.insert(size);
    std::cerr << to_json(figures) << '\n';
  }
  std::ranges::rotate(orders,
                      orders.begin() + static_cast<std::ptrdiff_t>(written % orders.size()));
  running.verify_after(written, orders);
  return figures;
}

const cell soaking{"soak", "full", soak};

}  // namespace
}  // namespace millrace::bench
