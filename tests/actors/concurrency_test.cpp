#include <future>
#include <latch>
#include <set>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "millrace/simulation.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

// The id of the error in each answer, or "ok", and how many there are of each.
template <class T>
std::map<std::string, int> outcomes_of(std::vector<future<T>>& answers) {
  std::map<std::string, int> counts;
  for (auto& answer : answers) {
    try {
      answer.get();
      ++counts["ok"];
    } catch (const error& failure) {
      ++counts[std::string{failure.id()}];
    }
  }
  return counts;
}

// Moves from the handle, and returns it.
template <class Handle>
Handle& moved_from(Handle& handle) {
  auto* left = &handle;
  const Handle taker = std::move(handle);
  return *left;
}

// Each round starts in step with the other process, so that every increment is contended.
int increment_in_step(const options& settings, int peer) noexcept {
  const auto db = store::open(shop_model(), settings);
  const auto orders = db.collection("orders");
  for (int round = 0; round < 200; ++round) {
    char token = 0;
    if (write(peer, &token, 1) != 1 || read(peer, &token, 1) != 1) return 1;
    db.transaction([&] { orders.put(order("a", orders.get("a")->at("total").as_int64() + 1)); });
  }
  return 0;
}

}  // namespace

TEST_CASE("every handler gets a thread, and can wait for an asynchronous transaction") {
  constexpr int count = 24;
  const auto db = store::open(shop_model(), {.capture = true});
  std::latch all_running{count};
  std::latch all_done{count};
  std::vector<subscription> feeds;
  feeds.reserve(count);
  for (int i = 0; i < count; ++i)
    feeds.push_back(db.subscribe(
        [&](auto) {
          all_running.arrive_and_wait();
          db.transaction_async([&] { return db.collection("notes").insert(0); }).get();
          all_done.count_down();
        },
        {.from = {"orders"}}));
  db.collection("orders").insert(order("a"));
  all_done.wait();
  CHECK(db.collection("notes").all().to_array().size() == count);
}

TEST_CASE("handlers' threads are reused while they are needed, and end when they are not") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true});
  std::vector<subscription> feeds;
  feeds.reserve(12);
  for (int i = 0; i < 12; ++i) feeds.push_back(db.subscribe([&](auto) { sim.sleep(100ms); }));
  std::set<std::string> known;
  const auto new_threads = [&] {
    const auto before = known.size();
    db.collection("notes").insert(0);
    sim.advance(1s);
    for (const auto& line : sim.trace())
      if (const auto at = line.find("handler#"); at != std::string::npos)
        known.insert(line.substr(at));
    return known.size() - before;
  };
  CHECK(new_threads() == 12);
  for (int i = 0; i < 30; ++i) CHECK(new_threads() == 0);
  sim.advance(21s);
  CHECK(new_threads() == 11);
}

TEST_CASE("an asynchronous transaction keeps its place among its thread's writes") {
  const simulation sim{GENERATE(range<std::uint64_t>(0, 10))};
  const auto db = sim.open(shop_model());
  const auto notes = db.collection("notes");
  json::array expected;
  for (int i = 0; i < 40; ++i) {
    expected.emplace_back(i);
    if (sim.random(2) == 0)
      (void)notes.async().insert(i);
    else
      (void)db.transaction_async([=] { notes.insert(i); });
  }
  auto undone = db.transaction_async([&] {
    notes.insert("undone");
    db.collection("orders").insert(order("a", -1));
  });
  notes.insert(expected.emplace_back("last"));
  CHECK(CODE_OF(undone.get()) == "JD2003");
  CHECK(notes.all().to_array() == expected);
}

TEST_CASE("only one long transaction makes those behind it time out") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.queue_timeout = 1s});
  std::vector<future<void>> answers;
  for (const auto span : {900ms, 900ms, 900ms, 1100ms, 0ms})
    answers.push_back(db.transaction_async([&sim, span] { sim.sleep(span); }));
  CHECK(outcomes_of(answers) == std::map<std::string, int>{{"ok", 4}, {"JD0012", 1}});
}

TEST_CASE("a wait for a permit times out, and a wait behind a plain write does not") {
  simulation sim{1};
  std::vector<future<json::value>> answers;
  sim.start("holder", [&](simulation::process& self) {
    const auto& db = self.open(shop_model());
    sim.sleep(1s);
    db.transaction([&] { sim.sleep(3s); });
  });
  sim.start("waiter", [&](simulation::process& self) {
    const auto notes = self.open(shop_model(), {.queue_timeout = 100ms, .max_pending_writes = 1})
                           .collection("notes");
    sim.sleep(2s);
    self.spawn("inline", [=] { notes.insert("waits for the other process"); });
    sim.sleep(10ms);
    answers.push_back(notes.async().insert("waits behind it"));
    answers.push_back(notes.async().insert("has no permit"));
  });
  sim.advance(5s);
  REQUIRE(answers.size() == 2);
  CHECK(answers[0].get() == 2);
  CHECK(CODE_OF(answers[1].get()) == "JD0012");
  sim.stop();
}

TEST_CASE("a subscription outlasts a log that it cannot read for a while") {
  const temp_dir dir;
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.path = dir / "a.db",
                                          .journal_mode = journal_mode::rollback,
                                          .capture = true,
                                          .busy_timeout = 10ms,
                                          .queue_timeout = 10ms});
  db.collection("notes").insert(0);
  int delivered = 0;
  const auto feed = db.subscribe([&](auto batch) { delivered += batch.size(); }, {.after = 0});
  SECTION("behind a transaction") {
    db.transaction([&] { sim.advance(1s); });
  }
  SECTION("behind another client's lock") {
    auto other = back_door(dir / "a.db");
    other.execute("BEGIN EXCLUSIVE");
    sim.advance(1s);
  }
  CHECK(delivered == 0);
  sim.advance(1s);
  CHECK(delivered == 1);
}

TEST_CASE("asynchronous reads wait for room, and then time out") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.queue_timeout = 1s, .max_pending_tasks = 3});
  const auto notes = db.collection("notes").async();
  std::vector<future<std::optional<json::value>>> answers;
  for (int i = 0; i < 50; ++i) {
    answers.push_back(notes.get(1));
    CHECK(std::ranges::count_if(answers, [](auto& one) { return !one.ready(); }) <= 3 + 4);
  }
  CHECK(outcomes_of(answers) == std::map<std::string, int>{{"ok", 50}});

  // In memory, reads queue behind transactions, and none of these is long enough to fail them.
  answers.clear();
  for (int i = 0; i < 2; ++i) (void)db.transaction_async([&] { sim.sleep(900ms); });
  for (int i = 0; i < 8; ++i) answers.push_back(notes.get(1));
  CHECK(outcomes_of(answers) == std::map<std::string, int>{{"ok", 7}, {"JD0012", 1}});
}

TEST_CASE("slow continuations hold up asynchronous callers, and nobody else") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.max_pending_writes = 2, .max_pending_tasks = 3});
  const auto notes = db.collection("notes");
  std::vector<future<void>> answers;
  answers.reserve(20);
  for (int i = 0; i < 20; ++i)
    answers.push_back(notes.async().insert(i).then([&](const auto&) { sim.sleep(1h); }));
  const auto accepted = notes.insert("blocking").as_int64() - 1;
  CHECK(accepted <= 1 + 3 + 2);
  CHECK(outcomes_of(answers)["JD0012"] == 20 - accepted);
}

TEST_CASE("continuations that multiply are refused in the end") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.max_pending_writes = 8, .max_pending_tasks = 8});
  const auto notes = db.collection("notes").async();
  std::vector<future<void>> answers;
  notes.insert(0)
      .then([&](const auto&) {
        for (int i = 0; i < 1500; ++i) answers.push_back(notes.get(1).then([](const auto&) {}));
      })
      .get();
  auto outcomes = outcomes_of(answers);
  CHECK(outcomes["ok"] > 1000);
  CHECK(outcomes["JD0012"] > 0);
}

TEST_CASE("a handle that is moved from, or that outlives its store, gives an error") {
  auto db = std::make_unique<store>(
      store::open(shop_model(), {.views = {{"n", {{{"$count", "$.notes[*]"}}}}}}));
  auto notes = db->collection("notes");
  auto later = notes.async();
  auto count = db->view("n");
  auto rows = notes.all();
  auto written = later.insert(0);
  auto feed = db->subscribe([](auto) {});

  SECTION("moved from") {
    CHECK(CODE_OF(moved_from(rows).next()) == "MR2005");
    CHECK(CODE_OF(moved_from(written).get()) == "MR2005");
    CHECK(CODE_OF(moved_from(count).rows()) == "MR2005");
    CHECK(CODE_OF(moved_from(later).get(1)) == "MR2005");
    CHECK(CODE_OF(moved_from(notes).insert(1)) == "MR2005");
    CHECK(CODE_OF(notes.name()) == "MR2005");
    CHECK(CODE_OF(moved_from(*db).close()) == "MR2005");
    CHECK(CODE_OF(db->collection("notes")) == "MR2005");
    CHECK(CODE_OF(db->transaction([] {})) == "MR2005");
  }
  SECTION("after the store") {
    db.reset();
    CHECK(written.get() == 1);
    CHECK(CODE_OF(written.get()) == "MR2005");
    CHECK(CODE_OF(written.then([](const auto&) {})) == "MR2005");
    CHECK(CODE_OF(notes.insert(1)) == "MR2005");
    CHECK(CODE_OF(later.all().get()) == "MR2005");
    CHECK(CODE_OF(count.rows()) == "MR2005");
    CHECK_NOTHROW(feed.cancel());
  }
}

TEST_CASE("code that the store is running cannot close it, and may destroy it") {
  const temp_dir dir;
  const simulation sim{1};
  std::optional db = sim.open(shop_model(), {.path = dir / "a.db", .capture = true});
  const auto notes = db->collection("notes");
  std::string code;
  const auto misuse = [&] {
    code = CODE_OF(db->close());
    db.reset();
  };
  std::optional<subscription> feed;
  SECTION("a handler") {
    feed = db->subscribe([&](auto) { misuse(); });
    notes.insert(0);
  }
  SECTION("a continuation") {
    (void)notes.async().insert(0).then([&](const auto&) { misuse(); });
  }
  SECTION("an asynchronous transaction") {
    (void)db->transaction_async(misuse);
  }
  sim.advance(1s);
  CHECK(code == "MR2006");
  CHECK(CODE_OF(notes.get(1)) == "MR2005");
  CHECK_FALSE(std::filesystem::exists(dir / "a.db-wal"));
}

TEST_CASE("a validator that would wait for its own store gets an error") {
  std::function<void()> misuse;
  auto db = store::open(shop_model(), {.compile_schema = interrupted_by(misuse)});
  const auto orders = db.collection("orders");
  orders.insert(order("a"));
  std::string code;
  misuse = [&] { code = CODE_OF(db.close()); };
  orders.insert(order("b"));
  CHECK(code == "MR2006");
  // An increment is validated during its commit.
  for (const auto& call : std::vector<std::function<void()>>{
           [&] { db.close(); }, [&] { orders.remove("b"); }, [&] { orders.get("b"); },
           [&] { orders.async().remove("c").get(); }, [&] { db.transaction([] {}); }}) {
    code = "";
    misuse = [&] { code = CODE_OF(call()); };
    orders.increment("a", "/total");
    CHECK(code == "MR2006");
  }
}

TEST_CASE("two handlers can cancel each other") {
  const auto db = store::open(shop_model(), {.capture = true});
  std::latch both_running{2};
  std::latch both_done{2};
  std::array<std::optional<subscription>, 2> feeds;
  for (const int i : {0, 1})
    feeds.at(i) = db.subscribe([&, i](auto) {
      both_running.arrive_and_wait();
      feeds.at(1 - i)->cancel();
      both_done.count_down();
    });
  db.collection("notes").insert(0);
  both_done.wait();
  CHECK(db.collection("notes").insert(0) == 2);
}

TEST_CASE("two processes that each read and then write 200 times reach 400") {
  const temp_dir dir;
  const options settings{.path = dir / "a.db", .capture = true};
  store::open(shop_model(), settings).collection("orders").insert(order("a"));
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  std::array<pid_t, 2> children{};
  for (const int i : {0, 1}) {
    children.at(i) = fork();
    if (children.at(i) != 0) continue;
    close(ends.at(1 - i));
    _exit(increment_in_step(settings, ends.at(i)));
  }
  for (const int end : ends) close(end);
  for (const auto child : children) {
    int status = -1;
    REQUIRE(child > 0);
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  const auto db = store::open(shop_model(), settings);
  CHECK(db.collection("orders").get("a") == order("a", 400));
  CHECK(all_changes(db).size() == 1 + 400);
}
