// Live queries, and the cost of a write as the data under a view grows.
#include <fmt/format.h>

#include "bench/orders.hpp"
#include "bench/watchers.hpp"

namespace millrace::bench {
namespace {

// Each write is a watched customer's newest order, so exactly one query changes.
json::object live(options settings, std::size_t queries, bool concurrent) {
  constexpr std::size_t stored = 20'000;
  constexpr std::size_t writes = 40'000;
  auto orders = make_orders(stored + writes);
  for (std::size_t i = 0; i < orders.size(); ++i)
    orders[i].at("customerId") = customer_id(i < stored ? i % 10'000 : pick(i - stored, queries));
  settings.capture = true;
  const auto db = open_with(std::span{orders}.first(stored), settings);

  const auto start = clock::now();
  latest_orders watchers{db, queries};
  const std::chrono::duration<double, std::milli> registering = clock::now() - start;

  const auto target = db.collection("orders");
  const loop_limits limits{.count = writes, .settle = [&](auto) { watchers.catch_up(); }};
  auto figures =
      concurrent
          ? time_callers(limits, [&](auto i) { return target.async().put(orders[stored + i]); })
          : time_loop(limits, [&](auto i) { target.put(orders[stored + i]); });
  watchers.verify_rows(std::span{orders}.first(stored + count_of(figures)));
  figures["register_ms"] = registering.count();
  return figures;
}

const cell live_one{"live", "N=1", [](const auto& settings) { return live(settings, 1, false); }};
const cell live_many{"live", "N=10000",
                     [](const auto& settings) { return live(settings, 10'000, false); }};
const cell live_callers{"live", "N=10000, 64 callers",
                        [](const auto& settings) { return live(settings, 10'000, true); }};

// Each transaction deletes the row with the greatest score, and waits for the view. No index helps.
json::object flat(options settings, std::string_view query, std::int64_t rows) {
  const auto model = parse_json(R"({"$model": "0.1", "collections": {
      "scores": {"key": "/id", "schema": {"properties": {"id": {"type": "integer"}, "team": {}, "score": {}}}},
      "teams": {"key": "/id", "schema": {"properties": {"id": {"type": "integer"}, "league": {}}}}}})");
  const auto id_at = [&](std::int64_t rank) { return rank * 7919 % rows; };
  {
    const auto db = store::open(model, settings);
    db.transaction([&] {
      for (std::int64_t i = 0; i < rows / 10; ++i)
        db.collection("teams").insert({{"id", i}, {"league", i % 10}});
      for (std::int64_t i = 0; i < rows; ++i)
        db.collection("scores").insert(
            {{"id", id_at(i)}, {"team", id_at(i) / 10}, {"score", rows - i}});
    });
  }
  settings.views["v"] = {.query = json::value(query), .incremental = true};
  const auto db = store::open(model, settings);
  auto shown = db.view("v").rows();
  auto figures = time_loop({5000}, [&](auto i) {
    db.collection("scores").remove(id_at(static_cast<std::int64_t>(i)));
    shown = db.view("v").rows();
  });
  verify(shown.at(0).at("best") == rows - static_cast<std::int64_t>(count_of(figures)),
         "the view has the best score");
  return figures;
}

const auto flat_cells = [] {
  constexpr std::array<std::pair<const char*, const char*>, 3> views{
      {{"join",
        "SELECT league, max(score) AS best FROM scores s JOIN teams t ON t.id = s.team GROUP BY 1 "
        "ORDER BY 2 DESC"},
       {"top-k", "SELECT id, score AS best FROM scores ORDER BY score DESC LIMIT 10"},
       {"max", "SELECT max(score) AS best FROM scores"}}};
  std::vector<cell> cells;
  for (const auto& view : views)
    for (const std::int64_t rows : {10'000, 1'000'000})
      cells.emplace_back("flat", fmt::format("{}, {} rows", view.first, rows),
                         [=](const auto& settings) { return flat(settings, view.second, rows); });
  return cells;
}();

}  // namespace
}  // namespace millrace::bench
