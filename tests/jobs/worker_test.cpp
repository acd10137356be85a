#include <latch>

#include "tests/jobs/fixture.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

struct letter {
  std::string to;
};

letter tag_invoke(json::value_to_tag<letter> /*unused*/, const json::value& from) {
  return {json::value_to<std::string>(from.at("to"))};
}

}  // namespace

TEST_CASE("a handler gets a typed payload, and its result and writes commit together") {
  const post_office at{{.max_attempts = 2}};
  const auto worker = at.queue.work<letter>("mail", [](job& current, const letter& mail) {
    current.stage(op::insert{"notes", json::value(mail.to)});
    current.stage(op::insert{"orders", order(mail.to)});
    current.stage(op::enqueue{.kind = "next", .after = {current.id()}});
    if (mail.to == "flaky" && current.attempt() == 1) throw std::runtime_error{"try again"};
    return mail.to.size();
  });
  const auto send = [&](const char* to) { return at.add({.payload = {{"to", to}}}); };
  const auto good = send("ann");
  const auto twice = send("ann");
  const auto flaky = send("flaky");
  const auto misfit = at.add({.payload = 7});
  at.queue.drain({"mail"});

  CHECK(at.queue.get(good).result == 3);
  CHECK(at.state(twice) == "dead");
  CHECK_THAT(at.last_error(twice), Contains("JD2001"));
  CHECK(at.state(flaky) == "done");
  CHECK(at.last_error(flaky) == "try again");
  CHECK(at.queue.get(misfit).attempts == 1);
  CHECK_THAT(at.last_error(misfit), Contains("does not fit"));
  CHECK(at.db.collection("notes").all().to_array() == json::array{"ann", "flaky"});
  CHECK(at.queue.list({.kind = "next"}).size() == 2);
}

TEST_CASE("a coroutine handler holds no thread while it waits") {
  const post_office at;
  const auto worker = at.queue.work<letter>("mail",
                                            [&](job&, const letter& mail) -> future<std::string> {
                                              claim_options request{{"never"}, 1, 10s};
                                              co_await at.queue.claim_async(request);
                                              co_return mail.to;
                                            },
                                            {.concurrency = 50});
  for (int i = 0; i < 50; ++i) at.add({.payload = {{"to", std::to_string(i)}}});
  const auto start = at.sim.now();
  at.queue.drain({"mail"});
  CHECK(at.sim.now() - start < 11s);
  CHECK(at.queue.get(50).result == "49");
}

TEST_CASE("a healthy job outlasts its lease, and runs once") {
  const post_office at{{.lease = 10s}};
  int runs = 0;
  const auto handler = [&](job& current) {
    ++runs;
    current.sleep(15s);
    current.report_progress("half");
    current.sleep(15s);
  };
  const auto one = at.queue.work("mail", handler, {.concurrency = 2});
  const auto other = at.queue.work("mail", handler);
  const auto id = at.add();
  at.sim.advance(15200ms);
  CHECK(at.queue.get(id).progress == "half");
  at.sim.advance(20s);
  CHECK(at.state(id) == "done");
  CHECK(runs == 1);
}

TEST_CASE("a handler can snooze at no cost, or give up") {
  const post_office at{{.max_attempts = 1}};
  std::vector<timestamp> runs;
  const auto worker = at.queue.work("mail", [&](job& current) {
    runs.push_back(at.sim.now());
    current.stage(op::insert{"notes", 1});
    runs.size() < 3 ? current.snooze(2500ms) : current.give_up("no such address");
  });
  const auto id = at.add({.max_attempts = 9});
  at.sim.advance(1min);
  CHECK(runs == std::vector{runs.at(0), runs.at(0) + 2500ms, runs.at(0) + 5s});
  CHECK(at.queue.get(id).attempts == 1);
  CHECK(at.last_error(id) == "no such address");
  CHECK(at.db.collection("notes").all().to_array().empty());
}

TEST_CASE("a timeout or a cancel reaches the handler, whose work is then ignored") {
  const post_office at{{.max_attempts = 1, .lease = 1min, .timeout = 5s}};
  const bool heeds = GENERATE(true, false);
  const auto worker = at.queue.work("mail", [&](job& current) {
    current.stage(op::insert{"notes", 1});
    heeds ? void(current.sleep(1h)) : at.sim.sleep(2min);
  });
  const auto id = at.add();
  at.sim.advance(1s);
  const bool cancels = GENERATE(true, false);
  if (cancels) at.queue.cancel(id);
  at.sim.advance(cancels ? 1ms : 4s);
  if (!heeds) {
    CHECK(at.state(id) == "running");
    at.sim.advance(1min);
    CHECK(at.claim().empty());
  }
  CHECK(at.state(id) == (cancels ? "cancelled" : "dead"));
  if (heeds && !cancels) CHECK(at.last_error(id) == "it timed out after 5000 ms");
  at.sim.advance(2min);
  CHECK(at.db.collection("notes").all().to_array().empty());
}

TEST_CASE("a stop lets short jobs finish, and hands the rest back at no cost") {
  const temp_dir folder;
  const options file{.path = folder / "a.db"};
  post_office at{{.lease = 2h}, file};
  const bool heeds = GENERATE(true, false);
  const auto worker =
      at.queue.work<int>("mail",
                         [&](job& current, int seconds) {
                           heeds ? void(current.sleep(seconds * 1s)) : at.sim.sleep(seconds * 1s);
                         },
                         {.concurrency = 2, .prefetch = 1, .grace = 5s});
  const auto quick = at.add({.payload = 3});
  const auto slow = at.add({.payload = 3600});
  const auto ahead = at.add({.payload = 1});
  at.sim.advance(1s);
  const auto start = at.sim.now();
  if (GENERATE(false, true)) CHECK(worker.stop() == (heeds ? 0 : 1));
  if (heeds)
    at.db.close();
  else
    CHECK(CODE_OF(at.db.close()) == "JD2062");
  CHECK(at.sim.now() - start == (heeds ? 5s : 7s));
  CHECK(CODE_OF(at.add()) == "MR2005");

  const auto again = at.open({.lease = 2h}, file);
  CHECK(again.jobs().get(quick).state == job_state::done);
  for (const auto id : {slow, ahead}) CHECK(again.jobs().get(id).waits_for == "worker");
  const auto claimed = again.jobs().claim({.kinds = {"mail"}, .max = 9});
  REQUIRE(claimed.size() == 2);
  CHECK(claimed[0].attempt + claimed[1].attempt == 2);
  at.sim.advance(1h);  // For the handler that was left running.
}

TEST_CASE("a worker whose model is out of date hands its jobs back at no cost, and stops") {
  const temp_dir folder;
  const options file{.path = folder / "a.db"};
  const post_office at{{}, file};
  int runs = 0;
  const auto handler = [&](job& current) {
    ++runs;
    current.stage(op::put{"orders", order(std::to_string(current.id()))});
  };
  const auto stale = at.queue.work("mail", handler);
  auto newer = shop_model();
  newer.at("collections").at("orders").at("schema").as_object()["maxProperties"] = 9;
  const auto fresh = at.sim.open(newer, file);
  const ids added{at.add({.max_attempts = 1}), at.add({.max_attempts = 1})};
  at.sim.advance(10min);
  CHECK(runs == 1);
  CHECK(fresh.jobs().get(added[0]).attempts == 0);

  const auto worker = fresh.jobs().work("mail", handler);
  fresh.jobs().drain({"mail"});
  for (const auto id : added) CHECK(at.state(id) == "done");
}

TEST_CASE("a job that kills its process dies alone") {
  const std::size_t concurrency = GENERATE(1, 4);
  simulation sim{7};
  int crashes = 0;
  sim.start("worker", [&](simulation::process& self) {
    const auto queue =
        self.open(shop_model(), {.jobs = {{"mail", {{.max_attempts = 3, .lease = 1s}}}}}).jobs();
    if (self.restarts() == 0)
      queue.enqueue_many(std::vector<op::enqueue>{{"mail", "poison"}, {"mail", "healthy"}});
    const auto handler = [&](job& current) {
      sim.sleep(current.payload() == "poison" ? 10ms : 20ms);
      if (current.payload() != "poison") return;
      ++crashes;
      sim.crash("worker");
    };
    self.keep(queue.work("mail", handler, {.concurrency = concurrency}));
  });
  json::array errors;
  sim.eventually("the poison is dead, and the other done", [&](const store& db) {
    const auto all = db.jobs().list();
    if (all.size() != 2) return false;
    errors = all[0].errors;
    return all[0].state == job_state::dead && all[1].state == job_state::done;
  });
  CHECK_NOTHROW(sim.run({.duration = 20s, .faults = {}}));
  CHECK(crashes == 3);
  CHECK(errors.size() == 3);
  for (const auto& one : errors)
    CHECK_THAT(to_json(one.at("reason")), Contains("its lease lapsed"));
}

TEST_CASE("on real threads, blocked handlers stall nothing, and another store's jobs all run") {
  const temp_dir folder;
  const options file{.path = folder / "a.db", .durability = durability::normal};
  auto db = store::open(shop_model(), file);
  auto other = store::open(shop_model(), file);
  std::latch blocked{20};
  std::latch released{1};
  const auto stuck = db.jobs().work("stuck",
                                    [&](job&) {
                                      blocked.count_down();
                                      released.wait();
                                    },
                                    {.concurrency = 20});
  other.jobs().enqueue_many(std::vector<op::enqueue>(20, {"stuck"}));
  blocked.wait();

  db.collection("orders").put(order("sum"));
  const auto count = [](job& current) { current.stage(op::increment{"orders", "sum", "/total"}); };
  const auto here = db.jobs().work("count", count, {.concurrency = 3, .prefetch = 50});
  const auto there = other.jobs().work("count", count, {.concurrency = 2});
  for (int i = 0; i < 20; ++i) other.jobs().enqueue_many(std::vector<op::enqueue>(50, {"count"}));
  db.jobs().drain({"count"});
  CHECK(db.collection("orders").get("sum")->at("total") == 1000);
  released.count_down();
  db.close();
  CHECK(other.jobs().list({.kind = "stuck", .state = job_state::done}).size() == 20);
}
