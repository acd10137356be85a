#include <set>

#include "tests/jobs/fixture.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE("jobs are claimed by priority and then in order, once they are due") {
  const post_office at;
  const auto late = at.add({.delay = 10s, .priority = 9});
  const auto dated = at.add({.run_at = at.sim.now() + 20s});
  const auto first = at.add();
  const auto second = at.add();
  const auto urgent = at.add({.priority = 1});
  CHECK(at.queue.get(late).waits_for == "time");
  CHECK(at.run_round() == ids{urgent, first, second});
  at.sim.advance(9999ms);
  CHECK(at.run_round().empty());
  at.sim.advance(1ms);
  CHECK(at.run_round() == ids{late});
  at.sim.advance(10s);
  CHECK(at.run_round() == ids{dated});
  CHECK(at.queue.kinds().at(0).count(job_state::done) == 5);
}

TEST_CASE("a job commits with its transaction, or not at all") {
  const post_office at{{}, {.capture = true}};
  const auto orders = at.db.collection("orders");
  orders.put(order("a", 10));
  at.db.transaction([&] {
    orders.put(order("a", 20));
    CHECK_THROWS(at.db.transaction([&] {
      orders.put(order("a", 99));
      CHECK(at.queue.find(at.add()));
      throw std::runtime_error{"no"};
    }));
    orders.put(order("a", 30));
  });
  for (const auto& change : all_changes(at.db)) CHECK(change.new_image->at("total") != 99);
  CHECK(CODE_OF(at.db.apply({op::enqueue{"mail"}, op::insert{"orders", order("a")}})) == "JD2001");
  const std::vector<op::enqueue> batch{{"mail"}, {.kind = "mail", .after = {77}}};
  CHECK(CODE_OF(at.queue.enqueue_many(batch)) == "MR2021");
  CHECK(CODE_OF(at.queue.enqueue_many_async(batch).get()) == "MR2021");
  CHECK(at.queue.list().empty());
  CHECK(at.queue.kinds().at(0).count(job_state::waiting) == 0);

  const auto answer = at.db.apply(parse_transaction(R"([
    {"op": "delete", "in": "orders", "key": "a"},
    {"op": "enqueue", "kind": "new.kind", "payload": {"n": 1}, "priority": 3,
     "needs": [{"kind": "mail", "runAt": "2030-01-01T01:00:00+01:00"}]}])"_json));
  const auto job = at.queue.get(answer.results.at(1).as_int64());
  CHECK(job.payload == R"({"n": 1})"_json);
  CHECK(job.priority == 3);
  CHECK(to_text(*at.queue.get(job.parents.at(0)).run_at) == "2030-01-01T00:00:00Z");
}

TEST_CASE("a bad job or definition is refused with its code") {
  const post_office at;
  for (const auto* text : {R"({"op": "enqueue"})", R"({"op": "enqueue", "kind": "a b"})",
                           R"({"op": "enqueue", "kind": "a", "delayMs": -1})",
                           R"({"op": "enqueue", "kind": "a", "delayMs": 9223372036854775807})",
                           R"({"op": "enqueue", "kind": "a", "priority": 1e10})",
                           R"({"op": "enqueue", "kind": "a", "runAt": "soon"})",
                           R"({"op": "enqueue", "kind": "a", "replace": true})",
                           R"({"op": "enqueue", "kind": "a", "maxAttempts": 0})",
                           R"({"op": "enqueue", "kind": "a", "needs": [1]})",
                           R"({"op": "enqueue", "kind": "a", "dely": 1})"}) {
    CAPTURE(text);
    CHECK(CODE_OF(at.db.apply(parse_transaction(parse_json(text)))) == "MR2003");
  }
  CHECK(CODE_OF(at.queue.claim({})) == "MR0001");
  CHECK(CODE_OF(at.queue.get(1)) == "MR2021");
  CHECK_THAT(error_of([&] { at.queue.pause("mial"); }).what(), Contains("did you mean \"mail\""));
  CHECK(error_of([] { post_office{{.lease = 1ms}}; }).details().doc_path == "/jobs/mail/leaseMs");
}

TEST_CASE("a lapsed lease is good until the job is claimed, and then changes nothing") {
  const post_office at{{.lease = 10s}};
  const auto id = at.add();
  const auto a = at.claim().at(0);
  at.sim.advance(11s);
  CHECK(at.queue.heartbeat(a.lease, 0.5));
  CHECK(at.queue.get(id).progress == 0.5);
  CHECK(at.claim().empty());

  at.sim.advance(11s);
  const auto b = at.claim().at(0);
  CHECK(b.attempt == 2);
  CHECK(b.idempotency_key == a.idempotency_key);
  for (int round = 0; round < 2; ++round) {
    CHECK(CODE_OF(at.queue.heartbeat(a.lease)) == "MR2020");
    CHECK(CODE_OF(at.queue.fail(a.lease, {"late"})) == "MR2020");
    CHECK(CODE_OF(at.queue.complete(a.lease, "A", {op::put{"orders", order("a")}})) == "MR2020");
    if (round == 0) CHECK(at.queue.complete_async(b.lease, "B").get() == job_state::done);
  }
  CHECK(at.queue.get(id).result == "B");
  CHECK_FALSE(at.db.collection("orders").get("a"));
}

TEST_CASE("backoff doubles up to its cap, however many failures there are") {
  const post_office at{{.max_attempts = 401, .backoff = {1s, 1h, false}}};
  const auto id = at.add();
  for (int failures = 1; failures <= 400; ++failures) {
    at.queue.fail(at.claim_one(), {"failure " + std::to_string(failures)});
    const auto wait = *at.queue.get(id).run_at - at.sim.now();
    REQUIRE(wait == (failures >= 13 ? 3600s : 1s * (1 << (failures - 1))));
    at.sim.jump_clock(wait);
  }
  CHECK(at.queue.fail(at.claim_one(), {"\xff the last"}) == job_state::dead);
  const auto errors = at.queue.get(id).errors;
  CHECK(errors.size() == 20);
  CHECK(errors.front().at("reason") == "failure 382");

  at.queue.retry(id);
  CHECK(at.claim().at(0).attempt == 1);
  CHECK(CODE_OF(at.queue.retry(id)) == "MR2022");
}

TEST_CASE("jitter takes up to half off a wait") {
  const post_office at{{.backoff = {10s, 1h}}};
  std::set<timestamp> times;
  for (int i = 0; i < 50; ++i) at.add();
  for (const auto& job : at.claim()) {
    at.queue.fail(job.lease, {"no"});
    times.insert(*at.queue.get(job.lease.id).run_at);
  }
  CHECK(times.size() > 40);
  CHECK(*times.begin() >= at.sim.now() + 5s);
  CHECK(*times.rbegin() <= at.sim.now() + 10s);
}

TEST_CASE("a unique key skips or replaces") {
  const post_office at;
  const auto first = at.add({.payload = 1, .unique = "k"});
  CHECK(at.add({.payload = 0, .unique = "k"}) == first);
  const auto running = at.claim().at(0);
  CHECK(at.add({.payload = 0, .unique = "k"}) == first);
  for (const int payload : {2, 3, 4}) at.add({.payload = payload, .unique = "k", .replace = true});
  CHECK(at.claim().empty());
  at.queue.fail(running.lease, {"no", false});
  CHECK(CODE_OF(at.queue.retry(first)) == "MR2022");

  const auto next = at.claim();
  REQUIRE(next.size() == 1);
  CHECK(json::array{running.payload, next[0].payload} == json::array{1, 4});
  at.queue.complete(next[0].lease);
  CHECK(at.add({.unique = "k"}) > next[0].lease.id);
}

TEST_CASE("a job waits for its parents, and shares their fate") {
  const post_office at;
  const auto root = at.add();
  const auto left = at.add({.after = {root}});
  const auto right = at.add({.after = {root}});
  const auto join = at.add({.after = {left, right, left}});
  const auto cleanup = at.add({.after = {join}, .even_if_failed = true});
  CHECK(at.queue.get(join).waits_for == "parents");

  SECTION("when they succeed") {
    CHECK(at.run_round() == ids{root});
    at.queue.complete(at.claim_one());
    CHECK(at.run_round() == ids{right});
    CHECK(at.run_round() == ids{join});
    CHECK(at.run_round() == ids{cleanup});
  }
  SECTION("when one dies, and is retried") {
    at.queue.fail(at.claim_one(), {"no", false});
    CHECK(at.queue.list({.state = job_state::dead}).size() == 4);
    CHECK(at.last_error(left) == "it waits for job 1, which is dead");
    CHECK(at.state(at.add({.after = {root}})) == "dead");
    CHECK(at.run_round() == ids{cleanup});
    CHECK_THAT(error_of([&] { at.queue.retry(left); }).what(), Contains("retry that one"));
    at.queue.retry(root);
    while (!at.run_round().empty()) CHECK(at.db.check().problems.empty());
    CHECK(at.queue.list({.state = job_state::done}).size() == 6);
  }
  SECTION("when one is cancelled") {
    at.queue.cancel(left);
    CHECK(at.last_error(join) == "it waits for job 2, which is cancelled");
    CHECK(at.run_round() == ids{root, cleanup});
    CHECK(at.run_round() == ids{right});
    CHECK(at.state(left) == "cancelled");
  }
}

TEST_CASE("a long chain of jobs dies and revives as one") {
  const post_office at;
  std::vector<op::enqueue> chain{{"mail"}};
  for (job_id id = 1; id < 5000; ++id) chain.push_back({.kind = "mail", .after = {id}});
  at.queue.enqueue_many(chain);
  at.queue.cancel(1);
  CHECK(at.queue.kinds().at(0).count(job_state::dead) == 4999);
  at.queue.retry(1);
  CHECK(at.queue.kinds().at(0).count(job_state::waiting) == 5000);
}

TEST_CASE("jobs with one key run in order, through retries and delays") {
  const post_office at{{.backoff = {1s, 1s, false}}};
  const auto a1 = at.add({.key = "a"});
  const auto a2 = at.add({.priority = 5, .key = "a"});
  const auto b1 = at.add({.delay = 5s, .key = "b"});
  const auto b2 = at.add({.key = "b"});
  CHECK(at.queue.get(a2).waits_for == "key");
  at.queue.fail(at.claim_one(), {"no"});
  CHECK(at.run_round().empty());
  at.sim.advance(1s);
  CHECK(at.run_round() == ids{a1});
  CHECK(at.run_round() == ids{a2});
  CHECK(at.run_round().empty());
  at.queue.cancel(b1);
  CHECK(at.run_round() == ids{b2});
}

TEST_CASE("limits hold across stores, and follow the latest definition") {
  const temp_dir folder;
  const options file{.path = folder / "a.db", .durability = durability::normal};
  const post_office at{{.max_running = 5, .max_per_key = 2}, file};
  const auto other = at.sim.open(shop_model(), file);
  for (const auto* key : {"a", "a", "a", "a", "a", "b", "b", "b"}) at.add({.key = key});
  CHECK(at.claim(3).size() == 3);
  CHECK(other.jobs().claim({.kinds = {"mail"}, .max = 9}).size() == 1);
  for (int i = 0; i < 3; ++i) at.add();
  CHECK(at.claim().size() == 1);
  at.open({.max_per_key = 3}, file).close();
  CHECK(at.claim().size() == 4);
  CHECK(at.db.check().problems.empty());
}

TEST_CASE("a rate holds over every span of its period") {
  const post_office at{{.rate = {{3, 1s}}}};
  for (int i = 0; i < 20; ++i) at.add();
  at.claim_one();
  at.sim.advance(900ms);
  CHECK(at.claim().size() == 2);
  at.sim.advance(99ms);
  CHECK(at.claim().empty());
  at.sim.advance(1ms);
  CHECK(at.claim().size() == 1);
  const auto before = at.sim.now();
  CHECK(at.queue.claim({.kinds = {"mail"}, .max = 9, .wait = 1min}).size() == 2);
  CHECK(at.sim.now() - before == 900ms);
}

TEST_CASE("a claim waits for a job, a deadline, a stop or the close") {
  post_office at;
  std::stop_source stop;
  auto waiting = at.queue.claim_async({{"other", "mail"}, 1, 10s, stop.get_token()});
  at.sim.advance(5s);
  CHECK_FALSE(waiting.ready());
  std::size_t expected = 0;
  SECTION("a job") {
    at.add();
    expected = 1;
  }
  SECTION("a deadline") {
    at.sim.advance(5s);
  }
  SECTION("a stop") {
    stop.request_stop();
  }
  SECTION("the close") {
    at.db.close();
  }
  at.sim.advance(1ms);
  REQUIRE(waiting.ready());
  CHECK(waiting.get().size() == expected);
}

TEST_CASE("a paused kind is not claimed, and a cancelled attempt writes nothing") {
  const post_office at;
  const auto id = at.add();
  at.queue.pause("mail");
  CHECK(at.claim().empty());
  CHECK(at.queue.is_drained({"mail"}));
  at.queue.resume("mail");
  const auto lease = at.claim_one();
  CHECK(CODE_OF(at.queue.complete(lease, 1, {op::patch{"orders", "a", json::array{}}})) ==
        "JD2006");
  at.queue.cancel(id);
  CHECK(at.state(id) == "running");
  CHECK_FALSE(at.queue.heartbeat(lease));
  CHECK(at.queue.complete(lease, 1, {op::put{"orders", order("a")}}) == job_state::cancelled);
  CHECK_FALSE(at.db.collection("orders").get("a"));
  CHECK(CODE_OF(at.queue.cancel(id)) == "MR2022");
}

TEST_CASE("setting the clock back lengthens no lease or wait, and moves no date") {
  const post_office at{{.lease = 10s}};
  const auto lapsing = at.add();
  at.claim_one();
  const auto delayed = at.add({.delay = 20s});
  at.add({.run_at = at.sim.now() + 20s});
  at.sim.jump_clock(-5h);
  CHECK(at.run_round().empty());
  at.sim.advance(10s);
  CHECK(at.run_round() == ids{lapsing});
  at.sim.advance(1min);
  CHECK(at.run_round() == ids{delayed});
}

TEST_CASE("finished jobs are pruned, unless they are dead or needed, and no id comes back") {
  const post_office at{{.keep = 10s}};
  const auto dead = at.add();
  at.queue.fail(at.claim_one(), {"no", false});
  const auto parent = at.add();
  const auto child = at.add({.delay = 1h, .after = {parent}});
  const auto last = at.queue.enqueue_many(std::vector<op::enqueue>(1500, {"mail"})).back();
  at.db.transaction([&] {
    for (const auto& job : at.claim(2000)) at.queue.complete(job.lease);
  });
  at.sim.advance(9s);
  CHECK(at.queue.list({.after = last - 2}).size() == 2);
  at.sim.advance(2s);
  ids kept;
  for (const auto& job : at.queue.list()) kept.push_back(job.id);
  CHECK(kept == ids{dead, parent, child});
  CHECK(at.add() == last + 1);
  CHECK(at.db.check().problems.empty());
}

TEST_CASE("a dead job keeps its parents, so that a retry has all of its inputs") {
  const post_office at{{.keep = 10s}};
  const auto done = at.add();
  const auto cancelled = at.add({.delay = 1h});
  const auto child = at.add({.after = {done, cancelled}});
  CHECK(at.run_round() == ids{done});
  at.queue.cancel(cancelled);
  at.sim.advance(20s);
  CHECK(CODE_OF(at.queue.retry(child)) == "MR2022");
  CHECK(at.queue.get(child).parents.size() == 2);
}

TEST_CASE("a job that is replaced with another payload gets another idempotency key") {
  const post_office at;
  const auto key_after = [&](int payload) {
    at.add({.payload = payload, .unique = "u", .replace = true});
    const auto claimed = at.claim(1).at(0);
    at.queue.fail(claimed.lease, {"again"});
    return claimed.idempotency_key;
  };
  const auto first = key_after(1);
  CHECK(key_after(1) == first);
  CHECK(key_after(2) != first);
}

TEST_CASE("a result that cannot be stored does not make its job run again") {
  const post_office at;
  const auto id = at.add();
  const auto worker =
      at.queue.work("mail", [](job&) { return std::string(max_document_bytes, 'x'); });
  at.queue.drain({"mail"});
  CHECK(at.state(id) == "dead");
  CHECK(at.queue.get(id).attempts == 1);
}

TEST_CASE("a job comes back with the last of its dead parents, in whatever order") {
  const post_office at;
  const auto parents = at.queue.enqueue_many(std::vector<op::enqueue>(5, {"mail"}));
  const auto child = at.add({.after = parents});
  for (const auto& job : at.claim()) at.queue.fail(job.lease, {"no", false});
  for (const auto parent : GENERATE(ids{1, 2, 3, 4, 5}, ids{5, 4, 3, 2, 1}, ids{3, 2, 4, 5, 1})) {
    CHECK(at.state(child) == "dead");
    at.queue.retry(parent);
  }
  CHECK(at.queue.get(child).waits_for == "parents");
}

TEST_CASE("waiting claims take turns, and leave no job behind") {
  const post_office at{{.max_running = GENERATE(std::optional<std::int64_t>{}, 100)}};
  std::vector<future<std::vector<claimed_job>>> waiting;
  waiting.reserve(9);
  for (int i = 0; i < 9; ++i) waiting.push_back(at.queue.claim_async({{"mail", "other"}, 1, 1h}));
  const auto answered = [&](std::chrono::milliseconds after) {
    at.sim.advance(after);
    return std::ranges::count_if(waiting, [](const auto& one) { return one.ready(); });
  };
  CHECK(answered(1ms) == 0);
  at.add();
  CHECK(answered(1ms) == 1);
  CHECK(waiting.front().ready());
  at.queue.enqueue_many(std::vector<op::enqueue>{{"mail"}, {"mail"}, {"other"}, {"other"}});
  CHECK(answered(1ms) == 5);
  at.queue.enqueue_many(std::vector<op::enqueue>(3, {.kind = "mail", .delay = 5s}));
  CHECK(answered(5001ms) == 8);
}
