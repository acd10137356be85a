// Queries: along an index, into groups, through a registered operator, and up to a deadline.
#include <array>
#include <cmath>
#include <map>

#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

// A workload with its query as a document, and as SQL text.
std::array<cell, 2> both_ways(const char* workload,
                              const std::function<json::object(const json::value&, options)>& run,
                              const char* document, const char* sql) {
  return {cell{workload, "", std::bind_front(run, parse_json(document))},
          cell{workload, "sql", std::bind_front(run, json::value(sql))}};
}

json::object latest_of_customer(const json::value& latest, const options& settings) {
  const auto db = open_with(make_orders(stored_orders), settings);
  const auto orders = db.collection("orders");
  verify(orders.explain(latest).at("indexes").as_array().size() == 1, "it uses an index");
  return time_loop({20'000, std::chrono::milliseconds{1500}}, [&](auto i) {
    const auto customer = pick(i, 1000);
    const auto rows =
        orders.query(latest, {.externals = {{"customer", customer_id(customer)}}}).to_array();
    verify(rows.size() == 20 && rows[0].at("id").as_string() == order_id(99'000 + customer) &&
               rows[19].at("id").as_string() == order_id(80'000 + customer),
           "it finds the customer's latest orders");
  });
}

const auto indexed =
    both_ways("query_indexed", latest_of_customer, R"({"$subsequence": [{
    "$for": {"it": "$[*]"}, "$where": {"$eq": ["$it.customerId", "$customer"]},
    "$orderby": [{"$key": "$it.placedAt", "$dir": "desc"}], "$return": "$it"}, 0, 20]})",
              "SELECT * FROM orders WHERE customerId = :customer ORDER BY placedAt DESC LIMIT 20");

json::object totals_by_status(const json::value& query, const options& settings) {
  const auto orders = make_orders(stored_orders);
  const auto db = open_with(orders, settings);
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> expected;
  for (const auto& order : orders) {
    auto& [count, total] = expected[order.at("status").as_string().c_str()];
    ++count;
    total += total_of(order);
  }
  json::array rows;
  const auto check = [&] {
    decltype(expected) found;
    for (const auto& row : rows)
      found[row.at("key").as_string().c_str()] = {row.at("n").as_int64(), total_of(row)};
    verify(rows.size() == expected.size() && found == expected, "the groups equal a recount");
  };
  const auto run = [&] { rows = db.collection("orders").query(query).to_array(); };
  return {{"n", orders.size()}, {"ms", median_ms(run, check)}};
}

const auto grouped = both_ways(
    "query_groupby", totals_by_status, R"({
    "$for": {"it": "$[*]"}, "$groupby": {"g": "$it.status"},
    "$return": {"key": "$g", "n": {"$count": "$it"}, "total": {"$sum": "$it.total"}}})",
    "SELECT status AS key, count(*) AS n, sum(total) AS total FROM orders GROUP BY status");

json::object by_square_root(const json::value& query, options settings) {
  settings.operators = math_pack();
  const auto orders = make_orders(20'000);
  const auto db = open_with(orders, settings);
  json::array expected;
  for (const auto& order : orders)
    if (std::sqrt(total_of(order)) > 283) expected.push_back(order);
  json::array rows;
  const auto run = [&] { rows = db.collection("orders").query(query).to_array(); };
  const auto check = [&] { verify(std::exchange(rows, {}) == expected, "it finds the matches"); };
  return {{"n", orders.size()}, {"matches", expected.size()}, {"ms", median_ms(run, check)}};
}

const auto residual = both_ways("query_residual", by_square_root, R"({
    "$for": {"it": "$[*]"}, "$where": {"$gt": [{"$sqrt": "$it.total"}, 283]}, "$return": "$it"})",
                                "SELECT * FROM orders WHERE sqrt(total) > 283");

// The longest that a query of hours runs on past its deadline, and the soonest that it gives up.
cell::measure overshoot(const json::value& endless) {
  return [endless](const options& settings) -> json::object {
    const auto db = open_with(make_orders(stored_orders), settings);
    std::string accents;
    std::string letters;
    for (std::size_t i = 0; i < 3'000'000; ++i) accents += "é";
    for (std::size_t i = 0; i < 8000; ++i) letters += pick(i, 1000) < 900 ? 'a' : 'b';
    query_options timed{.externals = {{"accents", accents}, {"letters", letters}}};
    std::chrono::duration<double, std::milli> worst{};
    auto soonest = worst;
    std::size_t runs = 0;
    for (std::chrono::milliseconds time{10}; time.count() < 400; time += time / 2, ++runs) {
      timed.timeout = time;
      const auto deadline = clock::now() + time;
      try {
        db.collection("orders").query(endless, timed);
        verify(false, "the query times out");
      } catch (const error& stop) {
        verify(stop.code() == errc::timeout, stop.what());
      }
      const decltype(worst) late = clock::now() - deadline;
      worst = std::max(worst, late);
      soonest = std::min(soonest, late);
    }
    return {{"n", runs}, {"ms", worst.count()}, {"early_ms", -soonest.count()}};
  };
}

cell::measure overshoot_repeating(const std::string& test) {
  return overshoot(
      parse_json(R"({"$for": {"i": {"$range": [1, 1e15]}}, "$return": 1, "$where": {"$is-null": )" +
                 test + "}}"));
}

const std::array deadlines{
    cell{"query_deadline", "loop", overshoot_repeating("1")},
    cell{"query_deadline", "join",
         overshoot("SELECT count(*) FROM orders a JOIN orders b ON b.placedAt > a.id")},
    cell{"query_deadline", "sort",
         overshoot_repeating(
             R"({"$count": {"$for": {"b": "$[*]"}, "$where": {"$ne": ["$b.id", "$i"]},
                                            "$orderby": "$b.total", "$return": "$b"}})")},
    cell{"query_deadline", "groups",
         overshoot_repeating(
             R"({"$count": {"$for": {"b": "$[*]"}, "$groupby": {"g": ["$b.id", "$i"]},
                                            "$return": ["$b"]}})")},
    cell{"query_deadline", "case of 6 MB", overshoot_repeating(R"({"$upper": "$accents"})")},
    cell{"query_deadline", "large patterns",
         overshoot_repeating(R"({"$replace": ["a1", {"$concat": ["\\p{L}{1,50}", "$i"]}, ""]})")},
    cell{"query_deadline", "slow matches",
         overshoot_repeating(R"({"$search": ["$letters", "a[ab]{240}c"]})")},
};

}  // namespace
}  // namespace millrace::bench
