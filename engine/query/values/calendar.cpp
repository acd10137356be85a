#include "engine/query/values/calendar.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/time/zone.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

int days_in(const cctz::civil_month& month) {
  return static_cast<int>(cctz::civil_day{month + 1} - cctz::civil_day{month});
}

std::int64_t whole_part(const decimal& number, rounding how) {
  const auto whole = rounded(number, 0, how).to_int64();
  if (!whole || *whole == INT64_MIN) fail_value("the interval is too long");
  return *whole;
}

}  // namespace

int iso_weekday(const cctz::civil_second& reading) {
  return static_cast<int>(cctz::get_weekday(cctz::civil_day{reading})) + 1;
}

iso_week iso_week_of(const cctz::civil_second& reading) {
  const auto thursday = cctz::civil_day{reading} + (4 - iso_weekday(reading));
  return {thursday.year(), (cctz::get_yearday(thursday) - 1) / 7 + 1};
}

cctz::time_zone zone_named(std::string_view name) {
  if (ascii_lower(name) == "utc") return cctz::utc_time_zone();
  const auto zone = query::find_zone(name);
  if (!zone)
    fail_value(fmt::format("{} is no time zone; use an IANA name such as 'Europe/Paris'",
                           excerpt(json::value(name))));
  return *zone;
}

std::int64_t to_local(std::int64_t instant, const cctz::time_zone& zone) {
  const std::chrono::sys_seconds at{std::chrono::seconds{floor_div(instant, micros_per_second)}};
  return instant + zone.lookup(at).offset * micros_per_second;
}

std::int64_t from_local(std::int64_t reading, const cctz::time_zone& zone) {
  const auto found = zone.lookup(civil_of(reading));
  const auto second = std::max(found.pre, found.post).time_since_epoch().count();
  return second * micros_per_second + (reading - floor_to(reading, micros_per_second));
}

value shifted(value time, const interval& by) {
  int128 micros = time.bits();
  if (by.months != 0) {
    const auto from = civil_of(time.bits());
    const auto month = cctz::civil_month{from} + by.months;
    const auto day = cctz::civil_day{month} + (std::min(from.day(), days_in(month)) - 1);
    micros += int128{day - cctz::civil_day{from}} * micros_per_day;
  }
  return value::time(time.type() == kind::date ? kind::timestamp : time.type(),
                     micros + int128{by.days} * micros_per_day + by.micros);
}

interval operator+(const interval& a, const interval& b) {
  return {a.months + b.months, a.days + b.days,
          whole_part({int128{a.micros} + b.micros}, rounding::nearest)};
}

interval operator-(const interval& a) {
  return {-a.months, -a.days, -a.micros};
}

interval operator*(const interval& length, const decimal& factor) {
  // A third times three is a hair under one, which must still be a whole month or day.
  const auto settled = [](const decimal& number) { return rounded(number, 20); };
  const auto months = settled(decimal{length.months} * factor);
  const auto own_days = settled(decimal{length.days} * factor);
  interval result{whole_part(months, rounding::toward_zero)};
  const auto month_days = rounded((months - decimal{result.months}) * decimal{30}, 6);
  const auto whole_days = decimal{whole_part(own_days, rounding::toward_zero)} +
                          decimal{whole_part(month_days, rounding::toward_zero)};
  const auto spare = own_days + month_days - whole_days;
  const decimal carried{whole_part(spare, rounding::toward_zero)};
  result.days = whole_part(whole_days + carried, rounding::toward_zero);
  result.micros =
      whole_part(decimal{length.micros} * factor + (spare - carried) * decimal{micros_per_day},
                 rounding::nearest);
  return result;
}

interval difference(value later, value earlier) {
  const auto micros = later.bits() - earlier.bits();
  return {0, micros / micros_per_day, micros % micros_per_day};
}

interval age(value later, value earlier) {
  if (later.bits() < earlier.bits()) return -age(earlier, later);
  const auto to = civil_of(later.bits());
  const auto from = civil_of(earlier.bits());
  const auto clock = [](value time) { return time.bits() - floor_to(time.bits(), micros_per_day); };
  interval apart{cctz::civil_month{to} - cctz::civil_month{from}, to.day() - from.day(),
                 clock(later) - clock(earlier)};
  if (apart.micros < 0) apart = apart + interval{0, -1, micros_per_day};
  if (apart.days < 0) apart = apart + interval{-1, days_in(cctz::civil_month{from}), 0};
  return apart;
}

}  // namespace millrace::relational
