#pragma once

#include "cdc/delivery/stall.hpp"
#include "jobs/job_table.hpp"

// Claiming jobs, renewing their leases and ending their attempts.
namespace millrace::jobs {

/// A claimed job. Its payload is still text, so that it is parsed outside the write lock.
struct grant {
  claimed_job job;
  std::uint64_t salt = 0;
  std::string payload;
  std::shared_ptr<void> quarantined;  ///< The token from `quarantine::admit`, for a suspect.

  /// Fills in `job`'s payload and idempotency key.
  void unpack();
};

/// Keeps a job that crashes its process from using up other jobs' attempts. A job whose worker has
/// died is a suspect, and a suspect's last attempt never runs beside another suspect.
class quarantine {
public:
  /// Returns a token to hold while a suspect runs, or null if the suspect has to wait.
  std::shared_ptr<void> admit(bool last_attempt);

private:
  std::weak_ptr<void> suspects_;
  std::weak_ptr<void> last_attempt_;
};

/// Claims up to `max` jobs: first those whose lease has lapsed, and then by priority and id.
std::vector<grant> claim(job_table& queue, kind_row& kind, std::size_t max, quarantine* guard);

/// The earliest time at which a claim could find a job, if the queue does not change before then.
std::optional<timestamp> next_chance(sqlite::connection& db, const kind_row& kind, timestamp now);

enum class renewal { renewed, cancelling, lost };

renewal renew(job_table& queue, job_lease lease, const std::optional<std::string>& progress);

/// Gives every running job back the time that the stall took from its lease.
void extend_leases(sqlite::connection& db, const stall& waited);

/// How an attempt ended.
struct outcome {
  enum verdict { done, failed, given_up, snoozed };

  verdict how = done;
  std::optional<std::string> text;  ///< The result as JSON, or the reason.
  milliseconds delay{0};

  static outcome of_result(const json::value& result);
  /// Throws MR2003 for a delay that is out of range.
  static outcome of_snooze(milliseconds delay);
};

/// Returns the job's new state, or nothing if the lease has ended.
std::optional<job_state> settle(job_table& queue, job_lease lease, const outcome& end);

/// As `settle` for each of these jobs of `kind`, which are done with the same `result`.
void complete(job_table& queue, kind_row& kind, std::vector<job_lease> leases,
              const std::optional<std::string>& result);

/// The wait after a job's `failures`th failure. `random` is any number.
milliseconds backoff_after(const job_backoff& rule, std::int64_t failures, std::uint64_t random);

error lease_lost(job_lease lease);

}  // namespace millrace::jobs
