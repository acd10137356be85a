#include <future>

#include "millrace/simulation.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;
using Catch::Contains;

TEST_CASE("each change is an event with both images, and a write that changes nothing has none") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true});
  const auto orders = db.collection("orders");
  orders.insert(order("a", 1));
  orders.put(R"({"total": 1.0, "id": "a"})"_json);
  orders.increment("a", "/total", 0);
  orders.remove("nobody");
  sim.advance(1500ms);
  orders.increment("a", "/total", 1);
  orders.remove("a");

  const auto log = all_changes(db);
  REQUIRE(log.size() == 3);
  CHECK(to_event(log[0]).at("eventName") == "INSERT");
  CHECK(to_event(log[2]).at("eventName") == "REMOVE");
  CHECK_FALSE(log[2].new_image);
  // FNV-1a of "a" is 0xe40c292c.
  CHECK(
      to_event(log[1]) ==
      R"({"eventName": "MODIFY", "table": "orders", "model": "orders", "keys": {"pk": "a", "sk": ""},
      "oldImage": {"id": "a", "total": 1}, "newImage": {"id": "a", "total": 2},
      "approximateCreationTime": "2020-01-01T00:00:01.500Z",
      "sequenceNumber": "00000000000000000002", "shardId": "4"})"_json);
}

TEST_CASE("only what is captured is logged, and the file remembers which that is") {
  const temp_dir dir;
  const auto plain = store::open(shop_model(), {.path = dir / "a.db"});
  plain.collection("orders").insert(order("unseen"));
  CHECK(CODE_OF(plain.changes()) == "JD2051");

  store::open(shop_model(), {.path = dir / "a.db", .capture = std::vector<std::string>{"orders"}})
      .close();
  plain.collection("orders").insert(order("seen"));
  plain.collection("notes").insert(1);
  REQUIRE(all_changes(plain).size() == 1);
  CHECK(all_changes(plain)[0].key == "seen");
  CHECK(CODE_OF(plain.changes({.from = {"notes"}})) == "JD2051");
  CHECK(CODE_OF(plain.changes({.from = {"nots"}})) == "JD2004");
  CHECK(CODE_OF(plain.changes({.after = 2})) == "MR2009");
}

TEST_CASE("history is trimmed by age and by size, but never past a view") {
  const temp_dir dir;
  const simulation sim{1};
  options settings{.path = dir / "a.db", .capture = true};
  SECTION("age") {
    const auto db = sim.open(shop_model(), settings);
    for (int i = 0; i < 6; ++i) db.collection("notes").insert(i);
    sim.advance(25h);
    db.collection("notes").insert(6);
    CHECK_THAT(error_of([&] { db.changes({.after = 2}); }).what(),
               Contains("MR2009") && Contains("oldest is 7"));
    CHECK(db.changes({.after = 6}).changes.size() == 1);
    CHECK(db.changes().changes.at(0).position == 7);
  }
  SECTION("size") {
    settings.retention.bytes = 0;
    settings.views["n"] = {{{"$count", "$.notes[*]"}}, 1h};
    const auto db = sim.open(shop_model(), settings);
    CHECK(db.view("n").rows() == json::array{0});
    for (int i = 0; i < 6; ++i) db.collection("notes").insert(i);
    CHECK(all_changes(db).size() == 6);
    CHECK(db.view("n").rows() == json::array{6});
    db.collection("notes").insert(6);
    CHECK(all_changes(db).size() == 1);
  }
}

TEST_CASE("a subscriber gets every change once, in order for each key") {
  const temp_dir dir;
  const simulation sim{GENERATE(range<std::uint64_t>(1, 6))};
  const options settings{.path = dir / "a.db", .durability = durability::normal, .capture = true};
  const auto db = sim.open(shop_model(), settings);
  const auto other = sim.open(shop_model(), settings);
  const auto write = [](const store& through, int round) {
    for (int key = 0; key < 10; ++key)
      (void)through.apply_async(
          {op::put{"orders", order(std::to_string(key), round)}, op::insert{"notes", 1}});
  };
  write(db, 0);
  sim.advance(0ms);

  std::map<std::string, std::vector<std::int64_t>> totals;
  const auto feed = db.subscribe(
      [&](std::span<const change> batch) {
        CHECK(batch.size() <= 3);
        for (const auto& one : batch)
          totals[one.key.as_string().c_str()].push_back(one.new_image->at("total").as_int64());
      },
      {.after = 0, .from = {"orders"}, .batch_size = 3, .shard_count = 4});
  for (int round = 1; round < 5; ++round) {
    write(round % 2 == 1 ? db : other, round);
    sim.advance(0ms);
  }
  sim.advance(1s);
  CHECK(totals.size() == 10);
  for (const auto& [key, seen] : totals) CHECK(seen == std::vector<std::int64_t>{0, 1, 2, 3, 4});
}

TEST_CASE("a blocked subscriber stalls no writer, and catches up from the log") {
  const auto db = store::open(shop_model(), {.capture = true});
  std::promise<void> unblock;
  std::promise<void> caught_up;
  const auto unblocked = unblock.get_future();
  std::vector<log_position> seen;
  const auto feed = db.subscribe([&](std::span<const change> batch) {
    unblocked.wait();
    for (const auto& one : batch) seen.push_back(one.position);
    if (seen.back() == 200) caught_up.set_value();
  });
  for (int i = 0; i < 200; ++i) db.collection("notes").insert(json::string(50'000, 'x'));
  unblock.set_value();
  caught_up.get_future().wait();
  std::vector<log_position> expected(200);
  std::iota(expected.begin(), expected.end(), 1);
  CHECK(seen == expected);
}

TEST_CASE("a subscription ends when it is cancelled, or when its handler throws") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true});
  int calls = 0;
  std::exception_ptr reported;
  auto cancelled = db.subscribe([&](auto) { ++calls; });
  const auto failing =
      db.subscribe([&](auto) { ++calls, throw std::runtime_error{"no"}; },
                   {.on_error = [&](auto failure) { reported = std::move(failure); }});
  for (int i = 0; i < 2; ++i) {
    db.collection("notes").insert(i);
    sim.advance(0ms);
    cancelled.cancel();
  }
  CHECK(calls == 2);
  CHECK_THROWS_WITH(std::rethrow_exception(reported), "no");
}

TEST_CASE("one seed gives one run of the whole path") {
  const auto run = [](std::uint64_t seed) {
    const temp_dir dir;
    const simulation sim{seed};
    const auto db = sim.open(
        R"({"$model": "0.1", "collections": {"flights": {"key": null, "identity": "uuid",
            "schema": {"properties": {"delay": {"type": "integer"}}}}}})"_json,
        {.path = dir / "a.db",
         .durability = durability::normal,
         .views = {
             {"delays", {R"({"$for": {"f": "$.flights[*]"}, "$groupby": {"origin": "$f.origin"},
             "$return": {"origin": "$origin", "total": {"$sum": "$f.delay"}}})"_json}}}});
    std::vector<std::string> seen;
    const auto feed = db.subscribe(
        [&](std::span<const change> batch) {
          for (const auto& one : batch) seen.push_back(to_json(to_event(one)));
        },
        {.shard_count = 3});
    for (int i = 1; i <= 60; ++i) {
      (void)db.collection("flights")
          .async()
          .insert({{"origin", i % 2 == 0 ? "SFO" : "LAS"}, {"delay", i}})
          .then([&](const json::value& key) { seen.push_back(to_json(key)); });
      if (i % 7 == 0) sim.advance(40ms);
    }
    CHECK(CODE_OF(db.collection("flights").insert({{"delay", "late"}})) == "JD2003");
    sim.advance(1s);
    // A stale read shows that the timer, and no reader, brought the view up to date.
    CHECK(db.view("delays").read({.stale = true}).rows.to_array() ==
          R"([{"origin": "LAS", "total": 900}, {"origin": "SFO", "total": 930}])"_json);
    CHECK(seen.size() == 120);
    return std::pair{sim.trace(), seen};
  };
  const auto first = run(7);
  CHECK(run(7) == first);
  CHECK(run(8).first != first.first);
  for (const auto* name :
       {"owner", "shard", "scheduler", "view", "consumer", "handler", "continuations"})
    CHECK(std::ranges::any_of(first.first,
                              [&](const auto& step) { return step.find(name) != step.npos; }));
}
