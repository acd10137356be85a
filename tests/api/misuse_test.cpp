// Misuse of the API gives an error, and never a hang or undefined behaviour.
#include <latch>

#include "millrace/simulation.hpp"
#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

// Moves from the handle, and returns it.
template <class Handle>
Handle& moved_from(Handle& handle) {
  auto* left = &handle;
  [[maybe_unused]] const Handle taker = std::move(handle);
  return *left;
}

options audited(const std::string& source) {
  return {.capture = true, .consumers = {{"audit", {.from = {source}, .shard_count = 1}}}};
}

watcher count_notes(const store& db) {
  return db.watch({{.query = "SELECT count(*) AS n FROM notes"}});
}

// A store, and a handle of each kind.
struct handles {
  simulation sim{1};
  std::optional<store> db = sim.open(blog_model(), audited("audits"));
  entity users = db->entity("User");
  unit_of_work unit = db->unit_of_work();
  job_queue queue = db->jobs();
  job_worker worker = queue.work("mail", [](job&) {});
  consumer audit = db->consumer("audit");
  running_consumer running = audit.start([](record_batch&) {});
  watcher live = db->watch({{.query = "SELECT id FROM audits"}});
};

// Runs `misuse` in the handler of a job, or of a consumer.
struct handling {
  void in_job(const std::function<void()>& misuse) {
    worker = db->jobs().work("mail", [misuse](job&) { misuse(); });
    db->jobs().enqueue("mail", nullptr);
    sim.advance(1s);
  }

  void in_consumer(const std::function<void()>& misuse) {
    running = db->consumer("audit").start([misuse](record_batch&) { misuse(); });
    db->collection("orders").insert(order("a"));
    sim.advance(1s);
  }

  simulation sim{1};
  std::optional<store> db = sim.open(shop_model(), audited("orders"));
  std::optional<job_worker> worker;
  std::optional<running_consumer> running;
  std::string code;
};

}  // namespace

TEST_CASE_METHOD(handles, "every kind of handle gives an error once it is moved from") {
  CHECK(CODE_OF(moved_from(users).get("ada")) == "MR2005");
  CHECK(CODE_OF(users.load_async().get()) == "MR2005");
  CHECK(CODE_OF(users.update("ada", json::object{})) == "MR2005");
  CHECK(CODE_OF(users.name()) == "MR2005");

  CHECK(CODE_OF(moved_from(unit).get("User", "ada")) == "MR2005");
  CHECK(CODE_OF(unit.add("User", json::object{})) == "MR2005");
  CHECK(CODE_OF(unit.save()) == "MR2005");
  CHECK(CODE_OF(unit.save_async().get()) == "MR2005");

  CHECK(CODE_OF(moved_from(queue).enqueue("mail", 1)) == "MR2005");
  CHECK(CODE_OF(queue.enqueue_async({"mail"}).get()) == "MR2005");
  CHECK(CODE_OF(queue.work("mail", [](job&) {})) == "MR2005");
  CHECK(CODE_OF(queue.claim({{"mail"}})) == "MR2005");
  CHECK(CODE_OF(queue.kinds()) == "MR2005");
  CHECK(moved_from(worker).stop() == 0);
  CHECK_NOTHROW(worker.request_stop());

  CHECK(CODE_OF(moved_from(audit).status()) == "MR2005");
  CHECK(CODE_OF(audit.start([](record_batch&) {})) == "MR2005");
  CHECK(CODE_OF(moved_from(running).drain()) == "MR2005");
  CHECK_NOTHROW(running.stop());

  CHECK(CODE_OF(moved_from(live).next()) == "MR2005");
  CHECK(CODE_OF(live.poll()) == "MR2005");
  CHECK(CODE_OF(live.catch_up()) == "MR2005");
  CHECK_NOTHROW(live.cancel());

  CHECK(CODE_OF(moved_from(*db).jobs()) == "MR2005");
  CHECK(CODE_OF(db->unit_of_work()) == "MR2005");
  CHECK(CODE_OF(db->entity("User")) == "MR2005");
  CHECK(CODE_OF(inbox{*db}) == "MR2005");
}

TEST_CASE_METHOD(handles, "every kind of handle gives an error once its store is gone") {
  outbox out{*db, "audit", "here"};
  inbox in{*db};
  unit.add("User", json::object{});
  db.reset();

  CHECK(CODE_OF(users.get("ada")) == "MR2005");
  CHECK(CODE_OF(users.load_async().get()) == "MR2005");
  CHECK(CODE_OF(unit.get("User", "ada")) == "MR2005");
  CHECK(CODE_OF(unit.save()) == "MR2005");
  CHECK(CODE_OF(queue.enqueue("mail", 1)) == "MR2005");
  CHECK(CODE_OF(queue.work("mail", [](job&) {})) == "MR2005");
  CHECK(worker.stop() == 0);
  CHECK(CODE_OF(audit.status()) == "MR2005");
  CHECK(CODE_OF(running.drain()) == "MR2005");
  CHECK_NOTHROW(running.stop());
  CHECK(CODE_OF(live.next().get()) == "MR2005");
  CHECK(CODE_OF(live.poll()) == "MR2005");
  CHECK(CODE_OF(live.catch_up().get()) == "MR2005");
  CHECK_NOTHROW(live.cancel());
  CHECK(CODE_OF(out.next(1024, 0ms)) == "MR2005");
  CHECK(CODE_OF(out.acknowledge()) == "MR2005");
  CHECK(CODE_OF(in.resume("stream", 1, 0)) == "MR2005");
  CHECK(CODE_OF(in.sources()) == "MR2005");
}

TEST_CASE("a store that is moved into itself stays open") {
  auto db = store::open(shop_model());
  auto* same = &db;
  *same = std::move(db);
  CHECK(same->collection("notes").insert(0) == 1);
}

TEST_CASE("an error that is moved from is still whole") {
  error failure{errc::timeout, "too slow"};
  CHECK(std::string{moved_from(failure).what()} == "MR2011: too slow");
}

TEST_CASE("a transaction cannot wait for a watcher, which stays usable") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true});
  const auto live = count_notes(db);
  live.next().get();
  db.transaction([&] { CHECK(CODE_OF(live.next().get()) == "MR2006"); });
  auto asked_before = live.next();
  db.transaction([&] {
    db.collection("notes").insert(0);
    CHECK(CODE_OF(asked_before.get()) == "MR2006");
    CHECK(CODE_OF(live.catch_up()) == "MR2006");
  });
  CHECK(asked_before.get().position == 1);
}

TEST_CASE("a cancelled watcher that had fallen behind costs nothing more") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true});
  const auto live = db.watch({{.query = "SELECT count(*) FROM notes"}}, {.max_backlog_bytes = 1});
  const auto steps_over_some_writes = [&] {
    const auto before = std::ssize(sim.trace());
    for (int i = 0; i < 5; ++i) {
      db.collection("notes").insert(i);
      sim.advance(1ms);
    }
    return std::count_if(sim.trace().begin() + before, sim.trace().end(),
                         [](const auto& line) { return line.find("live#") != std::string::npos; });
  };
  CHECK(steps_over_some_writes() > 0);
  live.cancel();
  sim.advance(1ms);
  CHECK(CODE_OF(live.poll()) == "MR2012");
  steps_over_some_writes();
  CHECK(steps_over_some_writes() == 0);
}

TEST_CASE("a transaction or a validator can end a subscription whose handler waits to write") {
  std::function<void()> on_validate;
  const simulation sim{1};
  const auto db =
      sim.open(shop_model(), {.compile_schema = interrupted_by(on_validate), .capture = true});
  std::optional feed = db.subscribe(
      [&](auto) {
        sim.sleep(1s);
        db.collection("notes").insert(0);
      },
      {.from = {"orders"}});
  db.collection("orders").insert(order("a"));
  sim.advance(1ms);

  const bool destroys = GENERATE(false, true);
  const auto end = [&] { destroys ? feed.reset() : feed->cancel(); };
  if (GENERATE(false, true)) {
    db.transaction(end);
  } else {
    on_validate = end;
    db.collection("orders").increment("a", "/total");  // It is validated during its commit.
  }
  sim.advance(2s);
  CHECK(db.collection("notes").all().to_array().size() == 1);
}

TEST_CASE("closing ends a handler's wait for a watcher") {
  auto db = store::open(shop_model(), audited("orders"));
  const auto live = count_notes(db);
  live.next().get();
  std::latch waiting{1};
  std::vector<std::string> codes;
  const auto handler = [&](const auto&) {
    auto never = live.next();
    waiting.count_down();
    codes.push_back(CODE_OF(never.get()));
    codes.push_back(CODE_OF(live.catch_up().get()));
    codes.push_back(CODE_OF(count_notes(db)));
  };
  std::optional<subscription> feed;
  std::optional<running_consumer> running;
  if (GENERATE(false, true))
    feed = db.subscribe(handler);
  else
    running = db.consumer("audit").start(handler);
  db.collection("orders").insert(order("a"));
  waiting.wait();
  db.close();
  CHECK(codes == std::vector<std::string>(3, "MR2005"));
}

TEST_CASE_METHOD(handling,
                 "a job's or a consumer's handler cannot close its store, and may destroy it") {
  const auto notes = db->collection("notes");
  const auto misuse = [&] {
    code = CODE_OF(db->close());
    db.reset();
  };
  GENERATE(false, true) ? in_job(misuse) : in_consumer(misuse);
  CHECK(code == "MR2006");
  CHECK(CODE_OF(notes.get(1)) == "MR2005");
}

TEST_CASE_METHOD(handling, "a handler may stop or destroy its own worker, and its job counts") {
  const bool destroys = GENERATE(false, true);
  in_job([&] { destroys ? worker.reset() : void(worker->stop()); });
  const auto later = db->jobs().enqueue("mail", nullptr);
  sim.advance(1min);
  CHECK(db->jobs().get(1).state == job_state::done);
  CHECK(db->jobs().get(later).state == job_state::waiting);
}

TEST_CASE_METHOD(handling, "a handler may stop or destroy its own consumer, and its batch counts") {
  const bool destroys = GENERATE(false, true);
  in_consumer([&] { destroys ? running.reset() : running->stop(); });
  db->collection("orders").insert(order("b"));
  sim.advance(1min);
  CHECK(db->consumer("audit").status().position == 1);
}

TEST_CASE_METHOD(handling, "a handler cannot drain") {
  const auto drain_jobs = [&] { code = CODE_OF(db->jobs().drain({"mail"})); };
  SECTION("jobs, from a job") {
    in_job(drain_jobs);
  }
  SECTION("jobs, from a consumer") {
    in_consumer(drain_jobs);
  }
  SECTION("its own consumer") {
    in_consumer([&] { code = CODE_OF(running->drain()); });
  }
  CHECK(code == "MR2006");
}

TEST_CASE("the longest timeout means for ever") {
  constexpr auto for_ever = std::chrono::milliseconds::max();
  const simulation sim{1};
  auto settings = audited("orders");
  settings.views["n"] = {{{"$count", "$.notes[*]"}}, 1h};
  std::optional db = sim.open(shop_model(), settings);
  db->collection("notes").insert(0);
  CHECK(db->view("n").read({.timeout = for_ever}).rows.to_array() == json::array{1});

  outbox out{*db, "audit", "here"};
  while (out.next(1024, 0ms)) continue;
  const auto later = [&](const std::function<void()>& action) {
    auto worker = db->jobs().work("later", [action](job&) { action(); });
    db->jobs().enqueue({.kind = "later", .delay = 1min});
    return worker;
  };
  SECTION("until a change") {
    const auto worker = later([&] { db->collection("orders").insert(order("a")); });
    CHECK_THAT(out.next(1024, for_ever).value(), Catch::Contains("orders"));
  }
  SECTION("until the store closes") {
    const auto worker = later([&] { db.reset(); });
    CHECK(CODE_OF(out.next(1024, for_ever)) == "MR2005");
  }
}
