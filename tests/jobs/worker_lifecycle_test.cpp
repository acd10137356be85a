#include "jobs/worker_lifecycle.hpp"

#include "tests/jobs/worker_rig.hpp"

using namespace millrace;
using namespace millrace::jobs;

namespace {

// A worker with one running job, and five seconds of grace.
struct busy_worker : worker_rig {
  worker_lifecycle lifecycle{5s};
  attempt_ptr running = start_job();

  attempt_list advance(milliseconds span = 0ms) {
    now += span;
    return lifecycle.advance(attempts, steady());
  }

  void stop() {
    attempts.close();
    lifecycle.begin_grace(steady());
    lifecycle.stop();
    advance();
  }

  void fail_write(write_failure cause) {
    auto batch = begin_write();
    attempts.write_failed(batch);
    lifecycle.write_failed(attempts, cause, steady());
    advance();
  }
};

}  // namespace

TEST_CASE_METHOD(busy_worker, "worker_lifecycle: a stop waits for the jobs and their write") {
  stop();
  CHECK(lifecycle.next_deadline() == steady() + 5s);
  attempts.finish(running, {}, {});
  CHECK(advance(1s).empty());
  CHECK_FALSE(lifecycle.has_stopped());
  write();
  advance();
  CHECK(lifecycle.has_stopped());
  CHECK(phase_of(running) == phase::done);
}

TEST_CASE_METHOD(busy_worker, "worker_lifecycle: a late handler is cancelled, and then abandoned") {
  stop();
  CHECK(advance(4999ms).empty());
  CHECK(advance(1ms) == attempt_list{running});
  CHECK_FALSE(attempts.has_unstored_outcomes());
  advance(2s);
  write();
  advance();
  CHECK(lifecycle.has_stopped());
  CHECK(attempts.running() == 1);
  CHECK(phase_of(running) == phase::ready);
}

TEST_CASE_METHOD(busy_worker, "worker_lifecycle: only a stalled write is retried at once") {
  attempts.finish(running, {}, {});
  fail_write(write_failure::stalled);
  fail_write(write_failure::other);
  CHECK_FALSE(attempts.start_write());
  CHECK(lifecycle.next_deadline() == steady() + 100ms);
  advance(100ms);
  write();
  CHECK(phase_of(running) == phase::done);
}

TEST_CASE_METHOD(busy_worker, "worker_lifecycle: a stop outwaits a stall, but no other failure") {
  attempts.finish(running, {}, {});
  stop();
  fail_write(write_failure::stalled);
  CHECK_FALSE(lifecycle.has_stopped());
  SECTION("the stall lasts over a minute") {
    advance(65s);
    fail_write(write_failure::stalled);
  }
  SECTION("another failure") {
    fail_write(write_failure::other);
  }
  CHECK(lifecycle.has_stopped());
  CHECK(phase_of(running) == phase::running);
}
