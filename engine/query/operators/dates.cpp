#include "engine/query/operators/dates.hpp"

#include <array>
#include <cmath>

#include <re2/re2.h>

#include "engine/query/real.hpp"

namespace millrace::query {
namespace {

using namespace std::chrono;

template <bool (*Test)(std::string_view)>
item is_form(const operands& args) {
  const auto [value, more] = first_of(args[0], args.run);
  if (!value || more || !value->is_string()) return item::boolean(false);
  args.run.tick_over(*value);
  return item::boolean(Test(text_of(value)));
}

template <bool Date, bool Time>
bool has_halves(std::string_view text) {
  const auto value = parse_moment(text);
  return value && value->date.has_value() == Date && value->time.has_value() == Time;
}

// Narrower than what `$date-add` takes: no sign, and a fraction only of the seconds.
bool is_duration(std::string_view text) {
  static const RE2 plain{R"(P[^.,]*(\.\d+S)?)"};
  return RE2::FullMatch(text, plain) && parse_period(text);
}

enum class half { date, time };

template <half Needed, auto Read>
item component(const operands& args) {
  const auto value = moment_operand(args, 0);
  if (!value) return {};
  require_halves(args, 0, *value, Needed == half::date, Needed == half::time);
  return item::number(static_cast<double>(Read(*value)));
}

std::int64_t milliseconds_of(const moment& value) {
  return epoch_of(value).count();
}

double seconds_of(const moment& value) {
  return static_cast<double>(
             (seconds{value.whole_seconds()} + value.clock().subseconds()).count()) /
         1e9;
}

item offset(const operands& args) {
  const auto value = moment_operand(args, 0);
  return value && value->time ? item::integer(value->offset.count()) : item{};
}

item spelled(const operands& args, const std::optional<moment>& value) {
  if (!value)
    fail(errc::query_type,
         std::string{args.applied.op->name} + " has a result outside the years 0 to 9999",
         args[0].doc_path);
  return args.run.own_text(format_moment(*value));
}

item datetime(const operands& args) {
  const auto epoch = args.number(0);
  return epoch ? spelled(args, moment_at(real_of(*epoch))) : item{};
}

const time_unit& unit_operand(const operands& args, std::size_t i) {
  const auto name = args.any(i);
  const auto* unit = name && name->is_string() ? find_unit(text_of(name)) : nullptr;
  if (unit == nullptr)
    args.refuse(i, "one of year, quarter, month, week, day, hour, minute, second and millisecond",
                name);
  return *unit;
}

std::optional<period> period_operand(const operands& args) {
  const auto amount = args.size() == 3 ? args.number(1) : args.any(1);
  if (!amount) return std::nullopt;
  if (args.size() == 3) return times(real_of(*amount), unit_operand(args, 2));
  args.run.tick_over(*amount);
  const auto parsed = amount->is_string() ? parse_period(text_of(amount)) : std::nullopt;
  if (!parsed) args.refuse(1, R"(a duration such as "P1M", or else an amount and a unit)", amount);
  return parsed;
}

template <int Direction>
item shift(const operands& args) {
  const auto value = moment_operand(args, 0);
  const auto by = value ? period_operand(args) : std::nullopt;
  if (!by) return {};
  if (by->months != std::trunc(by->months))
    fail(errc::query_type, "a date moves by whole months; count days for anything finer",
         args[0].doc_path);
  require_halves(args, 0, *value, by->months != 0 || by->days != 0,
                 by->milliseconds != 0 || by->days != std::trunc(by->days));
  return spelled(args, shifted(*value, {Direction * by->months, Direction * by->days,
                                        Direction * by->milliseconds}));
}

template <bool End>
item boundary(const operands& args) {
  const auto value = moment_operand(args, 0);
  if (!value) return {};
  const auto& unit = unit_operand(args, 1);
  const bool calendar = unit.months != 0 || unit.length > days{1};
  require_halves(args, 0, *value, calendar, !calendar && unit.length < days{1});
  return spelled(args, End ? end_of(*value, unit) : start_of(*value, unit));
}

item difference(const operands& args) {
  const auto from = moment_operand(args, 0);
  const auto to = from ? moment_operand(args, 1) : std::nullopt;
  if (!to) return {};
  require_halves(args, 0, *from, true, false);
  require_halves(args, 1, *to, true, false);
  return item::integer(units_between(*from, *to, unit_operand(args, 2)));
}

constexpr auto one = cardinality::one;
constexpr auto date_table = std::to_array<operator_def>({
    {"$is-date", bare_operand, one, is_form<has_halves<true, false>>},
    {"$is-time", bare_operand, one, is_form<has_halves<false, true>>},
    {"$is-datetime", bare_operand, one, is_form<has_halves<true, true>>},
    {"$is-duration", bare_operand, one, is_form<is_duration>},
    {"$year", bare_operand, maybe, component<half::date, year_of>},
    {"$month", bare_operand, maybe, component<half::date, month_of>},
    {"$day", bare_operand, maybe, component<half::date, day_of>},
    {"$quarter", bare_operand, maybe, component<half::date, quarter_of>},
    {"$weekday", bare_operand, maybe, component<half::date, weekday_of>},
    {"$week", bare_operand, maybe, component<half::date, week_number_of>},
    {"$week-year", bare_operand, maybe, component<half::date, week_year_of>},
    {"$epoch", bare_operand, maybe, component<half::date, milliseconds_of>},
    {"$hours", bare_operand, maybe, component<half::time, hours_of>},
    {"$minutes", bare_operand, maybe, component<half::time, minutes_of>},
    {"$seconds", bare_operand, maybe, component<half::time, seconds_of>},
    {"$offset", bare_operand, maybe, offset},
    {"$datetime", bare_operand, maybe, datetime},
    {"$date-add", {2, 3}, maybe, shift<1>},
    {"$date-sub", {2, 3}, maybe, shift<-1>},
    {"$start-of", {2}, maybe, boundary<false>},
    {"$end-of", {2}, maybe, boundary<true>},
    {"$date-diff", {3}, maybe, difference},
    {.name = "$date-format",
     .takes = {2},
     .count = maybe,
     .value = format_date,
     .prepare = prepare_date_format},
    {.name = "$time-bucket",
     .takes = {2, 4},
     .count = maybe,
     .value = time_bucket,
     .prepare = prepare_time_bucket},
});

}  // namespace

std::optional<moment> moment_operand(const operands& args, std::size_t i) {
  const auto text = args.any(i);
  if (!text) return std::nullopt;
  args.run.tick_over(*text);
  const auto value = text->is_string() ? parse_moment(text_of(text)) : std::nullopt;
  if (!value)
    args.refuse(i, R"(an RFC 3339 value such as "2026-01-31" or "2026-01-31T09:30:00Z")", text);
  return value;
}

void require_halves(const operands& args, std::size_t i, const moment& value, bool date,
                    bool time) {
  if ((!date || value.date) && (!time || value.time)) return;
  args.refuse(i, value.date ? "a value with a time of day here" : "a value with a date here",
              args.run.own_text(format_moment(value)));
}

std::span<const operator_def> date_operators() {
  return date_table;
}

}  // namespace millrace::query
