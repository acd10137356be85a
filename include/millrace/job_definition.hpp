#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "millrace/json.hpp"

namespace millrace {

/// The wait before a retry doubles from `base`, up to `cap`.
struct job_backoff {
  std::chrono::milliseconds base{1000};
  std::chrono::milliseconds cap = std::chrono::hours{1};
  bool jitter = true;  ///< Takes a random part, up to half, off each wait.

  bool operator==(const job_backoff&) const = default;
};

/// At most `count` attempts are claimed in any span of `period`.
struct job_rate {
  std::int64_t count = 1;
  std::chrono::milliseconds period{1000};

  bool operator==(const job_rate&) const = default;
};

/// How one kind of job is run. The file holds it, so it binds every process.
struct job_rules {
  std::int64_t max_attempts = 5;
  /// How long after its worker dies a job is claimed again.
  std::chrono::milliseconds lease{30'000};
  /// How long one attempt may run. By default, for ever.
  std::optional<std::chrono::milliseconds> timeout;
  job_backoff backoff;

  /// The most jobs that run at once.
  std::optional<std::int64_t> max_running;
  /// Lets this many jobs with one key run at once, in no strict order. By default they run one at a
  /// time, in the order in which they were enqueued.
  std::optional<std::int64_t> max_per_key;
  std::optional<job_rate> rate;

  /// How long a done or cancelled job is kept, and a dead one: by default, for ever.
  std::chrono::milliseconds keep = std::chrono::hours{24};
  std::optional<std::chrono::milliseconds> keep_dead;

  bool operator==(const job_rules&) const = default;
};

/// Enqueues one job at each tick of `cron`, or else `every` so often.
struct job_schedule {
  std::string cron;              ///< Minute, hour, day of the month, month and day of the week.
  std::string timezone = "UTC";  ///< An IANA name.
  std::optional<std::chrono::milliseconds> every;
  /// By default, `{"at": the tick}`.
  std::optional<json::value> payload;
  /// Ticks that pass while nothing runs become one job. Without this, they become none.
  bool catch_up = true;
  /// Skips a tick while the job of an earlier one is waiting or running.
  bool skip_if_unfinished = false;
};

/// Enqueues one job for each matching change, with the change's event as its payload.
struct job_trigger {
  std::vector<std::string> from;  ///< Collections or views.
  /// Some of "INSERT", "MODIFY" and "REMOVE". By default, all.
  std::vector<std::string> events;
  /// A condition, in SQL or as a query document, over `old`, `new` and `it`, the later of the two.
  std::optional<json::value> where;
  /// Fires only when `where` holds for `$it` and did not before the change.
  bool enters = false;
};

/// All that holds for a kind. It replaces the file's definition, so a schedule or a trigger that it
/// leaves out is removed. A program that only enqueues or works a kind needs no definition.
struct job_definition {
  job_rules rules;
  std::optional<job_schedule> schedule;
  std::optional<job_trigger> on;
};

}  // namespace millrace
