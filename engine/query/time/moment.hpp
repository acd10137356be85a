#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

// RFC 3339 values and the calendar, with no time zones and no queries.
namespace millrace::query {

/// A date, a time or both, as they read on a clock `offset` east of UTC.
struct moment {
  std::optional<std::chrono::sys_days> date;
  std::optional<std::chrono::nanoseconds> time;  ///< Since midnight.
  std::chrono::minutes offset{};
  bool leap_second = false;  ///< The second in `time` is 59, and stands for 60.

  std::chrono::year_month_day civil() const { return *date; }
  std::chrono::hh_mm_ss<std::chrono::nanoseconds> clock() const {
    return std::chrono::hh_mm_ss{*time};
  }
  std::int64_t whole_seconds() const { return clock().seconds().count() + (leap_second ? 1 : 0); }
};

/// A unit of the calendar has `months`, and any other a fixed `length`.
struct time_unit {
  std::string_view name;
  int months;
  std::chrono::milliseconds length;
};

/// Null for anything but `year`, `quarter`, `month`, `week`, `day`, `hour` and so on down to
/// `millisecond`.
const time_unit* find_unit(std::string_view name);

/// A length of time in the three parts that do not convert into one another everywhere.
struct period {
  double months = 0;
  double days = 0;
  double milliseconds = 0;
};

period times(double amount, const time_unit& unit);

/// Digits past the nanosecond are dropped.
std::optional<moment> parse_moment(std::string_view text);

/// An ISO 8601 duration, which may have a sign and fractions.
std::optional<period> parse_period(std::string_view text);

/// The one canonical spelling.
std::string format_moment(const moment& value);

/// `Z`, or hours and minutes with `separator` between them.
std::string format_offset(std::chrono::minutes offset, std::string_view separator);

/// Milliseconds since 1970 in UTC, rounded down. `value` has a date.
std::chrono::milliseconds epoch_of(const moment& value);

/// The date and time in UTC, or nothing outside the years 0 to 9999.
std::optional<moment> moment_at(double epoch_milliseconds);

/// `date`, `count` months on, or the last day of that month if it is shorter.
std::chrono::sys_days add_months(std::chrono::sys_days date, std::int64_t count);

/// How many month boundaries lie between two dates.
std::int64_t months_apart(std::chrono::sys_days from, std::chrono::sys_days to);

/// `value` moved by `by`, or nothing outside the years 0 to 9999. The months are whole, and `value`
/// has each half that the move needs.
std::optional<moment> shifted(moment value, const period& by);

/// The first or last moment of the unit that holds `value`, or nothing outside those years.
std::optional<moment> start_of(moment value, const time_unit& unit);
std::optional<moment> end_of(const moment& value, const time_unit& unit);

/// Whole units between two values with dates. Adding the answer to `from` never passes `to`.
std::int64_t units_between(const moment& from, const moment& to, const time_unit& unit);

// The fields of a value that has the half in question. Weeks are those of ISO 8601.
std::int64_t year_of(const moment& value);
std::int64_t month_of(const moment& value);
std::int64_t day_of(const moment& value);
std::int64_t quarter_of(const moment& value);
std::int64_t weekday_of(const moment& value);
std::int64_t week_year_of(const moment& value);
std::int64_t week_number_of(const moment& value);
std::int64_t hours_of(const moment& value);
std::int64_t minutes_of(const moment& value);
std::int64_t day_of_year(const moment& value);

}  // namespace millrace::query
