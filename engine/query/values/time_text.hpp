#pragma once

#include "engine/query/values/value.hpp"

// Times and intervals as text.
namespace millrace::relational {

/// A time as it was written.
struct written_time {
  std::int64_t reading;                ///< What the clock showed, in microseconds since 1970.
  std::optional<std::int64_t> offset;  ///< In microseconds east of UTC.
  bool has_clock;

  std::int64_t instant() const { return reading - offset.value_or(0); }
  /// A date, a timestamp or a timestamptz, by the parts that it has.
  value as_value() const;
};

/// Reads RFC 3339, and the looser forms of exported data: slashes, a space for the `T`, no seconds,
/// and an offset that is short, absent or a zone's name. `2027-03` is that month's first day.
std::optional<written_time> parse_time(std::string_view text);

/// Reads `1 day 02:30:00`, `1.5 hours ago` or ISO 8601's `P1DT2H30M`. A number alone counts
/// `bare_unit`s.
std::optional<interval> parse_interval(std::string_view text,
                                       std::string_view bare_unit = "second");

/// One `day`, `weeks`, `min`, `ms` and so on.
std::optional<interval> unit_named(std::string_view name);

/// Texts between which lies every RFC 3339 spelling of an instant, or every one in UTC. No earlier
/// instant's spelling is after the latest, and no later one's is before the earliest.
std::string earliest_spelling(std::int64_t micros, bool in_utc);
std::string latest_spelling(std::int64_t micros, bool in_utc);

/// RFC 3339 in UTC, a date alone, or an ISO 8601 duration.
std::string time_text(value time);

}  // namespace millrace::relational
