#pragma once

#include <deque>
#include <ranges>

#include "bench/orders.hpp"

namespace millrace::bench {

/// A watcher of each customer's latest twenty orders, whose copy of them follows every event.
class latest_orders {
public:
  latest_orders(const store& db, std::size_t customers) {
    const auto query = parse_json(R"({"$subsequence": [{"$for": {"it": "$[*]"},
        "$where": {"$eq": ["$it.customerId", "$customer"]},
        "$orderby": [{"$key": "$it.placedAt", "$dir": "desc"}], "$return": "$it"}, 0, 20]})");
    for (std::size_t i = 0; i < customers; ++i) {
      auto& one = clients_.emplace_back(db.watch({{.query = query,
                                                   .from = "orders",
                                                   .externals = {{"customer", customer_id(i)}},
                                                   .incremental = true}}));
      one.reading.emplace(follow(one));
    }
    catch_up();
  }

  latest_orders(const latest_orders&) = delete;
  ~latest_orders() { stop(); }

  /// Continuations run in order, so the copies are current by the time that this one runs.
  void catch_up() const {
    clients_.front().source.catch_up().then([] {}).get();
  }

  /// `orders` are all that were written, oldest first.
  void verify_rows(std::span<const json::value> orders) {
    stop();
    std::vector<json::array> expected(clients_.size());
    for (const auto& order : std::views::reverse(orders)) {
      const auto customer = std::stoul(order.at("customerId").as_string().c_str() + 5);
      if (customer < expected.size() && expected[customer].size() < 20)
        expected[customer].push_back(order);
    }
    for (std::size_t i = 0; i < expected.size(); ++i)
      verify(clients_[i].rows == expected[i], "each watcher has its customer's latest orders");
  }

private:
  struct client {
    watcher source;
    json::array rows;
    std::optional<future<void>> reading;
  };

  static future<void> follow(client& one) {
    for (;;) {
      const auto event = co_await one.source.next();
      event.updates.front().apply_to(one.rows);
    }
  }

  void stop() {
    for (auto& one : clients_) one.source.cancel();
    for (auto& one : clients_)
      if (auto reading = std::exchange(one.reading, std::nullopt))
        reading->when_ready([](auto) {}).get();
  }

  std::deque<client> clients_;
};

}  // namespace millrace::bench
