// A total that is kept by marking and recomputing, a race in it, and how to find and fix the race.
//
// A consumer marks the total with the position of each sale. Now and then a sweeper adds the sales
// up, and stamps the total with a position too. The total is clean if its stamp is not behind its
// mark. It is falsely clean if it is clean and wrong: no sweep will ever mend it.
#include <millrace/catch2.hpp>
#include <millrace/emulator.hpp>

using namespace millrace;
using namespace std::chrono_literals;

namespace {

json::value model() {
  return parse_json(R"({"$model": "0.1", "collections": {
      "sales": {"key": "/id", "schema": {"type": "object"}},
      "totals": {"key": "/id", "schema": {"type": "object"}}}})");
}

void create_total(const store& db) {
  const json::value total{{"id", "all"}, {"sum", 0}, {"mark", 0}, {"stamp", 0}};
  db.apply({op::insert{.in = "totals", .doc = total, .ignore_existing = true}});
}

operation set(const std::string& member, std::int64_t value) {
  const json::value step{{"op", "replace"}, {"path", "/" + member}, {"value", value}};
  return op::patch{"totals", "all", json::array(1, step)};
}

void mark(record_batch& batch) {
  for (const auto& sale : batch)
    batch.stage(sale, set("mark", static_cast<std::int64_t>(sale.position)));
}

bool is_clean(const store& db) {
  const auto total = db.collection("totals").get("all");
  return total && total->at("stamp").as_int64() >= total->at("mark").as_int64();
}

std::int64_t add_up_sales(const store& db) {
  std::int64_t sum = 0;
  for (const auto& sale : db.collection("sales").all()) sum += sale.at("amount").as_int64();
  return sum;
}

bool is_right(const store& db) {
  return db.collection("totals").get("all")->at("sum") == add_up_sales(db);
}

// The race: a stamp that is taken at the end covers a sale that came too late for the sum.
// The fix: take it before reading.
enum class stamping { at_the_end, before_reading };

// In two halves, as it would be around any slow work.
class recompute {
public:
  explicit recompute(const store& db) : db_{db}, began_{db.position()}, sum_{add_up_sales(db)} {}

  void finish(stamping when) const {
    const auto stamp = when == stamping::before_reading ? began_ : db_.position();
    db_.apply({set("sum", sum_), set("stamp", static_cast<std::int64_t>(stamp))});
  }

private:
  const store& db_;
  log_position began_;
  std::int64_t sum_;
};

scenario shop(stamping when) {
  return [when](simulation& sim) {
    constexpr int sales = 3;
    int sold = 0;
    sim.start("shop", [&](simulation::process& self) {
      const auto& db =
          self.open(model(), {.consumers = {{"mark", {.from = {"sales"}, .shard_count = 1}}}});
      create_total(db);
      self.keep(db.consumer("mark").start(mark));
      self.spawn("sweeper", [&sim, &db, when] {
        for (;; sim.sleep(100ms)) {
          if (is_clean(db)) continue;
          const recompute job{db};
          sim.sleep(20ms);
          job.finish(when);
        }
      });
      for (; sold < sales; ++sold) {
        sim.sleep(std::chrono::milliseconds{sim.random(150)});
        db.collection("sales").put({{"id", sold}, {"amount", 10}});
      }
    });
    sim.eventually("the total is clean", [&](const store& db) {
      return sold == sales && db.consumer("mark").status().lag == 0 && is_clean(db);
    });
    sim.eventually("the clean total is right", is_right);
    sim.run({.duration = 500ms, .patience = 30s});
  };
}

TEST_CASE("1. A sweep of seeds finds the race, and shows that it needs no fault") {
  const auto racy = shop(stamping::at_the_end);
  run_report run;
  for (std::uint64_t seed = 1; seed <= 100 && run.ok(); ++seed) run = simulate(racy, {seed});
  REQUIRE(run.broken == "the clean total is right");

  const auto simplest = shrink(racy, run);
  INFO(simplest.describe());  // Run with --success to read it.
  CHECK(simplest.faults.empty());
}

TEST_CASE("2. The emulator pins the race down, with no seeds to search") {
  const auto when = GENERATE(stamping::at_the_end, stamping::before_reading);
  const emulator cdc{model(), {.models = {"sales"}, .mode = emulator_mode::queued}};
  const auto& db = cdc.db();
  create_total(db);
  cdc.subscribe(mark);

  // A recompute begins, a sale comes, and the recompute ends just before the sale's mark.
  const recompute job{db};
  db.collection("sales").put({{"id", 1}, {"amount", 10}});
  cdc.inject_concurrent_recompute("totals/all");
  cdc.on_concurrent_recompute([&](const auto& /*ref*/, const auto& /*sale*/) { job.finish(when); });
  cdc.pump();

  CHECK_FALSE(is_right(db));
  CHECK(is_clean(db) == (when == stamping::at_the_end));
}

TEST_CASE("3. With the fix, every seed passes") {
  sweep(shop(stamping::before_reading), 30);
}

}  // namespace
