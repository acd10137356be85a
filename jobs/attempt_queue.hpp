#pragma once

#include <deque>

#include "jobs/worker_batch.hpp"

namespace millrace::jobs {

/// The jobs that one worker holds: claimed, running, or ended and not yet stored. It decides when
/// the worker writes. At most one write is in flight, and that carries every outcome so far.
class attempt_queue {
public:
  attempt_queue(std::size_t concurrency, std::size_t prefetch)
      : concurrency_{concurrency}, capacity_{concurrency + prefetch} {}

  // Running jobs.

  bool can_start() const { return !waiting_.empty() && running_ < concurrency_; }
  /// Requires `can_start`.
  attempt_ptr start_next(steady_time now);
  void report_progress(attempt& one, std::string text, steady_time now);
  /// The attempt's handler has returned.
  void finish(const attempt_ptr& one, outcome how, std::vector<prepared_write> writes);
  /// How many handlers have yet to return.
  std::size_t running() const { return running_; }

  // Writing.

  /// There may be a job to claim.
  void wake() { may_find_job_ = true; }
  /// Takes the kind's count of cancels. After a change, a renewal finds which jobs they hit.
  void notice_cancels(std::int64_t count);

  /// Returns true if the caller must now queue a write.
  bool start_write();
  /// Fills the write once it has the write lock, so that it carries as much as it can.
  worker_batch take_batch(timestamp now);
  /// The caller then cancels the attempts in `batch.revoked`.
  void committed(worker_batch& batch, steady_time now);
  /// Takes back what the write carried, and starts no other until `resume_writes`.
  void write_failed(worker_batch& batch);
  void resume_writes();

  bool has_unstored_outcomes() const { return !ended_.empty(); }
  bool is_flushed() const { return write_ == write_state::idle && ended_.empty(); }

  // Time.

  /// When to call `expire` next. It may be earlier than is needed.
  std::optional<steady_time> next_deadline() const { return next_deadline_; }
  /// Notes a renewal that is due, and returns the attempts that have timed out, to be cancelled.
  attempt_list expire(steady_time now);

  // Stopping.

  /// Claims no more, and hands back the jobs that have not started.
  void close();
  bool is_closed() const { return is_closed_; }
  /// Returns the running attempts, to be cancelled. Each is handed back when its handler returns.
  attempt_list interrupt_running();
  /// Ends the running attempts without waiting for their handlers.
  void abandon_running();
  /// Forgets the outcomes that could not be stored. Their leases will lapse.
  void discard();

private:
  enum class write_state { idle, in_flight, suspended };

  void end(const attempt_ptr& one, outcome how);
  void revoke(const attempt_ptr& one);
  void admit(grant claimed);
  void renew_by(steady_time due);
  void add_deadline(steady_time due);

  std::size_t concurrency_;
  std::size_t capacity_;
  attempt_list held_;  // All of them, in the order of their claims.
  std::deque<attempt_ptr> waiting_;
  attempt_list ended_;  // Those that no write has taken.
  std::size_t running_ = 0;

  write_state write_ = write_state::idle;
  bool may_find_job_ = true;
  bool must_renew_ = false;
  bool is_closed_ = false;
  std::int64_t cancels_ = 0;
  milliseconds lease_time_{0};
  timestamp renewed_at_;
  std::optional<steady_time> renewal_due_;
  std::optional<steady_time> next_deadline_;
};

}  // namespace millrace::jobs
