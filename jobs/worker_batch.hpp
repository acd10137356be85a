#pragma once

#include <stop_token>

#include "jobs/leases.hpp"
#include "jobs/prepared_write.hpp"

namespace millrace::jobs {

using steady_time = std::chrono::steady_clock::time_point;

/// Returns a job to the queue at once, at no cost in attempts.
inline const outcome handed_back{outcome::snoozed};

/// One run of a job, from its claim until its outcome is stored. Only an `attempt_queue` moves it
/// from one stage to the next.
struct attempt {
  enum class stage { waiting, running, ended, stored };

  explicit attempt(grant claimed) : granted{std::move(claimed)} {}

  job_lease lease() const { return granted.job.lease; }

  grant granted;
  std::stop_source cancel;
  stage at = stage::waiting;
  std::optional<steady_time> deadline;
  std::optional<std::string> progress;  ///< Reported, and not yet stored.
  /// Set once it is cancelled. It replaces the handler's outcome, and the lease is not renewed.
  std::optional<outcome> imposed;

  // These are fixed once it has ended.
  outcome end;
  std::vector<prepared_write> writes;
};

using attempt_ptr = std::shared_ptr<attempt>;
using attempt_list = std::vector<attempt_ptr>;

/// What one of a worker's writes stores, and what it learns.
struct worker_batch {
  struct heartbeat {
    attempt_ptr of;
    std::optional<std::string> progress;
  };

  attempt_list ended;
  std::vector<heartbeat> heartbeats;
  std::size_t max_claims = 0;

  attempt_list revoked;  ///< Their jobs are cancelled, or their leases lost.
  std::vector<grant> granted;
  std::optional<timestamp> next_chance;  ///< When to claim again, if it got too few jobs.
  milliseconds lease_time{0};
};

/// Stores the outcomes, renews the leases and claims more jobs. It skips the attempts that have
/// staged writes, since the caller ends each of those in a savepoint of its own.
void apply_batch(job_table& queue, kind_row& kind, worker_batch& batch, quarantine& suspects);

}  // namespace millrace::jobs
