#include "engine/query/values/time_text.hpp"

#include <array>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/time/zone.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

constexpr std::int64_t micros_per_minute = 60 * micros_per_second;
constexpr std::int64_t micros_per_hour = 60 * micros_per_minute;

// Written by hand since every scan of a time runs it, where a regular expression would dominate.
class time_reader {
public:
  explicit time_reader(std::string_view text) : rest_{text} {
    while (take(" ")) {
    }
    while (rest_.ends_with(' ')) rest_.remove_suffix(1);
  }

  std::optional<written_time> read() {
    const std::chrono::year year{number(4, 4, 9999)};
    const std::chrono::month month{static_cast<unsigned>(take("-/") ? number(1, 2, 12) : 1)};
    const bool has_day = take("-/");
    const std::chrono::day day{static_cast<unsigned>(has_day ? number(1, 2, 31) : 1)};
    const auto date = year / month / day;
    written_time time{std::chrono::sys_days{date}.time_since_epoch().count() * micros_per_day};
    time.has_clock = has_day && take("Tt ");
    if (time.has_clock) {
      time.reading += clock();
      time.offset = offset(time.reading);
    }
    return valid_ && date.ok() && rest_.empty() ? std::optional{time} : std::nullopt;
  }

private:
  bool take(std::string_view choices) {
    const bool found = !rest_.empty() && std::ranges::find(choices, rest_[0]) != choices.end();
    if (found) rest_.remove_prefix(1);
    return found;
  }

  bool at_digit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  int number(int least_digits, int most_digits, int greatest) {
    int result = 0;
    int count = 0;
    for (; count < most_digits && at_digit(); ++count, rest_.remove_prefix(1))
      result = result * 10 + (rest_[0] - '0');
    valid_ = valid_ && count >= least_digits && result <= greatest;
    return result;
  }

  std::int64_t clock() {
    auto micros = number(1, 2, 24) * micros_per_hour;
    valid_ = valid_ && take(":");
    micros += number(2, 2, 59) * micros_per_minute;
    if (take(":")) micros += number(2, 2, 60) * micros_per_second;
    // Digits past the microsecond are dropped, so that no time moves into the next second.
    if (take("."))
      for (auto unit = micros_per_second / 10; at_digit(); unit /= 10)
        micros += number(1, 1, 9) * unit;
    valid_ = valid_ && micros < micros_per_day + micros_per_second;
    return micros;
  }

  std::optional<std::int64_t> offset(std::int64_t reading) {
    take(" ");
    if (rest_.empty()) return std::nullopt;
    const bool is_west = rest_[0] == '-';
    if (!take("+-")) {
      const auto name = std::exchange(rest_, {});
      if (name == "Z" || name == "z") return 0;
      const auto zone = query::find_zone(name);
      valid_ = valid_ && zone;
      return valid_ ? reading - from_local(reading, *zone) : 0;
    }
    auto micros = number(1, 2, 23) * micros_per_hour;
    if (take(":") || at_digit()) micros += number(2, 2, 59) * micros_per_minute;
    if (take(":")) micros += number(2, 2, 59) * micros_per_second;
    return is_west ? -micros : micros;
  }

  std::string_view rest_;
  bool valid_ = true;
};

// A fraction of a year is whole months, as in PostgreSQL.
interval counted(const decimal& count, const interval& unit) {
  if (unit.months <= 1) return unit * count;
  return interval{1} * rounded(count * decimal{unit.months}, 0);
}

std::optional<interval> parse_iso_interval(re2::StringPiece rest) {
  static const RE2 part{R"((t?)([-+]?[\d.]+)([ymwdhs]))"};
  interval total;
  bool in_clock = false;
  std::string marker;
  std::string digits;
  std::string letter;
  do {
    if (!RE2::Consume(&rest, part, &marker, &digits, &letter)) return std::nullopt;
    in_clock = in_clock || !marker.empty();
    const auto count = decimal::parse(digits);
    if (!count) return std::nullopt;
    total = total + counted(*count, *unit_named(letter == "m" && !in_clock ? "month" : letter));
  } while (!rest.empty());
  return total;
}

std::string seconds_text(std::int64_t micros) {
  return decimal{micros, 6}.text();
}

std::string interval_text(const interval& length) {
  std::string text = "P";
  const auto add = [&](std::int64_t count, char letter) {
    if (count != 0) text += fmt::format("{}{}", count, letter);
  };
  add(length.months / 12, 'Y');
  add(length.months % 12, 'M');
  add(length.days, 'D');
  if (length.micros == 0) return text == "P" ? "PT0S" : text;
  text += 'T';
  add(length.micros / micros_per_hour, 'H');
  add(length.micros % micros_per_hour / micros_per_minute, 'M');
  if (const auto rest = length.micros % micros_per_minute; rest != 0)
    text += seconds_text(rest) + 'S';
  return text;
}

// As far as its second, or its day.
std::string spelling_near(std::int64_t micros, bool to_the_second) {
  constexpr auto first = -719'528 * micros_per_day;      // The year 0 starts.
  constexpr auto last = 2'932'897 * micros_per_day - 1;  // The year 9999 ends.
  constexpr std::string_view form = "YYYY-MM-DDThh:mm:ss";
  return time_text(value::time(kind::timestamptz, std::clamp(micros, first, last)))
      .substr(0, to_the_second ? form.size() : form.find('T'));
}

}  // namespace

value written_time::as_value() const {
  return value::time(offset      ? kind::timestamptz
                     : has_clock ? kind::timestamp
                                 : kind::date,
                     instant());
}

std::optional<written_time> parse_time(std::string_view text) {
  return time_reader{text}.read();
}

std::optional<interval> unit_named(std::string_view name) {
  static constexpr auto units = std::to_array<std::pair<std::string_view, interval>>({
      {" us usec usecs microsecond microseconds ", {0, 0, 1}},
      {" ms msec msecs millisecond milliseconds ", {0, 0, 1000}},
      {" s sec secs second seconds ", {0, 0, micros_per_second}},
      {" m min mins minute minutes ", {0, 0, micros_per_minute}},
      {" h hr hrs hour hours ", {0, 0, micros_per_hour}},
      {" d day days ", {0, 1, 0}},
      {" w week weeks ", {0, 7, 0}},
      {" mon mons month months ", {1, 0, 0}},
      {" qtr quarter quarters ", {3, 0, 0}},
      {" y yr yrs year years ", {12, 0, 0}},
      {" decade decades ", {120, 0, 0}},
  });
  const auto word = fmt::format(" {} ", ascii_lower(name));
  for (const auto& [names, length] : units)
    if (names.find(word) != std::string_view::npos) return length;
  return std::nullopt;
}

std::optional<interval> parse_interval(std::string_view text, std::string_view bare_unit) {
  static const RE2 clock{R"(\s*([-+]?)(\d{1,9}):([0-5]?\d)(?::([0-5]?\d(?:\.\d*)?))?\s*)"};
  static const RE2 amount{R"([\s,@]*([-+]?[\d.]+)\s*([a-z]*)\s*)"};
  const auto folded = ascii_lower(text);
  re2::StringPiece rest{folded};
  if (folded.starts_with('p')) return parse_iso_interval(rest.substr(1));
  const bool is_past = folded.ends_with(" ago");
  if (is_past) rest.remove_suffix(4);
  interval total;
  do {
    std::string first;
    std::string last;
    std::int64_t hours = 0;
    std::int64_t minutes = 0;
    if (RE2::Consume(&rest, clock, &first, &hours, &minutes, &last)) {
      const auto length = interval{0, 0, hours * micros_per_hour + minutes * micros_per_minute} +
                          *unit_named("s") * decimal::parse(last).value_or(decimal{});
      total = total + (first == "-" ? -length : length);
      continue;
    }
    if (!RE2::Consume(&rest, amount, &first, &last)) return std::nullopt;
    const auto count = decimal::parse(first);
    // A number before a clock counts days.
    if (last.empty() && !rest.empty() && !RE2::FullMatch(rest, clock)) return std::nullopt;
    const auto unit = unit_named(!last.empty() ? last : rest.empty() ? bare_unit : "day");
    if (!count || !unit) return std::nullopt;
    total = total + counted(*count, *unit);
  } while (!rest.empty());
  return is_past ? -total : total;
}

// No offset reaches a whole day. In UTC, a leap second is spelled as part of the minute before.
std::string earliest_spelling(std::int64_t micros, bool in_utc) {
  return spelling_near(micros - (in_utc ? micros_per_second : micros_per_day), in_utc);
}

std::string latest_spelling(std::int64_t micros, bool in_utc) {
  return spelling_near(micros + (in_utc ? 0 : micros_per_day), in_utc) + "~";
}

std::string time_text(value time) {
  if (time.type() == kind::interval) return interval_text(time.as_interval());
  const auto at = civil_of(time.bits());
  auto text = fmt::format("{:04}-{:02}-{:02}", at.year(), at.month(), at.day());
  if (time.type() == kind::date) return text;
  text += fmt::format("T{:02}:{:02}:{:02}", at.hour(), at.minute(), at.second());
  const auto fraction = time.bits() - floor_to(time.bits(), micros_per_second);
  if (fraction != 0) text += seconds_text(fraction).substr(1);
  return text + 'Z';
}

}  // namespace millrace::relational
