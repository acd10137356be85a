#pragma once

#include <bitset>

#include <cctz/time_zone.h>

#include "millrace/change.hpp"
#include "millrace/job_definition.hpp"

namespace millrace::jobs {

/// A cron expression of five fields, or a shorthand such as `@daily`.
class cron {
public:
  /// Throws MR0001 if it is malformed, or names no day that exists.
  explicit cron(std::string_view text);

  /// The first tick after `after`. Where the clock jumps, a fixed time of day still ticks once: at
  /// the jump if it is skipped, and the first time if it is repeated. With `*` in the minute or the
  /// hour, it ticks whenever the clock matches.
  timestamp next(timestamp after, const cctz::time_zone& zone) const;

private:
  bool matches(cctz::civil_day day) const;
  std::optional<cctz::civil_minute> first_match(cctz::civil_minute from) const;

  std::bitset<60> minutes_, hours_, days_, months_, weekdays_;
  bool either_day_ = false;
  bool fixed_time_ = false;
};

/// A `job_schedule` that has been checked.
class schedule {
public:
  /// Throws MR0001, with the member at fault as its path.
  explicit schedule(job_schedule defined);

  /// As the file holds it.
  std::string encode() const;
  static schedule decode(std::string_view text);

  const job_schedule& defined() const { return defined_; }
  timestamp next(timestamp after) const;

private:
  job_schedule defined_;
  std::optional<cron> cron_;
  cctz::time_zone zone_;
};

}  // namespace millrace::jobs
