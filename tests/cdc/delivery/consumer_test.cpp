#include <future>
#include <random>
#include <ranges>
#include <sstream>

#include <spdlog/sinks/ostream_sink.h>

#include "engine/storage/change_log.hpp"
#include "millrace/simulation.hpp"
#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using positions = std::vector<log_position>;

positions positions_of(const record_batch& batch) {
  positions all;
  for (const auto& record : batch) all.push_back(record.position);
  return all;
}

/// A file with the consumer "audit" of `orders`, which any number of stores may open.
struct audited {
  audited() { defined().from = {"orders"}, defined().shard_count = 1; }

  consumer_definition& defined() { return settings.consumers["audit"]; }
  store open() const { return sim.open(shop_model(), settings); }

  static void put_orders(const store& db, int first, int last) {
    for (int i = first; i <= last; ++i) db.collection("orders").put(order(std::to_string(i), i));
  }

  /// Keeps each batch's positions, and then lets `judge` decide.
  batch_handler noting(batch_handler judge = [](record_batch&) {}) {
    return [this, judge = std::move(judge)](record_batch& batch) {
      batches.push_back(positions_of(batch));
      judge(batch);
    };
  }

  /// Leaves a note for each record, exactly once.
  static void take_notes(record_batch& batch) {
    for (const auto& record : batch) batch.stage(record, op::insert{"notes", record.position});
  }

  static positions notes(const store& db) {
    positions all;
    for (const auto& note : db.collection("notes").all()) all.push_back(note.to_number<int>());
    std::ranges::sort(all);
    return all;
  }

  static positions one_to(log_position last) {
    positions all(last);
    std::iota(all.begin(), all.end(), 1);
    return all;
  }

  temp_dir dir;
  std::ostringstream logged;
  simulation sim{Catch::rngSeed() + 1};
  options settings{.path = dir / "a.db",
                   .durability = durability::normal,
                   .log_sink = std::make_shared<spdlog::sinks::ostream_sink_mt>(logged)};
  std::vector<positions> batches;
};

TEST_CASE_METHOD(audited, "a checkpoint stops at the first failure, and a restart resumes there") {
  {
    const auto db = open();
    put_orders(db, 1, 5);
    const auto running = db.consumer("audit").start(noting([](record_batch& batch) {
      batch.fail("00000000000000000005");
      batch.fail("3");
    }));
    sim.advance(0ms);
  }
  const auto db = open();
  CHECK(db.consumer("audit").status().checkpoints == positions{2});
  CHECK(db.consumer("audit").status().lag == 3);
  db.consumer("audit").start(noting()).drain();
  CHECK(batches == std::vector<positions>{{1, 2, 3, 4, 5}, {3, 4, 5}});
  CHECK(db.consumer("audit").status().lag == 0);
}

TEST_CASE_METHOD(audited, "an unknown identifier fails the whole batch") {
  const auto db = open();
  put_orders(db, 1, 2);
  const auto running = db.consumer("audit").start(noting([](auto& batch) { batch.fail("77"); }));
  sim.advance(0ms);
  CHECK(batches == std::vector<positions>{{1, 2}, {1}});
  CHECK(db.consumer("audit").status().position == 0);
}

TEST_CASE_METHOD(audited, "only the lowest failure spends retries, which back off and persist") {
  defined().backoff = {1s, 3s};
  defined().max_retries = 4;
  const auto fail_all_but_2 = noting([](record_batch& batch) {
    for (const auto& record : batch)
      if (record.position != 2) batch.fail(record, "no " + std::to_string(record.position));
  });
  auto db = open();
  put_orders(db, 1, 3);
  auto running = db.consumer("audit").start(fail_all_but_2);
  for (const auto wait : {1000ms, 2000ms, 3000ms}) {
    sim.advance(wait - 1ms);
    const auto calls = batches.size();
    sim.advance(1ms);
    CHECK(batches.size() == calls + 1);
  }
  db.close();
  db = open();
  running = db.consumer("audit").start(fail_all_but_2);
  running.drain();
  CHECK(std::ranges::count(batches, positions{1, 2, 3}) == 5);
  CHECK(batches.size() == 10);
  const auto dead = db.consumer("audit").dead_letters();
  REQUIRE(dead.size() == 2);
  CHECK((dead[0].reason == "no 1" && dead[0].attempts == 5 && dead[1].attempts == 5));
  CHECK(dead[1].record.new_image == order("3", 3));
  CHECK(db.consumer("audit").dead_letters(dead[0].id).size() == 1);
}

TEST_CASE_METHOD(audited, "a throw is bisected to its record, whose dead letter can be redriven") {
  const auto db = open();
  put_orders(db, 1, 20);
  bool mended = false;
  positions redriven;
  const auto audit = db.consumer("audit");
  const auto running = audit.start([&](record_batch& batch) {
    take_notes(batch);
    for (const auto& record : batch) {
      if (record.position == 13 && !mended) throw std::runtime_error{"unlucky \xFF"};
      if (record.redriven) redriven.push_back(record.position);
    }
  });
  running.drain();
  CHECK(notes(db).size() == 19);
  REQUIRE(audit.status().dead_letters == 1);
  CHECK(audit.dead_letters()[0].reason == "unlucky \uFFFD");
  CHECK_THAT(logged.str(), Contains("gave up on change 13 after 21 attempts"));

  CHECK(audit.redrive(99) == 0);
  CHECK(audit.redrive() == 1);
  running.drain();
  CHECK_FALSE(audit.dead_letters().at(0).redriving);
  mended = true;
  CHECK(open().consumer("audit").redrive(audit.dead_letters()[0].id) == 1);
  running.drain();
  CHECK(redriven == positions{13});
  CHECK(notes(db) == one_to(20));
  CHECK(audit.dead_letters().empty());
}

TEST_CASE_METHOD(audited, "a dead letter is redriven alone, and only by its own consumer") {
  defined().max_retries = 0;
  settings.consumers["other"] = defined();
  const auto db = open();
  put_orders(db, 1, 2);
  const auto audit = db.consumer("audit");
  audit.start([](record_batch& batch) { batch.fail_all("no"); }).drain();
  const auto id = audit.dead_letters().at(1).id;
  CHECK(db.consumer("other").redrive(id) == 0);
  CHECK(audit.redrive(id) == 1);
  CHECK_FALSE(audit.dead_letters().at(0).redriving);
  CHECK(audit.dead_letters().at(1).redriving);
}

TEST_CASE_METHOD(audited, "the defaults ride out an outage of minutes") {
  const auto db = open();
  put_orders(db, 1, 20);
  const auto mended = sim.now() + GENERATE(8s, 720s);
  const auto running = db.consumer("audit").start([&](record_batch& batch) {
    if (sim.now() < mended) throw std::runtime_error{"the service is down"};
    take_notes(batch);
  });
  running.drain();
  CHECK(notes(db) == one_to(20));
}

TEST_CASE_METHOD(audited, "a record that is given up holds its shard for no time") {
  const auto db = open();
  put_orders(db, 1, 4);
  const auto running = db.consumer("audit").start([](record_batch& batch) {
    take_notes(batch);
    for (const auto& record : batch)
      if (record.position % 2 == 0) batch.give_up(record, "it is even");
  });
  sim.advance(1ms);
  CHECK(notes(db) == positions{1, 3});
  const auto dead = db.consumer("audit").dead_letters();
  REQUIRE(dead.size() == 2);
  CHECK((dead[1].reason == "it is even" && dead[1].attempts == 1));
}

TEST_CASE_METHOD(audited, "a deferred batch waits, and spends no retry") {
  defined().max_retries = 0;
  const auto db = open();
  put_orders(db, 1, 2);
  const auto running = db.consumer("audit").start(noting([&](record_batch& batch) {
    take_notes(batch);
    if (batches.size() < 4) batch.defer(1min);
  }));
  sim.advance(3min - 1ms);
  CHECK(notes(db).empty());
  sim.advance(1ms);
  CHECK(batches == std::vector<positions>(4, {1, 2}));
  CHECK(notes(db) == one_to(2));
}

TEST_CASE_METHOD(audited, "a staged write that the store refuses fails only its record") {
  const auto db = open();
  put_orders(db, 1, 6);
  db.consumer("audit")
      .start([](record_batch& batch) {
        take_notes(batch);
        for (const auto& record : batch) {
          if (record.position == 2) batch.stage(record, op::insert{"orders", order("1")});
          if (record.position == 5) batch.stage(record, op::insert{"orders", order("x", -1)});
        }
      })
      .drain();
  CHECK(notes(db) == positions{1, 3, 4, 6});
  const auto dead = db.consumer("audit").dead_letters();
  CHECK_THAT(dead.at(0).reason, Contains("JD2001"));
  CHECK_THAT(dead.at(1).reason, Contains("JD2003"));
  CHECK(db.consumer("audit").discard() == 2);
}

TEST_CASE_METHOD(audited, "staged writes happen exactly once under every fault, in two processes") {
  const auto seed = GENERATE(range<std::uint64_t>(1, 5));
  const bool for_whole_batch = seed % 2 == 0;
  defined().shard_count = 3;
  defined().batch_size = 7;
  defined().max_retries.reset();
  const std::array stores{open(), open()};
  stores[0].collection("notes").put({{"sum", 0}}, 1);
  const auto add_up = [&](record_batch& batch) {
    std::int64_t sum = 0;
    for (const auto& record : batch) {
      const auto total = record.new_image->at("total").as_int64();
      if (!for_whole_batch) batch.stage(record, op::increment{"notes", 1, "/sum", total});
      sum += total;
    }
    if (for_whole_batch) batch.stage(op::increment{"notes", 1, "/sum", sum});
  };
  const consume_options faulty{.faults = {0.2, true, {0ms, 50ms}, 0.2, 0.1}, .fault_seed = seed};
  const std::array running{stores[0].consumer("audit").start(add_up, faulty),
                           stores[1].consumer("audit").start(add_up, faulty)};
  for (int round = 0; round < 5; ++round) {
    put_orders(stores[round % 2], 20 * round + 1, 20 * round + 20);
    sim.advance(round == 2 ? 20s : 30ms);
  }
  running[1].drain();
  CHECK(stores[0].collection("notes").get(1)->at("sum") == 5050);
  for (std::size_t i = 0; i < delivery_fault_names.size(); ++i) {
    const auto fault = static_cast<delivery_fault>(i);
    CHECK(running[0].times_fired(fault) + running[1].times_fired(fault) > 0);
  }
}

TEST_CASE_METHOD(audited, "one process has a shard, and a clean stop hands it over at once") {
  const auto first = open();
  const auto second = open();
  positions in_second;
  const auto running = first.consumer("audit").start(noting());
  put_orders(first, 1, 1);
  running.drain();
  const auto standby = second.consumer("audit").start(
      [&](record_batch& batch) { in_second.push_back(batch.records().back().position); });
  put_orders(second, 2, 2);
  standby.drain();
  CHECK(batches == std::vector<positions>{{1}, {2}});
  running.stop();
  put_orders(first, 3, 3);
  sim.advance(300ms);
  CHECK(in_second == positions{3});
  CHECK(CODE_OF(running.drain()) == "MR2012");
}

TEST_CASE_METHOD(audited, "a dead process's shard is taken over when its lease lapses") {
  const auto db = open();
  put_orders(db, 1, 1);
  const auto start = db.changes().changes.at(0).time.time_since_epoch().count();
  back_door(settings.path)
      .run("UPDATE _millrace_leases SET holder = 'gone', renewed = ?1, expires = ?1 + 10000",
           start);
  const auto running = db.consumer("audit").start(noting());
  sim.advance(9999ms);
  CHECK(batches.empty());
  sim.advance(1ms);
  CHECK(batches.size() == 1);
}

TEST_CASE_METHOD(audited, "a handler that has lost its shard commits nothing") {
  const auto db = open();
  put_orders(db, 1, 2);
  db.consumer("audit")
      .start(noting([&](record_batch& batch) {
        take_notes(batch);
        if (batches.size() == 1)
          back_door(settings.path).run("UPDATE _millrace_leases SET version = version + 1");
      }))
      .drain();
  CHECK(batches == std::vector<positions>{{1, 2}, {1, 2}});
  CHECK(notes(db) == one_to(2));
}

TEST_CASE_METHOD(audited,
                 "a quiet collection's consumer moves on, and an idle one writes nothing") {
  settings.capture = true;
  settings.retention.bytes = 0;
  defined().shard_count = 4;
  const auto db = open();
  const auto running = db.consumer("audit").start(noting());
  for (int i = 0; i < 50; ++i) db.collection("notes").insert(i);
  CHECK(all_changes(db).size() == 50);
  sim.advance(2s);
  CHECK(db.consumer("audit").status().checkpoints == positions{50, 50, 50, 50});
  db.collection("notes").insert(50);
  CHECK(all_changes(db).size() == 1);
  CHECK(batches.empty());

  sim.advance(2s);
  auto file = back_door(settings.path);
  const auto version = file.scalar("PRAGMA data_version");
  sim.advance(1min);
  CHECK(file.scalar("PRAGMA data_version") == version);
}

TEST_CASE_METHOD(audited, "an abandoned consumer holds the log, and is named") {
  settings.retention.age = 1s;
  const auto db = open();
  put_orders(db, 1, 2);
  CHECK(db.check().problems.empty());
  sim.advance(2s);
  put_orders(db, 3, 3);
  CHECK(all_changes(db).size() == 3);
  CHECK(db.consumers().at(0).state == "abandoned");
  CHECK_THAT(logged.str(), Contains("\"audit\" is not running"));
  CHECK_THAT(db.check().problems.at(0), Contains("\"audit\" is not running"));

  db.consumer("audit").drop();
  sim.advance(2s);
  put_orders(db, 4, 4);
  CHECK(all_changes(db).size() == 1);
  CHECK(db.check().problems.empty());
  CHECK(CODE_OF(db.consumer("audit")) == "JD2004");
}

TEST_CASE_METHOD(audited, "one large commit does not make an idle consumer abandoned") {
  settings.retention.bytes = 0;
  const auto db = open();
  put_orders(db, 1, 2);
  CHECK(db.consumers().at(0).state == "active");
  sim.advance(10s);
  CHECK(db.consumers().at(0).state == "abandoned");
}

TEST_CASE_METHOD(audited, "a cap cuts a consumer off with an error, until it is reset") {
  settings.retention.bytes = 0;
  defined().max_lag_bytes = 500;
  const auto db = open();
  const auto audit = db.consumer("audit");
  std::exception_ptr reported;
  const auto running =
      audit.start(noting(), {.on_error = [&](const auto& why) { reported = why; }});
  put_orders(db, 1, 30);
  sim.advance(1s);
  CHECK_THROWS_WITH(std::rethrow_exception(reported), Contains("MR2009") && Contains("cut off"));
  CHECK(audit.status().state == "cut off");
  CHECK(all_changes(db).size() == 1);
  CHECK(CODE_OF(audit.start(noting())) == "MR2009");
  CHECK(CODE_OF(audit.reset(2)) == "MR2009");
  audit.reset(29);
  audit.start(noting()).drain();
  CHECK(batches.back() == positions{30});
}

TEST_CASE_METHOD(audited, "a reader behind the trim point is told, and positions go on rising") {
  settings.consumers.clear();
  settings.capture = true;
  settings.retention.age = 1s;
  {
    const auto db = open();
    put_orders(db, 1, 6);
    sim.advance(2s);
    put_orders(db, 7, 8);
    CHECK_THAT(error_of([&] { db.changes({.after = 2}); }).what(), Contains("the oldest is 7"));
    CHECK(CODE_OF(db.subscribe([](auto) {}, {.after = 2})) == "MR2009");
  }
  {
    auto file = back_door(settings.path);
    change_log{file}.trim({.bytes = 0}, timestamp{}, 8, log_chunk_bytes);
  }
  const auto db = open();
  CHECK(all_changes(db).empty());
  CHECK(db.apply({op::insert{"notes", 1}}).position == 9);
}

TEST_CASE_METHOD(audited, "what a nested transaction undid reaches no consumer") {
  const auto db = open();
  const auto orders = db.collection("orders");
  orders.put(order("v", 10));
  db.transaction([&] {
    orders.put(order("v", 20));
    CHECK_THROWS(db.transaction([&] {
      orders.put(order("v", 99));
      throw std::runtime_error{"undo"};
    }));
    orders.put(order("v", 30));
  });
  json::array totals;
  db.consumer("audit")
      .start([&](record_batch& batch) {
        for (const auto& record : batch)
          for (const auto& image : {record.old_image, record.new_image})
            totals.push_back(image ? image->at("total") : nullptr);
      })
      .drain();
  CHECK(totals == "[null, 10, 10, 20, 20, 30]"_json);
}

TEST_CASE_METHOD(audited, "filters and starting positions choose the records") {
  put_orders(open(), 1, 2);
  auto large = defined();
  large.events = {"MODIFY", "REMOVE"};
  large.where = R"({"$gt": ["$it.total", 1]})"_json;
  auto risen = defined();
  risen.where = R"({"$gt": ["$new.total", "$old.total"]})"_json;
  auto late = defined();
  late.start = starting_position::latest;
  settings.consumers = {{"large", large}, {"risen", risen}, {"late", late}};
  const auto db = open();
  db.apply({op::put{"orders", order("1", 5)}, op::put{"orders", order("2", 1)},
            op::remove{"orders", "1"}, op::insert{"notes", 0}});
  for (const auto* name : {"large", "risen", "late", "audit"})
    db.consumer(name).start(noting()).drain();
  CHECK(batches == std::vector<positions>{{3, 5}, {3}, {3, 4, 5}, {1, 2, 3, 4, 5}});
}

TEST_CASE_METHOD(audited, "a view's changes go only to a consumer that names it") {
  settings.views["sums"] = {.query = "select code, sum(total) as total from orders group by code"};
  settings.consumers["sums"] = {.from = {"sums"}};
  defined().from.clear();
  const auto db = open();
  CHECK(db.view("sums").rows().empty());
  for (const auto* id : {"a", "b"}) {
    db.collection("orders").put(order(id, 5));
    db.view("sums").rows();
  }
  const auto totals_for = [&](std::string_view name) {
    json::array totals;
    db.consumer(name)
        .start([&](record_batch& batch) {
          for (const auto& record : batch) totals.push_back(record.new_image->at("total"));
        })
        .drain();
    return totals;
  };
  CHECK(totals_for("sums") == "[5, 10]"_json);
  CHECK(totals_for("audit") == "[5, 5]"_json);
}

TEST_CASE_METHOD(audited, "a snapshot joins up with the changes made during it, across restarts") {
  auto defined_later = std::exchange(settings.consumers, {});
  const json::string padding(300'000, 'x');  // So that the snapshot takes several steps.
  const auto put = [&](const store& db, int key, int total) {
    db.collection("orders").put({{"id", std::to_string(key)}, {"total", total}, {"pad", padding}});
  };
  for (const auto db = open(); const int key : std::views::iota(0, 40)) put(db, key, 0);
  settings.consumers = defined_later;
  defined().start = starting_position::snapshot;
  defined().shard_count = 2;
  defined().batch_size = 3;

  std::map<std::string, json::value> mirror;
  std::mt19937 random{1};
  int snapshots = 0;
  for (int round = 1; round <= 12; ++round) {
    const auto db = open();
    CHECK((round > 2 || db.consumers().at(0).state == "snapshot"));
    std::optional<running_consumer> running;
    running = db.consumer("audit").start([&](record_batch& batch) {
      for (const auto& record : batch) {
        auto& known = mirror[to_json(record.key)];
        CHECK(known == (record.old_image ? record.old_image->at("total") : nullptr));
        known = record.new_image ? record.new_image->at("total") : nullptr;
        snapshots += record.snapshot ? 1 : 0;
      }
      if (round < 12) running->stop();
    });
    put(db, static_cast<int>(random() % 45), round);
    db.collection("orders").remove(json::string{std::to_string(random() % 45)});
    round < 12 ? sim.advance(0ms) : running->drain();
  }
  std::erase_if(mirror, [](const auto& entry) { return entry.second.is_null(); });
  std::map<std::string, json::value> stored;
  for (const auto db = open(); const auto& one : db.collection("orders").all())
    stored[to_json(one.at("id"))] = one.at("total");
  CHECK(mirror == stored);
  CHECK(snapshots > 25);
}

TEST_CASE_METHOD(audited, "a new shard count fences the old process, and repeats nothing") {
  defined().shard_count = 3;
  defined().max_retries.reset();
  const auto old = open();
  put_orders(old, 1, 30);
  const auto stuck = old.consumer("audit").start([](record_batch& batch) {
    take_notes(batch);
    if (batch.shard() == 1) batch.fail(batch.records().front());
  });
  sim.advance(0ms);
  REQUIRE((!notes(old).empty() && notes(old).size() < 30));

  defined().shard_count = 5;
  const auto db = open();
  CHECK(CODE_OF(stuck.drain()) == "MR2010");
  CHECK(CODE_OF(old.consumer("audit").start(take_notes)) == "MR2010");
  db.consumer("audit").start(take_notes).drain();
  CHECK(notes(db) == one_to(30));
}

TEST_CASE_METHOD(audited, "a reset moves a running consumer, in memory too") {
  settings.path.clear();
  const auto db = open();
  put_orders(db, 1, 3);
  const auto running = db.consumer("audit").start(noting());
  running.drain();
  db.consumer("audit").reset(1);
  running.drain();
  db.consumer("audit").reset(starting_position::snapshot);
  running.drain();
  CHECK(batches == std::vector<positions>{{1, 2, 3}, {2, 3}, {3, 3, 3}});
}

TEST_CASE_METHOD(audited, "a consumer that makes no sense is refused, with its place") {
  const auto refusal = [&](const consumer_definition& bad) -> std::string {
    defined() = bad;
    return error_of([&] { open(); }).what();
  };
  CHECK_THAT(refusal({.from = {"order"}}), Contains("JD2004") && Contains("/consumers/audit/from"));
  CHECK_THAT(refusal({.events = {"DELETE"}}), Contains("/consumers/audit/events"));
  CHECK_THAT(refusal({.where = "$doc.total"}), Contains("JQ0005") && Contains("audit/where"));
  CHECK_THAT(refusal({.shard_count = 0}), Contains("shardCount"));
  CHECK_THAT(refusal({.batch_size = 0}), Contains("batchSize"));
  CHECK_THAT(refusal({.lease = 0ms}), Contains("leaseMs"));

  settings.views["all"] = {.query = "$.orders[*]"};
  CHECK_THAT(refusal({.from = {"all"}, .start = starting_position::snapshot}), Contains("a view"));

  defined() = {.from = {"orders", "all"}};
  const auto db = open();
  CHECK_THAT(error_of([&] { db.consumer("audti"); }).what(), Contains("did you mean \"audit\""));
  CHECK(CODE_OF(db.consumer("audit").start(noting(), {.faults = {.duplicate = 2}})) == "MR0001");
  const auto running = db.consumer("audit").start(noting());
  CHECK(CODE_OF(db.consumer("audit").start(noting())) == "MR0001");
  CHECK(CODE_OF(db.transaction([&] { running.drain(); })) == "MR2006");
}

TEST_CASE_METHOD(audited, "a store whose profile hides some of a source cannot use its consumer") {
  settings.views["count"] = {.query = {{"$count", "$.orders[*]"}}};
  settings.consumers["counts"] = {.from = {"count"}};
  settings.consumers["everything"] = {};
  settings.consumers["notes"] = {.from = {"notes"}};
  settings.profile.emplace().predicates["orders"] = R"({"$eq": ["$it.code", "a"]})"_json;
  const auto db = open();
  CHECK(CODE_OF(db.consumer("audit")) == "JD0011");
  CHECK(CODE_OF(db.consumer("counts")) == "JD0011");
  CHECK(CODE_OF(db.consumer("everything")) == "JD0011");
  db.collection("notes").insert(1);
  db.consumer("notes").start(noting()).drain();
  CHECK(batches.size() == 1);
}

TEST_CASE_METHOD(audited, "a damaged record ends delivery, and is neither skipped nor blamed") {
  put_orders(open(), 1, 1);
  auto file = back_door(settings.path);
  auto chunk = *change_log{file}.read(0).at(0);
  const auto image = record_reader{chunk}.next()->new_image.data() - chunk.bytes.data();
  chunk.bytes[image] = '\x0F';
  file.run("UPDATE _millrace_log SET changes = ?", sqlite::blob{chunk.bytes});
  const auto db = open();
  CHECK_THROWS_AS(db.consumer("audit").start(noting()).drain(), error);
  CHECK(batches.empty());
  CHECK((db.consumers().at(0).lag == 1 && db.consumers().at(0).dead_letters == 0));
}

TEST_CASE("on threads, shards run at once, a slow call keeps its lease, and closing finishes it") {
  const temp_dir dir;
  const options settings{
      .path = dir / "a.db",
      .consumers = {{"audit", {.from = {"orders"}, .shard_count = 2, .lease = 100ms}}}};
  auto db = store::open(shop_model(), settings);
  audited::put_orders(db, 1, 10);
  std::array<std::promise<void>, 2> entered;
  std::promise<void> unblock;
  const auto unblocked = unblock.get_future().share();
  const auto running = db.consumer("audit").start([&](record_batch& batch) {
    entered.at(batch.shard()).set_value();
    unblocked.wait();
    audited::take_notes(batch);
  });
  for (auto& shard : entered) shard.get_future().wait();
  for (auto file = back_door(settings.path);
       file.scalar("SELECT min(version) FROM _millrace_leases").as_int64() < 4;)
    std::this_thread::yield();
  unblock.set_value();
  db.close();
  CHECK(audited::notes(store::open(shop_model(), settings)) == audited::one_to(10));
}

}  // namespace
}  // namespace millrace::test
