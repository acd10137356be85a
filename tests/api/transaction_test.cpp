#include <future>
#include <thread>

#include "millrace/simulation.hpp"
#include "tests/support/faulty_disk.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

struct interrupted {};

template <class Body>
void in_threads(int count, Body body) {
  std::vector<std::future<void>> running;
  running.reserve(count);
  for (int i = 0; i < count; ++i) running.push_back(std::async(std::launch::async, body, i));
  for (auto& one : running) one.get();
}

future<json::value> transfer(async_collection orders) {
  co_await orders.increment("a", "/total", -1);
  co_return co_await orders.increment("b", "/total", 1);
}

}  // namespace

TEST_CASE("a throw undoes exactly its own level") {
  const auto db = store::open(shop_model(), {.capture = true});
  const auto orders = db.collection("orders");
  orders.insert(order("a", 10));

  const auto seen = db.transaction([&] {
    orders.put(order("a", 20));
    CHECK_THROWS_AS(db.transaction([&] {
      db.transaction([&] { orders.put(order("a", 99)); });
      throw interrupted{};
    }),
                    interrupted);
    CHECK(CODE_OF(db.apply(
              {op::put{"orders", order("a", 99)}, op::insert{"orders", order("a")}})) == "JD2001");
    auto inside = orders.async().get("a");
    CHECK(inside.ready());
    orders.put(order("a", 30));
    return inside.get();
  });
  CHECK_THROWS_AS(db.transaction([&] {
    orders.remove("a");
    throw interrupted{};
  }),
                  interrupted);

  CHECK(seen == order("a", 20));
  CHECK(orders.get("a") == order("a", 30));
  json::array log;
  for (const auto& one : all_changes(db))
    log.push_back({one.position, one.new_image->at("total"), one.ends_transaction});
  CHECK(log == "[[1, 10, true], [2, 20, false], [3, 30, true]]"_json);
}

TEST_CASE("a commit of many chunks keeps exactly what was not rolled back") {
  const auto db = store::open(shop_model(), {.capture = true});
  const auto notes = db.collection("notes");
  const auto write = [&](std::string_view label, int count) {
    for (int i = 0; i < count; ++i)
      notes.insert({{"label", label}, {"pad", json::string(100'000, 'x')}});
  };
  db.transaction([&] {
    write("kept", 5);
    CHECK_THROWS(db.transaction([&] {
      write("undone", 15);
      db.transaction([&] { write("undone", 15); });
      throw interrupted{};
    }));
    write("kept", 25);
  });
  const auto log = all_changes(db);
  REQUIRE(log.size() == 30);
  for (const auto& one : log) {
    CHECK(one.new_image->at("label") == "kept");
    CHECK(one.ends_transaction == (one.position == 30));
  }
}

TEST_CASE("another thread waits its turn, and sees nothing uncommitted") {
  const temp_dir dir;
  const auto db = store::open(shop_model(), {.path = dir / "a.db", .queue_timeout = 1h});
  const auto orders = db.collection("orders");
  std::optional<future<json::value>> outsider;
  std::optional<json::value> seen;
  CHECK_THROWS(db.transaction([&] {
    orders.insert(order("mine"));
    in_threads(1, [&](int) {
      seen = orders.get("mine");
      outsider = orders.async().insert(order("theirs"));
    });
    CHECK_FALSE(outsider->ready());
    throw interrupted{};
  }));
  CHECK_FALSE(seen);
  CHECK(outsider->get() == "theirs");
  CHECK(orders.all().to_array() == json::array{order("theirs")});
}

TEST_CASE("a transaction that waits for another thread's call ends in JD0012") {
  const auto db = store::open(shop_model(), {.queue_timeout = 0ms});
  const auto orders = db.collection("orders");
  db.transaction([&] {
    CHECK(CODE_OF(in_threads(1, [&](int) { orders.insert(order("a")); })) == "JD0012");
    CHECK(CODE_OF(in_threads(1, [&](int) { db.transaction([] {}); })) == "JD0012");
  });
  CHECK(orders.insert(order("a")) == "a");
}

TEST_CASE("waiting writes share one commit, and never a fate") {
  const temp_dir dir;
  const faulty_disk disk;
  const simulation sim{1, faulty_disk::name};
  const auto db = sim.open(shop_model(), {.path = dir / "a.db", .capture = true});
  db.collection("notes").insert(0);
  const auto syncs = faulty_disk::syncs;

  auto first = db.apply_async({op::insert{"orders", R"({"id": "a", "code": "x"})"_json}});
  auto half_done =
      db.apply_async({op::insert{"orders", order("b")}, op::insert{"orders", order("a")}});
  auto duplicate = db.apply_async({op::insert{"orders", R"({"id": "c", "code": "x"})"_json}});
  auto last = db.apply_async({op::insert{"orders", order("d")}, op::remove{"notes", 1}});

  CHECK(first.get().position == 2);
  CHECK(faulty_disk::syncs == syncs + 1);
  CHECK(CODE_OF(half_done.get()) == "JD2001");
  CHECK(CODE_OF(duplicate.get()) == "JD2005");
  CHECK(last.get().position == 4);
  CHECK(faulty_disk::syncs == syncs + 1);
  json::array keys;
  for (const auto& one : all_changes(db)) keys.push_back(one.key);
  CHECK(keys == R"([1, "a", "d", 1])"_json);
  CHECK(db.collection("orders").all().to_array().size() == 2);
}

TEST_CASE("a disk that fails tells every caller in the commit") {
  const temp_dir dir;
  const faulty_disk disk;
  const simulation sim{1, faulty_disk::name};
  const auto db = sim.open(
      shop_model(),
      {.path = dir / "a.db", .capture = true, .views = {{"n", {{{"$count", "$.orders[*]"}}}}}});
  const auto orders = db.collection("orders");
  orders.insert(order("before"));

  const bool full = GENERATE(true, false);
  (full ? faulty_disk::write_status : faulty_disk::sync_status) =
      full ? SQLITE_FULL : SQLITE_IOERR_FSYNC;
  std::array writes{orders.async().insert(order("a")), orders.async().insert(order("b"))};
  for (auto& write : writes) CHECK(CODE_OF(write.get()) == (full ? "JD2005" : "MR2007"));
  CHECK(CODE_OF(db.view("n").rows()) == "MR2008");

  faulty_disk::write_status = faulty_disk::sync_status = SQLITE_OK;
  CHECK(db.apply({op::insert{"orders", order("after")}}).position == 2);
  CHECK(db.view("n").rows() == json::array{2});
  CHECK(db.check().problems.empty());
}

TEST_CASE("once SQLite has dropped a transaction, nothing more of it is written") {
  const temp_dir dir;
  const faulty_disk disk;
  const simulation sim{1, faulty_disk::name};
  const auto db = sim.open(shop_model(), {.path = dir / "a.db", .cache_bytes = 64 << 10});
  const auto notes = db.collection("notes");
  const auto outcome = error_of([&] {
    db.transaction([&] {
      notes.insert("early");
      faulty_disk::write_status = SQLITE_FULL;
      CHECK(CODE_OF(notes.insert(json::string(1 << 20, 'x'))) == "JD2005");
      faulty_disk::write_status = SQLITE_OK;
      CHECK(CODE_OF(notes.insert("late")) == "JD2005");
    });
  });
  CHECK(outcome.details().cause == "SQLITE_FULL");
  CHECK(notes.all().to_array().empty());
}

TEST_CASE("a caller waits for a permit") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.max_pending_writes = 2});
  const auto notes = db.collection("notes").async();
  const std::array writes{notes.insert(1), notes.insert(2)};
  CHECK_FALSE(writes[0].ready());
  auto third = notes.insert(3);
  CHECK(writes[1].ready());
  CHECK_FALSE(third.ready());
  CHECK(third.get() == 3);
}

TEST_CASE("threads and stores that read and then write lose no update") {
  const temp_dir dir;
  const options settings{.path = dir / "a.db",
                         .durability = durability::normal,
                         .capture = true,
                         .views = {{"sum", {{{"$sum", "$.orders[*].total"}}}}}};
  const std::array stores{store::open(shop_model(), settings), store::open(shop_model(), settings)};
  stores[0].collection("orders").insert(order("a"));
  std::atomic<int> stale_reads = 0;
  in_threads(6, [&](int thread) {
    const auto& db = stores.at(thread % 2);
    const auto orders = db.collection("orders");
    for (int i = 0; i < 100; ++i) {
      const auto total = thread < 4 ? db.transaction([&] {
        const auto next = orders.get("a")->at("total").as_int64() + 1;
        orders.put(order("a", next));
        return next;
      })
                                    : orders.increment("a", "/total").at("total").as_int64();
      if (i % 10 == 0 && db.view("sum").rows().at(0).as_int64() < total) ++stale_reads;
    }
  });
  CHECK(stale_reads == 0);
  CHECK(stores[1].view("sum").rows() == json::array{600});
  CHECK(all_changes(stores[1]).size() == 601);
}

TEST_CASE("futures chain, carry errors, and resume coroutines") {
  const auto db = store::open(shop_model());
  const auto orders = db.collection("orders").async();
  db.apply({op::insert{"orders", order("a", 1)}, op::insert{"orders", order("b", 1)}});

  CHECK(transfer(orders).get() == order("b", 2));
  CHECK(CODE_OF(transfer(orders).get()) == "JD2003");
  CHECK(orders.get("a").then([](const auto& found) { return found.has_value(); }).get());
  CHECK(CODE_OF(orders.insert(order("a")).then([](const auto&) { return 1; }).get()) == "JD2001");
  CHECK(orders.insert(order("a")).when_ready([](auto done) { return done.ready(); }).get());
  CHECK(db.transaction_async([&] { return db.collection("orders").remove("a"); }).get());
}

TEST_CASE("a continuation that would block gets an error instead") {
  const simulation sim{1};
  auto db = sim.open(shop_model());
  const auto notes = db.collection("notes");
  const auto code_in_continuation = [&](const std::function<void()>& action) {
    return CODE_OF(notes.async().insert(0).then([&](const auto&) { action(); }).get());
  };
  CHECK(code_in_continuation([&] { notes.insert(1); }) == "MR2006");
  CHECK(code_in_continuation([&] { notes.async().insert(1).get(); }) == "MR2006");
  CHECK(code_in_continuation([&] { db.transaction([] {}); }) == "MR2006");
  CHECK(code_in_continuation([&] { db.close(); }) == "MR2006");
  CHECK(CODE_OF(db.transaction([&] { db.close(); })) == "MR2006");
}

TEST_CASE("closing finishes what was accepted, and refuses the rest") {
  const temp_dir dir;
  const options settings{.path = dir / "a.db", .views = {{"n", {{{"$count", "$.notes[*]"}}}}}};
  auto db = store::open(shop_model(), settings);
  const auto notes = db.collection("notes");
  std::atomic<int> continued = 0;
  for (int i = 0; i < 3000; ++i)
    (void)notes.async().insert(i).then([&](const auto&) { ++continued; });
  db.close();

  CHECK(continued == 3000);
  CHECK(CODE_OF(notes.get(1)) == "MR2005");
  CHECK(CODE_OF(notes.async().get(1).get()) == "MR2005");
  CHECK(CODE_OF(notes.insert(1)) == "MR2005");
  CHECK_FALSE(std::filesystem::exists(dir / "a.db-wal"));
  CHECK(store::open(shop_model(), {.path = settings.path, .read_only = true}).view("n").rows() ==
        json::array{3000});
}

TEST_CASE("the WAL stays bounded under steady writes") {
  const temp_dir dir;
  const auto db =
      store::open(shop_model(), {.path = dir / "a.db", .durability = durability::normal});
  const auto notes = db.collection("notes");
  std::uintmax_t largest = 0;
  for (int i = 0; i < 200; ++i) {
    notes.put(json::string(1 << 20, static_cast<char>('a' + i % 26)), 1);
    largest = std::max(largest, file_size(dir / "a.db-wal"));
  }
  CHECK(largest < 140 << 20);
}

TEST_CASE("a large transaction that fails undoes itself, and neither neighbour") {
  const auto db = store::open(shop_model(), {.capture = true});
  std::vector<operation> large(1000, op::insert{"notes", 1});
  large.emplace_back(op::insert{"orders", order("before")});
  const auto orders = db.collection("orders").async();
  auto before = orders.insert(order("before"));
  auto refused = db.apply_async(large);
  auto after = orders.insert(order("after"));
  CHECK(CODE_OF(refused.get()) == "JD2001");
  CHECK(before.get() == "before");
  CHECK(after.get() == "after");
  CHECK(all_changes(db).size() == 2);
  large.pop_back();
  CHECK(db.apply(large).position == 1002);
  CHECK(db.check().documents == 1002);
}
