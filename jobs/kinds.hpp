#pragma once

#include "engine/storage/sqlite/connection.hpp"
#include "millrace/jobs.hpp"

// The queue's tables, and each kind's row. Callers hold a transaction or a snapshot.
namespace millrace::jobs {

using std::chrono::milliseconds;

/// Where a job is in its life. One index orders a kind's jobs by phase and then by rank, so that
/// whatever the queue looks for is at the start of a range. The file stores these numbers.
enum class phase {
  ready,     ///< Ranked by priority.
  running,   ///< Ranked by the end of its lease.
  parked,    ///< Waiting for other jobs with its key.
  retrying,  ///< Ranked by when it is due.
  delayed,   ///< Ranked by when it is due.
  blocked,   ///< Waiting for its parents.
  done,      ///< This and the next two are ranked by when they finished.
  dead,
  cancelled,
};

inline constexpr std::size_t phase_count = 9;

constexpr int number(phase which) {
  return static_cast<int>(which);
}

constexpr std::int64_t number(timestamp time) {
  return time.time_since_epoch().count();
}

constexpr std::optional<std::int64_t> number(std::optional<timestamp> time) {
  return time ? std::optional{number(*time)} : std::nullopt;
}

constexpr bool is_finished(phase which) {
  return which >= phase::done;
}

job_state state_of(phase which);

/// The column as a `T`, which is a number, a span, a time or text, or nothing if it is null.
template <class T>
std::optional<T> column(const sqlite::statement& row, int index) {
  if (row.is_null(index)) return std::nullopt;
  if constexpr (std::is_same_v<T, std::string>)
    return T{row.bytes(index)};
  else if constexpr (std::is_same_v<T, timestamp>)
    return T{milliseconds{row.integer(index)}};
  else
    return T{row.integer(index)};
}

struct kind_row {
  std::int64_t id = 0;
  std::string name;
  job_rules rules;
  std::optional<std::string> schedule;
  std::optional<timestamp> next_tick;
  bool paused = false;
  timestamp clock;             ///< When it was last written, to notice a clock that is set back.
  std::int64_t cancels = 0;    ///< Rises when a running job is cancelled.
  std::int64_t rate_used = 0;  ///< The sum of its rows in _millrace_job_starts.
  std::array<std::int64_t, phase_count> counts{};

  // Not stored.
  bool changed = false;
  bool has_new_ready = false;  ///< A job became ready, or a limit made room.
  bool has_news = false;       ///< Something else changed that may give workers a job.

  std::int64_t count(phase which) const { return counts.at(number(which)); }
  /// Whether the clock reads well before the last write.
  bool is_ahead_of(timestamp now) const { return clock > now + std::chrono::seconds{1}; }
};

/// Throws JD2005 with `fault` unless the condition holds. This takes the place of an invariant for
/// whatever is read from the file, which may be damaged.
void require_intact(bool holds, std::string_view fault);

/// Whether a writable store of this release has opened the file.
bool installed(sqlite::connection& db);
void install(sqlite::connection& db);

std::optional<kind_row> find_kind(sqlite::connection& db, std::string_view name);
kind_row kind_by_id(sqlite::connection& db, std::int64_t id);
/// In order of name.
std::vector<kind_row> all_kinds(sqlite::connection& db);

/// Stores the rules and the schedule, and gives a new kind its id.
void save_definition(sqlite::connection& db, kind_row& kind);
/// Stores all that `save_definition` does not.
void save_state(sqlite::connection& db, const kind_row& kind);

/// The earliest time in a phase whose ranks are times.
std::optional<timestamp> first_time(sqlite::connection& db, const kind_row& kind, phase which);

std::optional<timestamp> earlier(std::optional<timestamp> a, std::optional<timestamp> b);

/// Whether `name` can name a kind.
bool is_kind_name(std::string_view name);
inline constexpr std::string_view kind_name_rule =
    "a kind of job is named by 1 to 128 letters, digits, underscores, hyphens and points";

/// Whether `span` is from `least` to 100 years.
bool is_span(milliseconds span, milliseconds least = milliseconds{0});

}  // namespace millrace::jobs
