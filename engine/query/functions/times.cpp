// Functions of times. Text or a number in a time's place is read as one.
#include <array>

#include <fmt/format.h>

#include "engine/query/functions/function.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/query/values/time_text.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

using cctz::civil_second;

std::int64_t past_second(std::int64_t micros) {
  return micros - floor_to(micros, micros_per_second);
}

struct time_field {
  std::string_view name;
  std::int64_t (*of)(const civil_second&);
};

constexpr auto time_fields = std::to_array<time_field>({
    {"year", [](const civil_second& at) -> std::int64_t { return at.year(); }},
    {"quarter", [](const civil_second& at) -> std::int64_t { return (at.month() + 2) / 3; }},
    {"month", [](const civil_second& at) -> std::int64_t { return at.month(); }},
    {"week", [](const civil_second& at) -> std::int64_t { return iso_week_of(at).week; }},
    {"day", [](const civil_second& at) -> std::int64_t { return at.day(); }},
    {"doy",
     [](const civil_second& at) -> std::int64_t { return cctz::get_yearday(cctz::civil_day{at}); }},
    {"dow", [](const civil_second& at) -> std::int64_t { return iso_weekday(at) % 7; }},
    {"isodow", [](const civil_second& at) -> std::int64_t { return iso_weekday(at); }},
    {"isoyear", [](const civil_second& at) { return iso_week_of(at).year; }},
    {"decade", [](const civil_second& at) -> std::int64_t { return at.year() / 10; }},
    {"century", [](const civil_second& at) -> std::int64_t { return (at.year() + 99) / 100; }},
    {"hour", [](const civil_second& at) -> std::int64_t { return at.hour(); }},
    {"minute", [](const civil_second& at) -> std::int64_t { return at.minute(); }},
    {"second", [](const civil_second& at) -> std::int64_t { return at.second(); }},
    {"millisecond", nullptr},
    {"microsecond", nullptr},
    {"epoch", nullptr},
});

const time_field& field_named(std::string_view written) {
  auto name = ascii_lower(written);
  if (name.ends_with('s')) name.pop_back();
  const auto* found = std::ranges::find(time_fields, name, &time_field::name);
  if (found == time_fields.end())
    fail_value(
        "the parts of a date are 'year', 'quarter', 'month', 'week', 'day', 'doy', 'dow', "
        "'isodow', 'isoyear', 'decade', 'century', 'hour', 'minute', 'second', "
        "'millisecond', 'microsecond' and 'epoch'");
  return *found;
}

interval truncation_unit(std::string_view name) {
  const auto unit = unit_named(name);
  if (!unit)
    fail_value(
        "date_trunc starts with 'decade', 'year', 'quarter', 'month', 'week', 'day', "
        "'hour', 'minute', 'second', 'millisecond' or 'microsecond'");
  return *unit;
}

// What a call's text arguments say: the first, and a zone at `zone_at` if there is one.
template <class Read>
auto settings_of(const call& in, std::size_t zone_at, const Read& read) {
  const bool has_zone = zone_at < in.size();
  const auto first = in.text(0);
  return in.prepared(
      has_zone ? in.give(fmt::format("{} {}", first, in.text(zone_at))).bytes() : first, [&] {
        return std::pair{read(first),
                         has_zone ? std::optional{zone_named(in.text(zone_at))} : std::nullopt};
      });
}

const cctz::time_zone& zone_at(const call& in, std::size_t i) {
  const auto name = in.text(i);
  return in.prepared(name, [&] { return zone_named(name); });
}

// What a zone's clock shows. A date alone is that day in the zone.
std::int64_t reading_of(value time, const std::optional<cctz::time_zone>& zone) {
  return !zone || time.type() == kind::date ? time.bits() : to_local(time.bits(), *zone);
}

std::int64_t start_of(std::int64_t reading, const interval& unit) {
  constexpr auto first_monday = 4 * micros_per_day;
  if (unit.days == 7) return floor_to(reading - first_monday, 7 * micros_per_day) + first_monday;
  if (unit.months == 0) return floor_to(reading, static_cast<std::int64_t>(unit.length()));
  const cctz::civil_month zero{0, 1};
  const auto month = zero + floor_to(cctz::civil_month{civil_of(reading)} - zero, unit.months);
  return static_cast<std::int64_t>(micros_of(month));
}

value truncate_time(const call& in) {
  const auto [unit, zone] = settings_of(in, 2, truncation_unit);
  const auto time = in.time(1);
  const auto reading = reading_of(time, zone);
  const auto start = start_of(reading, unit);
  if (!zone)
    return value::time(time.type() == kind::timestamp ? time.type() : kind::timestamptz, start);
  // An hour that a clock repeats is two hours, but its day is one day.
  if (unit.micros != 0 && time.type() != kind::date)
    return value::time(kind::timestamptz, time.bits() - (reading - start));
  const auto second = cctz::convert(civil_of(start), *zone).time_since_epoch().count();
  return value::time(kind::timestamptz, int128{second} * micros_per_second);
}

value part_of_interval(const call& in, std::string_view name) {
  constexpr auto minute = 60 * micros_per_second;
  const auto [months, days, micros] = in[1].as_interval();
  if (name == "epoch") {
    const auto quarter_days = 4 * (days + months % 12 * 30) + months / 12 * 1461;
    return in.give(decimal{int128{quarter_days} * (micros_per_day / 4) + micros, 6});
  }
  if (name == "second") return in.give(decimal{micros % minute, 6});
  if (name == "millisecond") return in.give(decimal{micros % minute, 3});
  for (const auto& [part, count] : std::initializer_list<std::pair<std::string_view, std::int64_t>>{
           {"year", months / 12},
           {"quarter", months % 12 / 3 + 1},
           {"month", months % 12},
           {"day", days},
           {"hour", micros / (60 * minute)},
           {"minute", micros / minute % 60},
           {"microsecond", micros % minute}})
    if (name == part) return in.give(decimal{count});
  in.refuse(0, "a part that an interval has, such as 'day' or 'epoch'");
}

value part_of_time(const call& in) {
  const auto [field, zone] = settings_of(in, 2, field_named);
  if (in[1].type() == kind::interval) return part_of_interval(in, field.name);
  const auto time = in.time(1);
  const auto reading = reading_of(time, zone);
  if (field.of != nullptr) return value::integer(field.of(civil_of(reading)));
  if (field.name == "epoch")
    return value::integer(
        floor_div(zone && time.type() == kind::date ? from_local(reading, *zone) : time.bits(),
                  micros_per_second));
  return in.give(decimal{civil_of(reading).second() * micros_per_second + past_second(reading),
                         field.name == "millisecond" ? 3 : 0});
}

value day_of(const call& in) {
  const auto zone = in.size() > 1 ? std::optional{zone_at(in, 1)} : std::nullopt;
  return value::time(kind::date, floor_to(reading_of(in.time(0), zone), micros_per_day));
}

// AT TIME ZONE: an instant becomes the zone's reading of it, and a reading becomes its instant.
value at_time_zone(const call& in) {
  const auto time = in.time(1);
  const bool is_reading = in[1].type() == kind::timestamp;  // Text is an instant.
  const auto result = is_reading ? kind::timestamptz : kind::timestamp;
  if (in[0].type() == kind::interval)
    return value::time(result, time.bits() + (is_reading ? -1 : 1) * in.length(0).length());
  const auto& zone = zone_at(in, 0);
  return value::time(result,
                     is_reading ? from_local(time.bits(), zone) : to_local(time.bits(), zone));
}

interval stride_in(const call& in) {
  const auto stride = in.length(0);
  if (stride.months != 0 || stride.length() <= 0 || stride.length() > INT64_MAX / 2)
    refuse_value(in.callee.name == "date_bin" ? "date_bin" : "a window",
                 "a positive interval with no months or years", in[0]);
  return stride;
}

value bin_of(const call& in) {
  const auto stride = stride_in(in);
  const auto time = in.time(1);
  const auto origin = in.size() > 2 ? in.time(2).bits() : 0;
  return value::time(
      time.type() == kind::timestamp ? time.type() : kind::timestamptz,
      origin + floor_to(time.bits() - origin, static_cast<std::int64_t>(stride.length())));
}

value age_of(const call& in) {
  const auto today = value::time(kind::date, floor_to(in.context.now.bits(), micros_per_day));
  return value::of_interval(in.size() == 1 ? age(today, in.time(0)) : age(in.time(0), in.time(1)));
}

template <kind Result>
value make_time(const call& in) {
  const auto part = [&](std::size_t i) {
    return i < in.size() ? std::clamp<std::int64_t>(in.integer(i), -1, 10'000) : 0;
  };
  const civil_second at{part(0), part(1), part(2), part(3), part(4), part(5)};
  if (at.month() != part(1) || at.day() != part(2) || at.hour() != part(3) ||
      at.minute() != part(4) || at.second() != part(5))
    fail_value(fmt::format("{} was given a day or a time that does not exist", in.callee.name));
  const auto fraction = in.size() > 5 ? in.exact(5) - decimal{part(5)} : decimal{};
  const auto reading = value::time(
      Result, micros_of(at) + *rounded(fraction * decimal{micros_per_second}, 0).to_int64());
  return in.size() > 6 ? value::time(Result, from_local(reading.bits(), zone_at(in, 6))) : reading;
}

value make_interval(const call& in) {
  interval total;
  constexpr std::array units{"year", "month", "week", "day", "hour", "minute", "second"};
  for (std::size_t i = 0; i < in.size(); ++i)
    total = total + *unit_named(units.at(i)) * in.exact(i);
  return value::of_interval(total);
}

void check_zone(value given) {
  if (given.is_text()) zone_named(given.bytes());
}

template <auto Read>
void check_unit_and_zone(std::size_t position, value given) {
  if (position == 0 && given.is_text()) Read(given.bytes());
  if (position == 2) check_zone(given);
}

template <std::size_t Position>
void check_zone_at(std::size_t position, value given) {
  if (position == Position) check_zone(given);
}

type zoned_unless_second_is_not(type_list arguments) {
  return arguments[1] == type::timestamp && arguments.size() == 2 ? type::timestamp
                                                                  : type::timestamptz;
}

type part_result(type_list arguments) {
  return arguments[1] == type::interval ? type::number : type::any;
}

constexpr auto time_table = std::to_array<function>({
    {"now", {0}, always<type::timestamptz>, [](const call& in) { return in.context.now; }},
    {"date", {1, 2}, always<type::date>, day_of, takes_times, check_zone_at<1>},
    {"date_trunc",
     {2, 3},
     zoned_unless_second_is_not,
     truncate_time,
     takes_times,
     check_unit_and_zone<truncation_unit>},
    {"date_part", {2, 3}, part_result, part_of_time, takes_times, check_unit_and_zone<field_named>},
    {"extract", {2}, part_result, part_of_time, takes_times, check_unit_and_zone<field_named>},
    {"timezone", {2}, always<type::timestamp>, at_time_zone, takes_times, check_zone_at<0>},
    {"date_bin", {2, 3}, zoned_unless_second_is_not, bin_of, takes_times},
    {"#window length",
     {1},
     always<type::interval>,
     [](const call& in) { return value::of_interval(stride_in(in)); }},
    {"age", {1, 2}, always<type::interval>, age_of, takes_times},
    {"make_date", {3}, always<type::date>, make_time<kind::date>},
    {"make_timestamp", {6}, always<type::timestamp>, make_time<kind::timestamp>},
    {"make_timestamptz", {6, 7}, always<type::timestamptz>, make_time<kind::timestamptz>},
    {"make_interval", {0, 7}, always<type::interval>, make_interval},
});

}  // namespace

std::span<const function> time_functions() {
  return time_table;
}

}  // namespace millrace::relational
