#include "tests/jobs/worker_rig.hpp"

using namespace millrace;
using namespace millrace::jobs;

TEST_CASE_METHOD(worker_rig, "attempt_queue: it runs its concurrency, and holds its prefetch") {
  for (int i = 0; i < 9; ++i) add();
  CHECK(write().granted.size() == 3);
  const auto first = attempts.start_next(steady());
  const auto second = attempts.start_next(steady());
  CHECK_FALSE(attempts.can_start());
  attempts.wake();
  CHECK_FALSE(attempts.start_write());

  attempts.finish(first, {}, {});
  attempts.finish(second, {outcome::given_up, "no address"}, {});
  CHECK(attempts.can_start());
  CHECK(write().granted.size() == 2);
  CHECK(phase_of(first) == phase::done);
  CHECK(phase_of(second) == phase::dead);
}

TEST_CASE_METHOD(worker_rig, "attempt_queue: one write is in flight, and no wake is lost") {
  auto batch = begin_write();
  attempts.wake();
  CHECK_FALSE(attempts.start_write());
  attempts.committed(batch, steady());
  CHECK(write().granted.empty());
  CHECK_FALSE(attempts.start_write());
}

TEST_CASE_METHOD(worker_rig, "attempt_queue: a failed write's outcomes go into the next") {
  const auto one = start_job();
  attempts.finish(one, {}, {});
  auto batch = begin_write();
  attempts.write_failed(batch);
  CHECK(attempts.has_unstored_outcomes());
  CHECK_FALSE(attempts.start_write());
  attempts.resume_writes();
  write();
  CHECK(phase_of(one) == phase::done);
  CHECK(attempts.is_flushed());
}

TEST_CASE_METHOD(worker_rig, "attempt_queue: a lease is renewed after a third of its time") {
  start_job();
  CHECK(attempts.next_deadline() == steady() + 10s);
  now += 10s;
  CHECK(attempts.expire(steady()).empty());
  CHECK(write().heartbeats.size() == 1);
  CHECK(next_claim() == now + 30s);
}

TEST_CASE_METHOD(worker_rig,
                 "attempt_queue: an attempt that times out fails, whatever it returns") {
  const auto one = start_job();
  now += 1min;
  CHECK(attempts.expire(steady()) == attempt_list{one});
  attempts.finish(one, {}, {});
  write();
  CHECK(phase_of(one) == phase::retrying);
}

TEST_CASE_METHOD(worker_rig, "attempt_queue: a renewal finds the job that was cancelled") {
  const auto kept = start_job();
  const auto cancelled = start_job();
  command(cancel, cancelled->lease().id);
  attempts.notice_cancels(1);
  CHECK(write().revoked == attempt_list{cancelled});
  attempts.finish(cancelled, {}, {});
  write();
  CHECK(phase_of(cancelled) == phase::cancelled);
  CHECK(phase_of(kept) == phase::running);
}

TEST_CASE_METHOD(worker_rig, "attempt_queue: closing hands back unstarted jobs at no cost") {
  const auto id = add();
  write();
  attempts.close();
  CHECK_FALSE(attempts.can_start());
  CHECK(write().granted.empty());
  CHECK(row(id).at == phase::ready);
  CHECK(row(id).attempts == 0);
}
