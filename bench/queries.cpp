// Queries: along an index, into groups, through a registered operator, and up to a deadline.
#include <cmath>
#include <map>

#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

json::object latest_of_customer(const options& settings) {
  const auto db = open_with(make_orders(stored_orders), settings);
  const auto orders = db.collection("orders");
  const auto latest = parse_json(R"({"$subsequence": [{
    "$for": {"it": "$[*]"}, "$where": {"$eq": ["$it.customerId", "$customer"]},
    "$orderby": [{"$key": "$it.placedAt", "$dir": "desc"}], "$return": "$it"}, 0, 20]})");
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

const cell indexed{"query_indexed", "", latest_of_customer};

json::object totals_by_status(const options& settings) {
  const auto orders = make_orders(stored_orders);
  const auto db = open_with(orders, settings);
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> expected;
  for (const auto& order : orders) {
    auto& [count, total] = expected[order.at("status").as_string().c_str()];
    ++count;
    total += total_of(order);
  }
  const auto query = parse_json(R"({
    "$for": {"it": "$[*]"}, "$groupby": {"g": "$it.status"},
    "$return": {"key": "$g", "n": {"$count": "$it"}, "total": {"$sum": "$it.total"}}})");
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

const cell grouped{"query_groupby", "", totals_by_status};

json::object by_square_root(options settings) {
  settings.operators = math_pack();
  const auto orders = make_orders(20'000);
  const auto db = open_with(orders, settings);
  json::array expected;
  for (const auto& order : orders)
    if (std::sqrt(total_of(order)) > 283) expected.push_back(order);
  const auto query = parse_json(R"({
    "$for": {"it": "$[*]"}, "$where": {"$gt": [{"$sqrt": "$it.total"}, 283]}, "$return": "$it"})");
  json::array rows;
  const auto run = [&] { rows = db.collection("orders").query(query).to_array(); };
  const auto check = [&] { verify(std::exchange(rows, {}) == expected, "it finds the matches"); };
  return {{"n", orders.size()}, {"matches", expected.size()}, {"ms", median_ms(run, check)}};
}

const cell residual{"query_residual", "", by_square_root};

// The longest that a query runs on past its deadline, in the evaluator, in SQLite and in a sort.
json::object overshoot(const options& settings) {
  const auto db = open_with(make_orders(stored_orders), settings);
  const auto endless = parse_json(R"([
    {"$count": {"$for": {"i": {"$range": [1, 1e15]}}, "$return": "$i"}},
    {"$count": {"$for": {"a": "$[*]", "b": "$[*]"}, "$return": 1}},
    {"$for": {"a": "$[*]", "b": "$[*]"}, "$where": {"$gt": ["$b.placedAt", "$a.id"]}, "$return": 1},
    {"$for": {"a": "$[*]"}, "$return": {"$count": {"$for": {"b": "$[*]"},
      "$where": {"$ne": ["$b.id", "$a.id"]}, "$orderby": "$b.total", "$return": "$b"}}}])");
  std::chrono::duration<double, std::milli> worst{};
  std::size_t runs = 0;
  for (const auto& query : endless.as_array())
    for (std::chrono::milliseconds timeout{10}; timeout.count() < 200; timeout += timeout / 2) {
      const auto deadline = clock::now() + timeout;
      try {
        db.collection("orders").query(query, {.timeout = timeout});
        verify(false, "the query times out");
      } catch (const error& stop) {
        verify(stop.code() == errc::timeout, "the query times out");
      }
      worst = std::max<decltype(worst)>(worst, clock::now() - deadline);
      ++runs;
    }
  return {{"n", runs}, {"ms", worst.count()}};
}

const cell deadline{"query_deadline", "", overshoot};

}  // namespace
}  // namespace millrace::bench
