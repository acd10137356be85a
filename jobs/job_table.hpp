#pragma once

#include <list>
#include <random>

#include "jobs/kinds.hpp"

namespace millrace::jobs {

namespace flag {
inline constexpr std::int64_t has_children = 1;
inline constexpr std::int64_t cancelling = 2;  ///< It was cancelled while it ran.
inline constexpr std::int64_t suspect = 4;     ///< Its last worker died, and the job may be why.
}  // namespace flag

/// The columns of a job that decide which phase it enters next.
struct job_row {
  job_id id = 0;
  kind_row* kind = nullptr;
  phase at = phase::ready;
  std::int64_t flags = 0;
  std::int64_t priority = 0;
  std::int64_t attempts = 0;
  std::optional<std::int64_t> own_max_attempts;
  std::int64_t lease = 0;
  std::optional<timestamp> run_at;
  std::optional<timestamp> since;  ///< When its wait or lease began, unless it waits for a date.
  std::optional<std::string> key;

  bool has(std::int64_t one) const { return (flags & one) != 0; }
  std::int64_t max_attempts() const { return own_max_attempts.value_or(kind->rules.max_attempts); }
};

/// Changes the queue at one instant, under the write lock. It moves jobs between phases, and keeps
/// keys, dependencies and counts in step. It caches each kind's row until `close`, so only one may
/// be open at a time. If a call throws, the caller must roll back.
class job_table {
public:
  job_table(sqlite::connection& db, timestamp now, std::mt19937_64& random)
      : db_{db}, now_{now}, random_{random} {}

  sqlite::connection& db() const { return db_; }
  timestamp now() const { return now_; }
  std::uint64_t random() const { return random_(); }

  /// Creates the kind, with the default rules, if it does not exist.
  kind_row& kind(std::string_view name);
  kind_row* find_kind(std::string_view name);

  std::optional<job_row> find(job_id id);
  /// Throws MR2021 if there is no such job.
  job_row get(job_id id);
  /// As `get`, for a job that an index lists in that phase.
  job_row get(job_id id, phase listed_in);
  /// The lowest-ranked jobs of a phase whose ranks are times, up to the time `last`.
  std::vector<job_id> first_of(const kind_row& kind, phase which, timestamp last,
                               std::size_t limit) const;
  job_id next_id();

  /// The phase for a job that waits for no parent. It is `if_early` if the job is not due yet.
  phase phase_for(const job_row& job, phase if_early = phase::delayed) const;
  std::int64_t rank_in(phase which, const job_row& job) const;
  /// Updates the kind's counts for jobs that the caller has added (no `from`), moved or deleted (no
  /// `to`). Every change of phase passes through here, so this asserts that it is legal.
  static void count_move(kind_row& kind, std::optional<phase> from, std::optional<phase> to,
                         std::int64_t count = 1);

  /// Stores the job in a phase, without regard to its key or its children.
  void move(job_row& job, phase to, std::optional<std::int64_t> rank = std::nullopt);
  /// Moves a job that waits for no parent to its `phase_for`, and lets the next with its key run.
  void release(job_row& job, phase if_early = phase::delayed);
  /// Ends a job, and releases or fails the jobs that wait for it.
  void finish(job_row& job, phase outcome);
  /// Makes ready the parked jobs with this key that may run now.
  void unpark(kind_row& kind, const std::optional<std::string>& key);

  bool has_pending_parent(job_id id) const;
  void add_error(const job_row& job, std::string_view reason) const;
  /// Records that `job` cannot run because of `parent`.
  void add_parent_error(const job_row& job, const job_row& parent) const;

  /// Stores the cached kinds, and returns them.
  const std::list<kind_row>& close();

private:
  kind_row& cache_kind(kind_row kind);
  void update_children(const job_row& parent, std::vector<job_row>& failed);
  std::optional<job_id> first_with_key(const kind_row& kind, const std::string& key,
                                       phase which) const;

  sqlite::connection& db_;
  timestamp now_;
  std::mt19937_64& random_;
  std::list<kind_row> kinds_;
  job_id last_id_ = 0;
};

error no_such_job(job_id id);

}  // namespace millrace::jobs
