#include "millrace/simulation.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;

TEST_CASE("watchers of ranges come and go, and each hears of just its own documents") {
  struct range_watcher {
    std::uint64_t least;
    std::uint64_t greatest;
    watcher source;
    json::array rows;
  };
  const simulation sim{GENERATE(range<std::uint64_t>(1, 4))};
  const auto db = sim.open(shop_model(), {.capture = true});
  std::map<std::uint64_t, range_watcher> open;
  std::vector<std::uint64_t> totals;
  for (int step = 0; step < 150; ++step) {
    const auto least = sim.random(20);
    const auto greatest = least + 1 + sim.random(8);
    auto source = db.watch({{.query = "SELECT id FROM orders WHERE total >= :a AND total <= :b",
                             .externals = {{"a", least}, {"b", greatest}}}});
    open.insert_or_assign(sim.random(40), range_watcher{least, greatest, std::move(source)});
    db.collection("orders").insert(
        order(std::to_string(step), totals.emplace_back(sim.random(28))));
    open.begin()->second.source.catch_up().get();
    for (auto& entry : open) {
      auto& one = entry.second;
      while (const auto event = one.source.poll()) event->updates.at(0).apply_to(one.rows);
      REQUIRE(std::ssize(one.rows) == std::ranges::count_if(totals, [&](auto total) {
                return one.least <= total && total <= one.greatest;
              }));
    }
  }
}
