#include "tests/jobs/queue_file.hpp"

using namespace millrace;
using namespace millrace::jobs;
using namespace millrace::test;

TEST_CASE_METHOD(queue_file, "job_table: a claim takes due jobs by priority, and then by id") {
  const auto first = add();
  const auto delayed = add({.delay = 5s, .priority = 9});
  const auto urgent = add({.priority = 1});
  const auto last = add();
  CHECK(take_ids() == ids{urgent, first, last});
  CHECK(next_claim() == now + 5s);
  now += 5s;
  CHECK(take_ids() == ids{delayed});
}

TEST_CASE("job_table: a failing job backs off, and dies on its last attempt") {
  queue_file file{{.max_attempts = 3, .backoff = {1s, 1h, false}}};
  const auto id = file.add();
  for (const auto wait : {1s, 2s}) {
    CHECK(file.end(file.take().at(0), {outcome::failed}) == job_state::waiting);
    file.now += wait - 1ms;
    CHECK(file.take().empty());
    file.now += 1ms;
  }
  CHECK(file.end(file.take().at(0), outcome::of_snooze(0s)) == job_state::waiting);
  CHECK(file.end(file.take().at(0), {outcome::failed}) == job_state::dead);
  CHECK(file.row(id).attempts == 3);
}

TEST_CASE_METHOD(queue_file, "job_table: a lapsed lease holds until its job is claimed again") {
  add();
  const auto old = take().at(0);
  now += 1min;
  CHECK(heartbeat(old) == renewal::renewed);
  CHECK(take().empty());
  now += 30s;
  const auto fresh = take().at(0);
  CHECK(heartbeat(old) == renewal::lost);
  CHECK(end(old) == std::nullopt);
  CHECK(end(fresh) == job_state::done);
  CHECK(end(fresh) == std::nullopt);
}

TEST_CASE_METHOD(queue_file, "job_table: a lease outlasts a stall, and a clock set back") {
  add();
  take();
  SECTION("a stall counts once, however many processes report it") {
    const stall waited{now + 10s, now + 25s};
    now = waited.to;
    extend_leases(db, waited);
    extend_leases(db, waited);
    CHECK(next_claim() == now + 20s);
  }
  SECTION("after the clock is set back, the lease starts over") {
    now -= 24h;
    CHECK(take().empty());
    CHECK(next_claim() == now + 30s);
  }
}

TEST_CASE_METHOD(queue_file, "job_table: jobs with one key run in order, even across a retry") {
  const auto first = add({.key = "a"});
  const auto second = add({.key = "a"});
  end(take().at(0), {outcome::failed});
  CHECK(take().empty());
  now += 1s;
  const auto again = take();
  REQUIRE(again.size() == 1);
  CHECK(again[0].id == first);
  end(again[0]);
  CHECK(take_ids() == ids{second});
}

TEST_CASE_METHOD(queue_file, "job_table: a unique job is replaced, or followed if it runs") {
  const auto id = add({.payload = 1, .unique = "u"});
  CHECK(add({.payload = 2, .unique = "u"}) == id);
  CHECK(find_job(db, id)->payload == 1);
  CHECK(add({.payload = 3, .unique = "u", .replace = true}) == id);
  CHECK(find_job(db, id)->payload == 3);

  const auto lease = take().at(0);
  const auto next = add({.unique = "u", .replace = true});
  CHECK(take().empty());
  end(lease, {outcome::given_up});
  CHECK(take_ids() == ids{next});
}

TEST_CASE_METHOD(queue_file, "job_table: a parent's death kills its descendants until a retry") {
  const auto parent = add();
  const auto child = add({.after = {parent}});
  const auto grandchild = add({.after = {child}});
  const auto tolerant = add({.after = {parent}, .even_if_failed = true});
  end(take().at(0), {outcome::given_up});
  CHECK(row(grandchild).at == phase::dead);
  CHECK(take_ids() == ids{tolerant});
  CHECK(CODE_OF(command(retry, child)) == "MR2022");

  command(retry, parent);
  CHECK(row(grandchild).at == phase::blocked);
  end(take().at(0));
  CHECK(take_ids() == ids{child});
}

TEST_CASE_METHOD(queue_file, "job_table: completing many treats each as settling it would") {
  const auto plain = add();
  const auto cancelled = add();
  const auto parent = add();
  const auto child = add({.after = {parent}});
  const auto leases = take();
  command(cancel, cancelled);
  CHECK(heartbeat(leases.at(1)) == renewal::cancelling);

  job_table table{db, now, random};
  complete(table, table.kind("mail"), leases, "7");
  table.close();
  CHECK(find_job(db, plain)->result == 7);
  CHECK(find_job(db, parent)->result == 7);
  CHECK(row(cancelled).at == phase::cancelled);
  CHECK(take_ids() == ids{child});
}

TEST_CASE("job_table: a claim stays within the limits on running jobs and on their rate") {
  queue_file file{{.max_running = 2, .rate = job_rate{3, 10s}}};
  for (int i = 0; i < 5; ++i) file.add();
  const auto leases = file.take();
  CHECK(leases.size() == 2);
  for (const auto lease : leases) file.end(lease);
  CHECK(file.take().size() == 1);
  CHECK(file.next_claim() == file.now + 10s);
  file.now += 10s;
  CHECK(file.take().size() == 1);
}

TEST_CASE_METHOD(queue_file, "job_table: damaged rows are an error, and break no invariant") {
  const auto id = add({.unique = "u"});
  const auto lease = take().at(0);
  SECTION("an unknown phase") {
    db.run("UPDATE _millrace_jobs SET phase = 99");
    CHECK(CODE_OF(command(cancel, id)) == "JD2005");
  }
  SECTION("a running job with no attempt") {
    db.run("UPDATE _millrace_jobs SET attempts = 0");
    CHECK(CODE_OF(end(lease, outcome::of_snooze(1s))) == "JD2005");
  }
  SECTION("a count that is too low") {
    db.run("UPDATE _millrace_job_kinds SET running = 0");
    CHECK(CODE_OF(end(lease)) == "JD2005");
  }
  SECTION("a finished job that holds its unique key") {
    db.run("UPDATE _millrace_jobs SET phase = ?", number(phase::done));
    CHECK(CODE_OF(add({.unique = "u", .replace = true})) == "JD2005");
  }
}

TEST_CASE("quarantine: a suspect's last attempt runs beside no other suspect") {
  quarantine guard;
  auto first = guard.admit(false);
  CHECK(guard.admit(false) != nullptr);
  CHECK(guard.admit(true) == nullptr);
  first.reset();
  auto last = guard.admit(true);
  REQUIRE(last != nullptr);
  CHECK(guard.admit(false) == nullptr);
  last.reset();
  CHECK(guard.admit(false) != nullptr);
}
