#include <latch>

#include "tests/jobs/fixture.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

/// Adds a process that holds the write lock for `span`, a second after the start.
void hold_lock(simulation& sim, const options& settings, std::chrono::milliseconds span) {
  sim.start("importer", [&sim, settings, span](simulation::process& self) {
    const auto& db = self.open(shop_model(), settings);
    sim.sleep(1s);
    db.transaction([&] { sim.sleep(span); });
  });
}

}  // namespace

TEST_CASE("no job loses its lease while another process holds the write lock") {
  simulation sim{GENERATE(range<std::uint64_t>(1, 9))};
  const auto span = GENERATE(2500ms, 12'000ms);
  const options settings{.jobs = {{"mail", {{.max_attempts = 1, .lease = 1500ms}}}}};
  int runs = 0;
  for (const std::string name : {"one", "other"})
    sim.start(name, [&, name](simulation::process& self) {
      const auto queue = self.open(shop_model(), settings).jobs();
      const auto handler = [&](job& current) {
        ++runs;
        current.sleep(current.id() % 2 == 0 ? 2s : 15s);  // Half end during the stall.
      };
      self.keep(queue.work("mail", handler, {.concurrency = 3}));
      if (name == "one") queue.enqueue_many(std::vector<op::enqueue>(4, {"mail"}));
    });
  hold_lock(sim, settings, span);
  sim.eventually("all are done", [](const store& db) {
    return db.jobs().list({.state = job_state::done}).size() == 4;
  });
  CHECK_NOTHROW(sim.run({.duration = 20s, .faults = {}}));
  CHECK(runs == 4);
}

TEST_CASE("no consumer loses its shard while another process holds the write lock") {
  simulation sim{GENERATE(range<std::uint64_t>(1, 9))};
  const auto span = GENERATE(2500ms, 12'000ms);
  const options settings{.consumers = {{"audit", {.shard_count = 1, .lease = 1500ms}}}};
  int calls = 0;
  for (const std::string name : {"one", "other"})
    sim.start(name, [&, name](simulation::process& self) {
      const auto& db = self.open(shop_model(), settings);
      self.keep(db.consumer("audit").start([&](record_batch&) {
        ++calls;
        sim.sleep(15s);
      }));
      if (name == "one") db.collection("orders").put(order("a"));
    });
  hold_lock(sim, settings, span);
  sim.eventually("it has caught up", [](const store& db) { return db.consumers().at(0).lag == 0; });
  CHECK_NOTHROW(sim.run({.duration = 20s, .faults = {}}));
  CHECK(calls == 1);
}

TEST_CASE("a long transaction costs a remote worker no lease, and a dead one's still lapses") {
  const temp_dir folder;
  const post_office at{{.max_attempts = 2, .lease = 1500ms}, {.path = folder / "a.db"}};
  at.add();
  const auto abandoned = at.add();
  const auto lease = at.claim().at(0).lease;
  auto rival = at.queue.claim_async({.kinds = {"mail"}, .max = 2, .wait = 1min});
  at.db.transaction([&] { at.sim.advance(2500ms); });
  at.sim.advance(500ms);
  CHECK(at.queue.complete(lease) == job_state::done);
  at.sim.advance(1s);
  REQUIRE(rival.ready());
  CHECK(rival.get().at(0).lease.id == abandoned);
}

TEST_CASE("a long transaction costs no lease, even if nobody was waiting for it") {
  const post_office at{{.max_attempts = 2, .lease = 1500ms}};
  const auto id = at.add();
  at.claim_one();
  const bool commits = GENERATE(true, false);
  const auto hold = [&] {
    at.sim.advance(2500ms);
    if (!commits) at.queue.get(id + 1);
  };
  if (commits)
    at.db.transaction(hold);
  else
    CHECK(CODE_OF(at.db.transaction(hold)) == "MR2021");
  CHECK(at.claim().empty());
  at.sim.advance(1500ms);
  CHECK(at.claim().size() == 1);
}

TEST_CASE("a stop outwaits a long transaction, to store a job that has finished") {
  simulation sim{3};
  const options settings{.jobs = {{"mail", {{.max_attempts = 1}}}}};
  sim.start("worker", [&](simulation::process& self) {
    const auto queue = self.open(shop_model(), settings).jobs();
    queue.enqueue("mail", nullptr);
    const auto worker = queue.work("mail", [](job& current) { current.sleep(2s); });
    sim.sleep(3s);
  });
  hold_lock(sim, settings, 20s);
  sim.eventually("it is done", [](const store& db) {
    return db.jobs().list({.state = job_state::done}).size() == 1;
  });
  CHECK_NOTHROW(sim.run({.duration = 30s, .faults = {}}));
}

TEST_CASE("a job that runs through a migration is done, or handed back if it stages writes") {
  const temp_dir folder;
  const options file{.path = folder / "a.db", .jobs = {{"mail", {{.max_attempts = 1}}}}};
  auto db = store::open(shop_model(), file);
  const auto plain = db.jobs().enqueue("mail", false);
  const auto staging = db.jobs().enqueue("mail", true);
  std::latch started{2};
  std::latch migrated{1};
  const auto handler = [&](job& current, bool stages) {
    started.count_down();
    migrated.wait();
    if (stages) current.stage(op::put{"orders", order("a")});
  };
  const auto worker = db.jobs().work<bool>("mail", handler, {.concurrency = 2});
  started.wait();
  auto newer = shop_model();
  newer.at("collections").at("orders").at("schema").as_object()["maxProperties"] = 9;
  migrate(newer, file);
  migrated.count_down();
  worker.stop();

  const auto reopened = store::open(newer, file);
  const auto queue = reopened.jobs();
  CHECK(queue.get(plain).state == job_state::done);
  CHECK(queue.get(staging).waits_for == "worker");
  CHECK(queue.get(staging).attempts == 0);
}
