#pragma once

#include <bitset>
#include <functional>
#include <vector>

#include <cctz/time_zone.h>

#include "millrace/change.hpp"

namespace millrace::jobs {

/// A cron expression of five fields, or a shorthand such as `@daily`.
class cron {
public:
  /// Throws MR0001 if it is malformed, or names no day that exists.
  explicit cron(std::string_view text);

  /// The first tick after `after`. When daylight saving skips a fixed time of day, it ticks at the
  /// jump. When it repeats one, only the first ticks. A schedule with `*` in the minute or the hour
  /// ticks whenever the clock matches.
  timestamp next(timestamp after, const cctz::time_zone& zone) const;

  using values = std::bitset<60>;
  using day_test = std::function<bool(cctz::civil_day)>;

private:
  bool matches(cctz::civil_day day) const;
  std::optional<cctz::civil_minute> first_match(cctz::civil_minute from) const;

  values minutes_, hours_, months_;
  std::vector<day_test> dates_, weekdays_;  // A test for each item of the field's list.
  bool either_day_ = false;
  bool fixed_time_ = false;
};

}  // namespace millrace::jobs
