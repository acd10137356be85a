#include <set>

#include "millrace/catch2.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

std::size_t count_of(const store& db, std::string_view collection) {
  return db.collection(collection).all().to_array().size();
}

// The first seed that fails, shrunk.
run_report first_failure(const scenario& test, std::uint64_t seeds = 100) {
  for (std::uint64_t seed = 1; seed <= seeds; ++seed)
    if (auto run = simulate(test, {seed}); !run.ok()) return shrink(test, std::move(run));
  return {};
}

// Charges for five orders, and records each. Only with `keyed` does the bank ignore a repeat.
scenario billing(bool keyed) {
  return [keyed](simulation& sim) {
    std::multiset<std::string> charges;
    const auto charge = sim.service("the bank", [&](const std::string& id) {
      if (!keyed || !charges.contains(id)) charges.insert(id);
    });
    sim.start("shop", [&](simulation::process& self) {
      const options settings{.views = {{"n", {{{"$count", "$.orders[*]"}}}}}};
      const auto orders = self.open(shop_model(), settings).collection("orders");
      for (const auto* id : {"a", "b", "c", "d", "e"}) {
        if (orders.get(id)) continue;
        charge(id);
        orders.insert(order(id));
      }
    });
    sim.always("nobody pays twice",
               [&] { return std::ranges::adjacent_find(charges) == charges.end(); });
    sim.eventually("every order is recorded",
                   [](const store& db) { return count_of(db, "orders") == 5; });
    sim.run();
  };
}

// Writes until faults stop, and checks at each start that nothing acknowledged is missing.
scenario acknowledged_writes(const options& settings, const std::vector<fault>& faults) {
  return [=](simulation& sim) {
    std::size_t acknowledged = 0;
    sim.start("writer", [&](simulation::process& self) {
      const auto& db = self.open(shop_model(), settings);
      sim.check(count_of(db, "notes") >= acknowledged, "acknowledged writes survive");
      for (; sim.faults_active() && acknowledged < 40; ++acknowledged)
        db.collection("notes").insert(json::string(sim.random(6000), 'x'));
    });
    sim.eventually("the file is sound",
                   [](const store& db) { return db.check().problems.empty(); });
    sim.run({.duration = 1s, .faults = faults});
  };
}

}  // namespace

TEST_CASE("a sound program passes a sweep, in which faults strike") {
  auto struck = sweep(billing(true), 40);
  for (const auto kind :
       {fault::actor_crash, fault::process_crash, fault::power_cut, fault::disk_full,
        fault::io_error, fault::clock_jump, fault::service_down, fault::reply_lost}) {
    CAPTURE(name_of(kind));
    CHECK(struck[kind] > 0);
  }
}

TEST_CASE("a failure is shrunk to one fault, explained, and replayed from its line") {
  const auto failed = first_failure(billing(false));
  REQUIRE(failed.broken == "nobody pays twice");
  CHECK(failed.plan.faults->size() == 1);
  CHECK(failed.steps <= simulate(billing(false), {failed.plan.seed}).steps);
  CHECK_THAT(failed.describe(), Contains("seed " + std::to_string(failed.plan.seed)) &&
                                    Contains("FAULT") && Contains("starts again") &&
                                    Contains("calls the bank"));
  const auto replayed = simulate(billing(false), run_plan::parse(failed.plan.to_string()));
  CHECK(replayed.broken == failed.broken);
  CHECK(replayed.trace_hash == failed.trace_hash);
}

TEST_CASE("a plan that cannot be read is refused") {
  for (const auto* text :
       {"", "x", "-1", "1/", "1/5ms", "1/5ms/fire@1", "1/5ms/io_error", "1/5ms/io_error@1,"})
    CHECK(CODE_OF(run_plan::parse(text)) == "MR0001");
  CHECK(run_plan::parse("18446744073709551615/0ms/").to_string() == "18446744073709551615/0ms/");
}

TEST_CASE("one seed gives one trace, and each seed its own") {
  std::set<std::uint64_t> hashes;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const auto run = simulate_twice(billing(true), {seed});
    CHECK(run.broken.empty());
    hashes.insert(run.trace_hash);
  }
  CHECK(hashes.size() == 20);
}

TEST_CASE("running twice exposes a value that the seed does not fix") {
  int runs = 0;
  const auto leaky = [&](simulation& sim) {
    sim.start("shop",
              [&](auto& self) { self.open(shop_model()).collection("notes").insert(++runs); });
    sim.run({.faults = {}});
  };
  const auto run = simulate_twice(leaky, {1});
  CHECK(run.broken == "a seed gives one run");
  CHECK_THAT(run.detail, Contains("shop/main wrote"));
}

TEST_CASE("a power cut loses what was not synced, and a crash does not") {
  const options normal{.durability = durability::normal};
  CHECK(first_failure(acknowledged_writes(normal, {fault::power_cut})).broken ==
        "acknowledged writes survive");
  sweep(acknowledged_writes(normal, {fault::process_crash}), 15);
  sweep(acknowledged_writes({}, all_faults()), 15);
  sweep(acknowledged_writes({.journal_mode = journal_mode::rollback}, all_faults()), 15);
}

TEST_CASE("two processes interleave, and wait for each other's lock in virtual time") {
  const auto counting = [](bool in_transaction) {
    return [=](simulation& sim) {
      int done = 0;
      for (const auto* name : {"east", "west"})
        sim.start(name, [&](simulation::process& self) {
          const auto& db = self.open(shop_model());
          const auto add_one = [&, orders = db.collection("orders")] {
            const auto found = orders.get("n");
            sim.sleep(1s);
            orders.put(order("n", found ? found->at("total").as_int64() + 1 : 1));
          };
          in_transaction ? db.transaction(add_one) : add_one();
          ++done;
        });
      sim.eventually("both count", [&](const store& db) {
        return done == 2 && db.collection("orders").get("n") == order("n", 2);
      });
      sim.run({.patience = 5s, .faults = {}});
    };
  };
  CHECK(first_failure(counting(false), 5).broken == "both count");
  sweep(counting(true), 5);
}

TEST_CASE("a crash cuts a process off before its destructors run") {
  const simulation sim{1};
  std::vector<std::size_t> found;
  bool unwound = false;
  sim.start("shop", [&](simulation::process& self) {
    const auto& db = self.open(shop_model());
    found.push_back(count_of(db, "notes"));
    if (self.restarts() > 0) return;
    db.collection("notes").insert("durable");
    self.keep(std::shared_ptr<void>{nullptr, [&](void*) { unwound = true; }});
    (void)db.collection("notes").async().insert("accepted, which closing would finish");
    sim.crash("shop");
    sim.sleep(0ms);
    found.push_back(99);
  });
  sim.advance(2s);
  sim.stop();
  CHECK(found == std::vector<std::size_t>{0, 1});
  CHECK(unwound);
}

TEST_CASE("each task has its own transaction and its own exceptions") {
  const simulation sim{GENERATE(range<std::uint64_t>(1, 5))};
  std::vector<std::string> rethrown;
  sim.start("shop", [&](simulation::process& self) {
    const auto& db = self.open(shop_model());
    for (const auto* id : {"a", "b", "c"})
      self.spawn(id, [&, id] {
        try {
          try {
            db.transaction([&] {
              db.collection("orders").insert(order(id));
              sim.sleep(10ms);
              throw std::runtime_error{id};
            });
          } catch (const std::runtime_error&) {
            sim.sleep(1s);
            throw;
          }
        } catch (const std::runtime_error& again) {
          rethrown.push_back(std::string{id} + again.what());
        }
      });
    sim.sleep(5ms);
    db.collection("notes").insert("outside every transaction");
  });
  sim.always("nothing uncommitted shows",
             [](const store& db) { return count_of(db, "orders") == 0; });
  sim.eventually("the note stays", [](const store& db) { return count_of(db, "notes") == 1; });
  sim.run({.faults = {}});
  CHECK_THAT(rethrown, Catch::UnorderedEquals<std::string>({"aa", "bb", "cc"}));
}

TEST_CASE("a check of the store sees every commit") {
  const auto run = simulate(
      [](simulation& sim) {
        sim.start("shop", [](auto& self) {
          const auto notes = self.open(shop_model()).collection("notes");
          notes.remove(notes.insert("for a moment"));
        });
        sim.always("no notes", [](const store& db) { return count_of(db, "notes") == 0; });
        sim.run({.faults = {}});
      },
      {1});
  CHECK(run.broken == "no notes");
}

TEST_CASE("a full disk and a clock jump can be scripted") {
  const simulation sim{1};
  const store* db = nullptr;
  sim.start("shop", [&](auto& self) { db = &self.open(shop_model(), {.capture = true}); });
  sim.advance(1s);
  sim.fill_disk(1s);
  CHECK(error_of([&] { db->collection("notes").insert(1); }).details().cause == "SQLITE_FULL");
  sim.advance(1s);
  const auto before = sim.now();
  sim.jump_clock(-1h);
  db->collection("notes").insert(1);
  CHECK(all_changes(*db).at(0).time == before - 1h);
}

TEST_CASE("a mistake in the scenario fails it, and never hangs it") {
  const auto broken_by = [](const std::function<void(simulation&, simulation::process&)>& code) {
    const auto test = [&](simulation& sim) {
      sim.start("shop", [&](auto& self) { code(sim, self); });
      sim.run({.faults = {}});
    };
    return simulate(test, {1}).broken;
  };
  CHECK(broken_by([](auto&, auto& self) { self.open(shop_model()).collection("nots"); }) ==
        "no exception escapes a process");
  CHECK(broken_by([](auto& sim, auto&) {
          while (true) sim.sleep(0ms);
        }) == "time passes");
  CHECK(simulate([](simulation& sim) { sim.start("shop", [](auto&) {}); }, {1}).broken ==
        "the scenario runs");
}

TEST_CASE("the manual names every fault") {
  const auto manual = read_file(MILLRACE_SOURCE_DIR "/docs/simulation.md");
  for (const auto kind : all_faults()) CHECK_THAT(manual, Contains(std::string{name_of(kind)}));
}
