// Writes and reads of single documents, the change stream, and a maintained aggregate.
#include <atomic>
#include <map>

#include "bench/http_client.hpp"
#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

constexpr std::size_t writes = 30'000;

json::object puts(const options& settings, bool concurrent) {
  const auto orders = make_orders(writes);
  const auto db = store::open(order_model(), settings);
  const auto stored = db.collection("orders");
  const auto figures =
      concurrent ? time_callers({writes}, [&](auto i) { return stored.async().put(orders[i]); })
                 : time_loop({writes}, [&](auto i) { stored.put(orders[i]); });
  verify_holds(db, std::span{orders}.first(count_of(figures)));
  return figures;
}

const cell put_single_normal{"put_single", "normal",
                             [](const auto& settings) { return puts(settings, false); }};
const cell put_single{"put_single", "full",
                      [](const auto& settings) { return puts(settings, false); }};
const cell put_concurrent{"put_concurrent", "full",
                          [](const auto& settings) { return puts(settings, true); }};

json::object bulk_load(const options& settings) {
  const auto orders = make_orders(stored_orders);
  const auto transactions = in_thousands(orders);
  const auto db = store::open(order_model(), settings);
  const auto start = clock::now();
  apply_all(db, transactions);
  const auto figures = rate_since(start, orders.size());
  verify_holds(db, orders);
  return figures;
}

const cell put_bulk{"put_bulk", "", bulk_load};

json::object import_file(const options& settings) {
  const auto orders = make_orders(stored_orders);
  const auto file = settings.path.parent_path() / "orders.jsonl";
  std::ofstream lines{file};
  for (const auto& order : orders) lines << to_json(order) << '\n';
  lines.close();
  const auto config = write_config(settings, {{"model", order_model()}, {"capture", false}});
  const auto start = clock::now();
  child{program_with(config, {"import", "orders", file})}.wait();
  const auto figures = rate_since(start, orders.size());
  verify_holds(store::open(order_model(), settings), orders);
  return figures;
}

const cell importing{"import", "", import_file};

json::object point_reads(const options& settings) {
  const auto orders = make_orders(stored_orders);
  const auto db = open_with(orders, settings);
  const auto stored = db.collection("orders");
  // Kept apart from the documents, so that looking up a key adds nothing to the time.
  std::vector<std::pair<json::value, std::int64_t>> totals;
  totals.reserve(orders.size());
  for (const auto& order : orders) totals.emplace_back(order.at("id"), total_of(order));
  return time_loop({200'000}, [&](auto i) {
    const auto& [key, total] = totals[pick(i, totals.size())];
    verify(total_of(*stored.get(key)) == total, "a read finds its order");
  });
}

const cell reading{"get", "", point_reads};

// Raises the total of a pseudo-random order, in `orders` too, and passes `send` the patch.
template <class Send>
auto raise_total(std::vector<json::value>& orders, std::size_t i, const Send& send) {
  static std::mutex callers;  // The first 64 calls overlap with the continuations.
  const std::lock_guard lock{callers};
  auto& order = orders[pick(i, orders.size())];
  const json::value step{
      {"op", "replace"}, {"path", "/total"}, {"value", ++order.at("total").as_int64()}};
  return send(order.at("id"), json::array(1, step));
}

json::object time_patches(const collection& stored, std::vector<json::value>& orders,
                          const loop_limits& limits) {
  return time_loop(limits, [&](auto i) {
    raise_total(orders, i, [&](const auto& key, const auto& steps) { stored.patch(key, steps); });
  });
}

json::object patches(const options& settings) {
  auto orders = make_orders(stored_orders);
  const auto db = open_with(orders, settings);
  const auto figures = time_patches(db.collection("orders"), orders, {writes});
  verify_holds(db, orders);
  return figures;
}

const cell patch{"patch", "", patches};

json::object changes(options settings, bool in_bulk) {
  const auto orders = make_orders(writes);
  const auto transactions = in_thousands(orders);
  settings.capture = true;
  const auto db = store::open(order_model(), settings);
  std::atomic<std::size_t> events = 0;
  std::int64_t total = 0;
  const auto observer = db.subscribe(
      [&](std::span<const change> batch) {
        for (const auto& one : batch) total += total_of(*one.new_image);
        events += batch.size();
        events.notify_one();
      },
      {.batch_size = 1000});
  const auto await_events = [&](std::size_t count) {
    for (auto seen = events.load(); seen < count; seen = events.load()) events.wait(seen);
  };

  json::object figures;
  if (in_bulk) {
    const auto start = clock::now();
    apply_all(db, transactions);
    await_events(writes);
    figures = rate_since(start, writes);
  } else {
    const auto stored = db.collection("orders");
    figures = time_loop(
        {.count = writes, .time = std::chrono::milliseconds{1500}, .settle = await_events},
        [&](auto i) { stored.put(orders[i]); });
  }
  for (const auto& order : std::span{orders}.first(count_of(figures))) total -= total_of(order);
  verify(events == count_of(figures) && total == 0, "the observer saw each insert once");
  return figures;
}

const cell cdc_single{"cdc", "1/commit",
                      [](const auto& settings) { return changes(settings, false); }};
const cell cdc_bulk{"cdc", "1000/commit",
                    [](const auto& settings) { return changes(settings, true); }};

json::array sums_by_customer(const std::vector<json::value>& orders) {
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> sums;
  for (const auto& order : orders) {
    auto& [count, total] = sums[order.at("customerId").as_string().c_str()];
    ++count;
    total += total_of(order);
  }
  json::array rows;
  for (const auto& [key, sum] : sums)
    rows.push_back({{"key", key}, {"n", sum.first}, {"total", sum.second}});
  return rows;
}

json::object aggregate(options settings, bool concurrent) {
  auto orders = make_orders(stored_orders);
  open_with(orders, settings).close();
  settings.views["sums"] = {parse_json(R"({
    "$for": {"o": "$.orders[*]"}, "$groupby": {"g": "$o.customerId"},
    "$return": {"key": "$g", "n": {"$count": "$o"}, "total": {"$sum": "$o.total"}}})")};
  const auto start = clock::now();
  const auto db = store::open(order_model(), settings);
  auto rows = db.view("sums").rows();
  const std::chrono::duration<double, std::milli> backfill = clock::now() - start;

  const auto stored = db.collection("orders");
  const loop_limits limits{.count = writes, .settle = [&](auto) { rows = db.view("sums").rows(); }};
  const auto request = [&](std::size_t i) {
    return raise_total(orders, i, [&](const auto& key, const auto& steps) {
      return stored.async().patch(key, steps);
    });
  };
  auto figures = concurrent ? time_callers(limits, request) : time_patches(stored, orders, limits);
  verify(rows == sums_by_customer(orders), "the view equals a recount");
  figures["register_ms"] = backfill.count();
  return figures;
}

const cell aggregate_one{"aggregate", "1 caller",
                         [](const auto& settings) { return aggregate(settings, false); }};
const cell aggregate_many{"aggregate", "64 callers",
                          [](const auto& settings) { return aggregate(settings, true); }};

}  // namespace
}  // namespace millrace::bench
