#pragma once

#include "jobs/attempt_queue.hpp"
#include "tests/jobs/queue_file.hpp"

namespace millrace::jobs {

/// A worker's state and its queue's tables, with no threads. The test makes each write.
struct worker_rig : queue_file {
  worker_rig() : queue_file{{.lease = 30s, .timeout = 1min}} {}

  steady_time steady() const { return steady_time{now.time_since_epoch()}; }

  /// Takes the write that the worker must now want.
  worker_batch begin_write() {
    REQUIRE(attempts.start_write());
    return attempts.take_batch(now);
  }

  worker_batch write() {
    auto batch = begin_write();
    edit([&](job_table& table) {
      apply_batch(table, table.kind("mail"), batch, suspects);
      return true;
    });
    attempts.committed(batch, steady());
    return batch;
  }

  /// Enqueues a job, claims it and starts it.
  attempt_ptr start_job() {
    add();
    attempts.wake();
    write();
    return attempts.start_next(steady());
  }

  phase phase_of(const attempt_ptr& one) { return row(one->lease().id).at; }

  attempt_queue attempts{2, 1};
  quarantine suspects;
};

}  // namespace millrace::jobs
