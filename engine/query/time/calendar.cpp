#include <algorithm>
#include <array>
#include <cmath>

#include "engine/query/real.hpp"
#include "engine/query/time/moment.hpp"

namespace millrace::query {
namespace {

using namespace std::chrono;

constexpr auto units = std::to_array<time_unit>({
    {"year", 12, {}},
    {"quarter", 3, {}},
    {"month", 1, {}},
    {"week", 0, weeks{1}},
    {"day", 0, days{1}},
    {"hour", 0, 1h},
    {"minute", 0, 1min},
    {"second", 0, 1s},
    {"millisecond", 0, 1ms},
});

constexpr double day_milliseconds = 86'400'000;

// Any longer move leaves the calendar, and any shorter one keeps the arithmetic in range.
constexpr double most_years = 10'001;

std::optional<moment> if_spellable(const moment& value) {
  if (value.date && (*value.date < sys_days{0y / 1 / 1} || *value.date > sys_days{9999y / 12 / 31}))
    return std::nullopt;
  return value;
}

void advance_clock(moment& value, milliseconds by) {
  const auto whole_days = floor<days>(by);
  const auto time =
      *value.time + (by - whole_days) + (std::exchange(value.leap_second, false) ? 1s : 0s);
  const auto carried = floor<days>(time);
  value.time = time - carried;
  if (value.date) *value.date += whole_days + carried;
}

sys_days monday_of(sys_days date) {
  return date - (weekday{date} - Monday);
}

// A week belongs to the year of its Thursday.
sys_days thursday_of(const moment& value) {
  return monday_of(*value.date) + days{3};
}

moment truncated(moment value, const time_unit& unit) {
  if (unit.length == 0ms || unit.length > 1s) value.leap_second = false;
  if (value.time) *value.time -= unit.months != 0 ? *value.time : *value.time % unit.length;
  if (unit.length == weeks{1}) value.date = monday_of(*value.date);
  if (unit.months != 0) {
    const auto date = value.civil();
    value.date = date.year() / (date.month() - (date.month() - January) % unit.months) / 1;
  }
  return value;
}

}  // namespace

const time_unit* find_unit(std::string_view name) {
  const auto* found = std::ranges::find(units, name, &time_unit::name);
  return found == units.end() ? nullptr : found;
}

period times(double amount, const time_unit& unit) {
  if (unit.months != 0) return {.months = amount * unit.months};
  const auto length = static_cast<double>(unit.length.count());
  if (unit.length >= days{1}) return {.days = amount * (length / day_milliseconds)};
  return {.milliseconds = amount * length};
}

milliseconds epoch_of(const moment& value) {
  return value.date->time_since_epoch() + floor<milliseconds>(value.time.value_or(0ns)) +
         (value.leap_second ? 1s : 0s) - value.offset;
}

std::optional<moment> moment_at(double epoch_milliseconds) {
  const double whole = std::floor(epoch_milliseconds);
  const auto fraction = std::min(round_half_up((epoch_milliseconds - whole) * 1000), 999.0);
  if (!std::isfinite(whole)) return std::nullopt;
  return shifted({sys_days{}, microseconds{static_cast<int>(fraction)}}, {.milliseconds = whole});
}

sys_days add_months(sys_days date, std::int64_t count) {
  const auto moved = year_month_day{date} + months{count};
  return moved.ok() ? sys_days{moved} : sys_days{moved.year() / moved.month() / last};
}

std::int64_t months_apart(sys_days from, sys_days to) {
  const year_month_day a{from};
  const year_month_day b{to};
  return (b.year() / b.month() - a.year() / a.month()).count();
}

std::optional<moment> shifted(moment value, const period& by) {
  const bool near = std::abs(by.months) < most_years * 12 && std::abs(by.days) < most_years * 366 &&
                    std::abs(by.milliseconds) < most_years * 366 * day_milliseconds;
  if (!near) return std::nullopt;
  const double whole_days = std::trunc(by.days);
  if (value.date)
    value.date = add_months(*value.date, static_cast<std::int64_t>(by.months)) +
                 days{static_cast<std::int64_t>(whole_days)};
  const double rest = round_half_up(by.milliseconds + (by.days - whole_days) * day_milliseconds);
  if (rest != 0) advance_clock(value, milliseconds{static_cast<std::int64_t>(rest)});
  return if_spellable(value);
}

std::optional<moment> start_of(moment value, const time_unit& unit) {
  return if_spellable(truncated(value, unit));
}

std::optional<moment> end_of(const moment& value, const time_unit& unit) {
  auto end = truncated(value, unit);
  const auto length =
      unit.months != 0 ? add_months(*end.date, unit.months) - *end.date : unit.length;
  if (end.date && length > days{1}) *end.date += floor<days>(length) - days{1};
  if (end.time) *end.time += std::min<milliseconds>(length, days{1}) - 1ms;
  return if_spellable(end);
}

std::int64_t units_between(const moment& from, const moment& to, const time_unit& unit) {
  const auto span = epoch_of(to) - epoch_of(from);
  if (unit.months == 0) return span / unit.length;
  auto count = months_apart(*from.date, sys_days{floor<days>(epoch_of(to) + from.offset)});
  const auto covered = add_months(*from.date, count) - *from.date;
  if (count > 0 && covered > span) --count;
  if (count < 0 && covered < span) ++count;
  return count / unit.months;
}

std::int64_t year_of(const moment& value) {
  return static_cast<int>(value.civil().year());
}

std::int64_t month_of(const moment& value) {
  return static_cast<unsigned>(value.civil().month());
}

std::int64_t day_of(const moment& value) {
  return static_cast<unsigned>(value.civil().day());
}

std::int64_t quarter_of(const moment& value) {
  return (month_of(value) + 2) / 3;
}

std::int64_t weekday_of(const moment& value) {
  return weekday{*value.date}.iso_encoding();
}

std::int64_t week_year_of(const moment& value) {
  return static_cast<int>(year_month_day{thursday_of(value)}.year());
}

std::int64_t week_number_of(const moment& value) {
  return (day_of_year({thursday_of(value)}) + 6) / 7;
}

std::int64_t hours_of(const moment& value) {
  return value.clock().hours().count();
}

std::int64_t minutes_of(const moment& value) {
  return value.clock().minutes().count();
}

std::int64_t day_of_year(const moment& value) {
  return (*value.date - sys_days{value.civil().year() / 1 / 1}).count() + 1;
}

}  // namespace millrace::query
