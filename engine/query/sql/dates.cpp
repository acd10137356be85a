#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/real.hpp"
#include "engine/query/sql/values.hpp"
#include "engine/query/time/zone.hpp"
#include "engine/text.hpp"

namespace millrace::select {
namespace {

using namespace std::chrono;
using query::expr;
using query::moment;

struct date_field {
  std::string_view name;
  std::int64_t (*of)(const moment&);
};

constexpr auto fields = std::to_array<date_field>({
    {"year", query::year_of},
    {"quarter", query::quarter_of},
    {"month", query::month_of},
    {"week", query::week_number_of},
    {"day", query::day_of},
    {"doy", query::day_of_year},
    {"dow", [](const moment& at) -> std::int64_t { return weekday{*at.date}.c_encoding(); }},
    {"hour", query::hours_of},
    {"minute", query::minutes_of},
    {"second", [](const moment& at) { return at.whole_seconds(); }},
    {"epoch", [](const moment& at) { return floor<seconds>(epoch_of(at)).count(); }},
});

// What a call's literal operands say.
struct settings {
  const query::time_unit* unit = nullptr;
  const date_field* field = nullptr;
  std::optional<cctz::time_zone> zone;
};

cctz::time_zone zone_named(const json::value& name, errc code, const query::node& at) {
  const auto zone = name.is_string() ? query::find_zone(name.get_string()) : std::nullopt;
  if (!zone)
    query::fail(
        code,
        fmt::format("{} is no time zone; use an IANA name such as 'Europe/Paris'", excerpt(name)),
        at.doc_path);
  return *zone;
}

settings with_zone(std::span<const expr> args, std::size_t i) {
  if (i == args.size()) return {.zone = cctz::utc_time_zone()};
  const auto* name = args[i]->as<query::literal>();
  if (name == nullptr) return {};
  return {.zone = zone_named(name->value, errc::bad_sql, *args[i])};
}

std::any prepare_trunc(std::span<const expr> args) {
  auto prepared = with_zone(args, 2);
  prepared.unit = query::find_unit(ascii_lower(literal_text(*args[0]).value_or("")));
  if (prepared.unit == nullptr)
    query::fail(errc::bad_sql,
                "date_trunc starts with 'year', 'quarter', 'month', 'week', 'day', 'hour', "
                "'minute', 'second' or 'millisecond'",
                args[0]->doc_path);
  return prepared;
}

std::any prepare_part(std::span<const expr> args) {
  auto prepared = with_zone(args, 2);
  const auto name = ascii_lower(literal_text(*args[0]).value_or(""));
  prepared.field = std::ranges::find(fields, name, &date_field::name);
  if (prepared.field == fields.end())
    query::fail(errc::bad_sql,
                "the parts of a date are 'year', 'quarter', 'month', 'week', 'day', 'doy', 'dow', "
                "'hour', 'minute', 'second' and 'epoch'",
                args[0]->doc_path);
  return prepared;
}

std::any prepare_date(std::span<const expr> args) {
  return with_zone(args, 1);
}

// RFC 3339, and the looser forms of exported data: slashes, no seconds, or no zone, which is UTC.
std::optional<moment> read_moment(std::string_view text) {
  if (const auto strict = query::parse_moment(text)) return strict;
  constexpr std::size_t date_length = 10;
  constexpr std::size_t through_minutes = 16;
  if (text.size() < date_length || text.size() > 64) return std::nullopt;
  std::string full{text};
  std::replace(full.begin(), full.begin() + date_length, '/', '-');
  if (full.size() >= through_minutes && full[through_minutes] != ':')
    full.insert(through_minutes, ":00");
  if (const auto zoned = query::parse_moment(full)) return zoned;
  return query::parse_moment(full + "Z");
}

// An instant as a zone's clock shows it.
struct local_time {
  moment reading;  // Its offset is 0, because some zones' offsets are not whole minutes.
  seconds offset;
  cctz::time_zone zone;
};

cctz::civil_second civil(const moment& reading) {
  return cctz::civil_second{} + floor<seconds>(epoch_of(reading)).count();
}

moment within_range(std::optional<moment> value, const operands& args, std::size_t i) {
  if (!value || !value->date)
    query::fail(errc::query_type,
                fmt::format("{} needs a date such as '2027-03-14', a time such as "
                            "'2027-03-14T09:30:00Z' or epoch milliseconds, in the years 0 to 9999, "
                            "but got {}",
                            args.applied.op->name, excerpt(*args.any(i))),
                args[i].doc_path);
  return *value;
}

moment moment_of(milliseconds since_epoch, const operands& args, std::size_t i) {
  return within_range(query::moment_at(static_cast<double>(since_epoch.count())), args, i);
}

// Reads a value at operand `i`, and a zone after it. A date alone is that day in the zone.
std::optional<local_time> local_at(const operands& args, std::size_t i) {
  const auto value = value_at(args, i);
  if (!value) return std::nullopt;
  auto zone = std::any_cast<const settings&>(args.applied.prepared).zone;
  if (!zone) {
    const auto name = value_at(args, i + 1);
    if (!name) return std::nullopt;
    zone = zone_named(*name, errc::query_type, args[i + 1]);
  }
  const auto given = within_range(value->is_string()   ? read_moment(text_of(value))
                                  : value->is_number() ? query::moment_at(query::real_of(*value))
                                                       : std::nullopt,
                                  args, i);
  const milliseconds instant =
      given.time ? epoch_of(given) : cctz::convert(civil(given), *zone).time_since_epoch();
  const seconds offset{zone->lookup(sys_seconds{floor<seconds>(instant)}).offset};
  return local_time{moment_of(instant + offset, args, i), offset, *zone};
}

// The result is in UTC, so that results sort and compare as text in the order of time.
item truncate(const operands& args) {
  const auto local = local_at(args, 1);
  if (!local) return {};
  const auto& unit = *std::any_cast<const settings&>(args.applied.prepared).unit;
  const auto start = within_range(start_of(local->reading, unit), args, 1);
  // An hour that a clock repeats is two hours, but its day is one day.
  const milliseconds instant = unit.months == 0 && unit.length < days{1}
                                   ? epoch_of(start) - local->offset
                                   : cctz::convert(civil(start), local->zone).time_since_epoch();
  return args.run.own_text(format_moment(moment_of(instant, args, 1)));
}

item part(const operands& args) {
  auto local = local_at(args, 1);
  if (!local) return {};
  const auto& field = *std::any_cast<const settings&>(args.applied.prepared).field;
  return item::integer(field.of(local->reading) -
                       (field.name == "epoch" ? local->offset.count() : 0));
}

item date(const operands& args) {
  const auto local = local_at(args, 0);
  return local ? args.run.own_text(query::format_moment({local->reading.date})) : item{};
}

constexpr auto date_table = std::to_array<function_def>({
    {{"date_trunc", {2, 3}, query::maybe, truncate, nullptr, false, nullptr, prepare_trunc},
     value_kind::text},
    {{"date_part", {2, 3}, query::maybe, part, nullptr, false, nullptr, prepare_part},
     value_kind::integer},
    {{"extract", {2}, query::maybe, part, nullptr, false, nullptr, prepare_part},
     value_kind::integer},
    {{"date", {1, 2}, query::maybe, date, nullptr, false, nullptr, prepare_date}, value_kind::text},
});

}  // namespace

std::span<const function_def> date_functions() {
  return date_table;
}

}  // namespace millrace::select
