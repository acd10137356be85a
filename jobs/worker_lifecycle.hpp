#pragma once

#include "jobs/attempt_queue.hpp"

namespace millrace::jobs {

/// Why a worker's write failed.
enum class write_failure {
  stalled,   ///< It waited too long for the write lock.
  migrated,  ///< The file has been migrated. The next write allows for that.
  other,
};

/// Decides when a worker retries a failed write, and takes it through a stop: the grace period, the
/// cancelling of the handlers that are left, and the last write.
class worker_lifecycle {
public:
  explicit worker_lifecycle(milliseconds grace) : grace_{grace} {}

  /// The worker has closed its queue. Its jobs run on, even past the grace period, until `stop`.
  void begin_grace(steady_time now);
  /// Follows `begin_grace`.
  void stop();
  void write_failed(attempt_queue& attempts, write_failure cause, steady_time now);

  /// Takes every step that is due, and returns the attempts to cancel.
  attempt_list advance(attempt_queue& attempts, steady_time now);
  /// When to call `advance` next, if the queue does not change before then.
  std::optional<steady_time> next_deadline() const;

  bool has_stopped() const { return step_ == step::stopped; }

private:
  enum class step { working, awaiting_jobs, awaiting_cancels, flushing, stopped };

  milliseconds grace_;
  step step_ = step::working;
  std::optional<steady_time> grace_ends_;
  steady_time wait_ends_;  // Of the step that awaits handlers.
  std::optional<steady_time> retry_at_;
};

}  // namespace millrace::jobs
