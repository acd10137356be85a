#pragma once

#include <cctz/time_zone.h>

#include "engine/query/values/value.hpp"

// Arithmetic on times, which are microseconds since 1970. The session's zone is always UTC.
namespace millrace::relational {

/// Rounds toward negative infinity. `unit` is positive.
inline std::int64_t floor_div(std::int64_t count, std::int64_t unit) {
  return count / unit - (count % unit < 0 ? 1 : 0);
}

inline std::int64_t floor_to(std::int64_t micros, std::int64_t unit) {
  return floor_div(micros, unit) * unit;
}

inline cctz::civil_second civil_of(std::int64_t micros) {
  return cctz::civil_second{} + floor_div(micros, micros_per_second);
}

inline int128 micros_of(const cctz::civil_second& reading) {
  return int128{reading - cctz::civil_second{}} * micros_per_second;
}

/// 1 for Monday to 7 for Sunday.
int iso_weekday(const cctz::civil_second& reading);

struct iso_week {
  std::int64_t year;
  int week;
};
iso_week iso_week_of(const cctz::civil_second& reading);

/// A zone by its IANA name, in any case that the system's database has, or `UTC`.
/// Throws JQ2001 for any other.
cctz::time_zone zone_named(std::string_view name);

/// What the zone's clock shows at an instant.
std::int64_t to_local(std::int64_t instant, const cctz::time_zone& zone);
/// When the zone's clock shows this. Where that happens twice or never, the later instant.
std::int64_t from_local(std::int64_t reading, const cctz::time_zone& zone);

/// Months are added first, and stop at the end of a shorter month.
value shifted(value time, const interval& by);

interval operator+(const interval& a, const interval& b);
interval operator-(const interval& a);
/// Fractions of a month become days, and those of a day become time.
interval operator*(const interval& length, const decimal& factor);

/// In days and time.
interval difference(value later, value earlier);
/// In months, days and time, as a calendar counts them.
interval age(value later, value earlier);

}  // namespace millrace::relational
