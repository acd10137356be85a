#pragma once

#include <list>
#include <random>

#include "jobs/kinds.hpp"

namespace millrace::jobs {

namespace flag {
inline constexpr std::int64_t has_children = 1;
inline constexpr std::int64_t cancelling = 2;  ///< It was cancelled while it ran.
inline constexpr std::int64_t suspect = 4;     ///< Its last worker died, perhaps of it.
}  // namespace flag

/// What decides where a job goes next.
struct entry {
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

/// A series of changes to the queue at one instant, under the write lock. It moves jobs between
/// phases, and keeps keys, dependencies and counts in step. It holds each kind's row until `close`,
/// so only one may be open, and after a throw its writes must be rolled back.
class job_table {
public:
  job_table(sqlite::connection& db, timestamp now, std::mt19937_64& random)
      : db_{db}, now_{now}, random_{random} {}

  sqlite::connection& db() const { return db_; }
  timestamp now() const { return now_; }
  std::uint64_t random() const { return random_(); }

  /// Creates a kind that is new, with the default rules.
  kind_row& kind(std::string_view name);
  kind_row* find_kind(std::string_view name);

  std::optional<entry> find(job_id id);
  /// Throws MR2021.
  entry at(job_id id);
  /// The first jobs of a phase, with a rank up to `last`.
  std::vector<job_id> first_of(const kind_row& kind, phase which, timestamp last,
                               std::size_t limit) const;
  job_id next_id();

  /// Where a job that waits for no parent belongs, and its rank there.
  phase place_for(const entry& job, phase if_early = phase::delayed) const;
  std::int64_t rank_in(phase which, const entry& job) const;
  /// Counts jobs that the caller has added (no `from`), moved or deleted (no `to`).
  static void tally(kind_row& kind, std::optional<phase> from, std::optional<phase> to,
                    std::int64_t count = 1);

  /// Stores the entry in a phase, and does nothing else.
  void move(entry& job, phase to, std::optional<std::int64_t> rank = std::nullopt);
  /// Sends a job that waits for no parent on its way.
  void release(entry& job, phase if_early = phase::delayed);
  /// Ends a job, and releases or fails the jobs that wait for it.
  void finish(entry& job, phase outcome);
  /// Makes ready those jobs with this key whose turn it is.
  void admit(kind_row& kind, const std::optional<std::string>& key);

  bool has_pending_parent(job_id id) const;
  void add_error(const entry& job, std::string_view reason) const;
  /// Records that `job` cannot run because of `parent`.
  void blame(const entry& job, const entry& parent) const;

  /// Stores the kinds, and returns them.
  const std::list<kind_row>& close();

private:
  kind_row& adopt(kind_row kind);
  void tell_children(const entry& parent, std::vector<entry>& fallen);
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
