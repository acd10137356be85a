// CAST, and the conversions that the binder adds where two types meet.
#include <array>
#include <cstring>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/functions/function.hpp"
#include "engine/query/functions/unicode.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/query/values/time_text.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::relational {
namespace {

value cast_integer(const call& in) {
  const auto whole = rounded(in.exact(0), 0, rounding::toward_zero).to_int64();
  if (!whole) in.refuse(0, "a number that 64 bits hold");
  return value::integer(*whole);
}

// The later arguments are the precision and the scale.
value cast_numeric(const call& in) {
  if (in.size() == 1) return in.give(in.exact(0));
  const auto scale = static_cast<int>(in.size() > 2 ? in.integer(2) : 0);
  const auto result = rounded(in.exact(0), scale);
  if (result.sign() != 0 && result.magnitude() > in.integer(1) - scale)
    in.refuse(0, fmt::format("a number below 1e{} for numeric({}, {})", in.integer(1) - scale,
                             in.integer(1), scale));
  return in.give(result);
}

value cast_text(const call& in) {
  auto text = in.text(0);
  return value::text(in.size() == 1 ? text : take_characters(text, in.integer(1)));
}

value cast_boolean(const call& in) {
  if (in[0].is_numeric()) return value::boolean(is_true(in[0]));
  static const RE2 words{R"((?i)\s*(?:(t|true|y|yes|on|1)|f|false|n|no|off|0)\s*)"};
  re2::StringPiece yes;
  if (!RE2::FullMatch(in.text(0), words, &yes)) in.refuse(0, "true or false");
  return value::boolean(!yes.empty());
}

// As in PostgreSQL, a type with no zone keeps a text's own clock and ignores its offset.
template <kind To>
value cast_time(const call& in) {
  const auto written =
      in[0].is_text() && To != kind::timestamptz ? parse_time(in[0].bytes()) : std::nullopt;
  auto micros = written ? written->reading : in.time(0).bits();
  if (To == kind::date) micros = floor_to(micros, micros_per_day);
  if (in.size() > 1) {
    const auto unit = static_cast<std::int64_t>(
        power_of_ten(6 - static_cast<int>(std::clamp<std::int64_t>(in.integer(1), 0, 6))));
    micros = floor_to(micros + unit / 2, unit);
  }
  return value::time(To, micros);
}

// The second argument is the unit after the literal, as in `interval '90' day`.
value cast_interval(const call& in) {
  if (in.size() == 1) return value::of_interval(in.length(0));
  auto length = in[0].is_text() ? parse_interval(in[0].bytes(), in.text(1)) : in.length(0);
  if (!length) in.refuse(0, "an interval such as '1 day 2 hours'");
  const auto unit = *unit_named(in.text(1));
  if (unit.months > 0) return value::of_interval({length->months - length->months % unit.months});
  if (unit.micros != micros_per_second)
    length->micros -= unit.days > 0 ? length->micros : length->micros % unit.micros;
  return value::of_interval(*length);
}

value cast_json(const call& in) {
  if (!in[0].is_text()) return in[0];
  try {
    return from_json(parse_json(in[0].bytes()), in.memory);
  } catch (const error& failure) {
    if (failure.code() == errc::query_limit) throw;
    in.refuse(0, "JSON text");
  }
}

// PostgreSQL's spelling of a flat array, such as `{a,"b c",NULL}`.
value parse_array(const call& in) {
  static const RE2 opening{R"(\s*\{\s*)"};
  static const RE2 item{
      R"re(\s*(?:"((?:[^"\\]|\\.)*)"|([^",{}\s](?:[^",{}]*[^",{}\s])?))\s*(,|\}\s*$))re"};
  static const RE2 escape{R"(\\(.))"};
  re2::StringPiece rest{in[0].bytes()};
  json_builder items;
  std::string quoted;
  std::string bare;
  std::string after = RE2::Consume(&rest, opening) && rest == "}" ? "}" : ",";
  while (after == ",") {
    if (!RE2::Consume(&rest, item, &quoted, &bare, &after) ||
        in[0].bytes().find('{') == std::string::npos)
      in.refuse(0, "an array such as ARRAY[1, 2] or '{1,2}'");
    RE2::GlobalReplace(&quoted, escape, "\\1");
    items.add(ascii_lower(bare) == "null" ? value{} : value::text(bare.empty() ? quoted : bare));
  }
  return items.finish(kind::array, in.memory);
}

// The second argument names the cast of each element.
value cast_array(const call& in) {
  const auto array = in[0].is_text() ? parse_array(in) : in[0];
  if (array.type() != kind::array) in.refuse(0, "an array");
  if (in.size() == 1) return array;
  const auto& cast = builtin(in.text(1));
  json_builder items;
  each_element(array, in.memory, [&](value next) {
    items.add(next.is_null() ? next
                             : cast.apply({cast, {&next, 1}, in.memory, in.context, in.memo}));
  });
  return items.finish(kind::array, in.memory);
}

value number_affinity(const call& in) {
  return in[0].is_text() ? parse_numeric(in[0].bytes(), in.memory).value_or(in[0]) : in[0];
}

// A year or a month alone may as well be a postcode.
value time_if_spelled(const call& in) {
  const bool may_have_day = in[0].is_text() && in[0].bytes().size() > std::strlen("YYYY-MM");
  const auto time = may_have_day ? parse_time(in[0].bytes()) : std::nullopt;
  return time ? time->as_value() : in[0];
}

value row_count(const call& in) {
  const auto count = in[0].is_numeric() ? in[0].as_decimal().to_int64() : std::nullopt;
  if (!count) refuse_value("LIMIT or OFFSET", "a whole number", in[0]);
  return value::integer(*count);
}

constexpr auto cast_table = std::to_array<function>({
    {"#integer", {1}, always<type::integer>, cast_integer},
    {"#numeric", {1, 3}, always<type::number>, cast_numeric},
    {"#real",
     {1},
     always<type::number>,
     [](const call& in) { return in.give(decimal::of_double(in.exact(0).to_double())); }},
    {"#text", {1, 2}, always<type::text>, cast_text},
    {"#boolean", {1}, always<type::boolean>, cast_boolean},
    {"#date", {1}, always<type::date>, cast_time<kind::date>, takes_times},
    {"#timestamp", {1, 2}, always<type::timestamp>, cast_time<kind::timestamp>, takes_times},
    {"#timestamptz", {1, 2}, always<type::timestamptz>, cast_time<kind::timestamptz>, takes_times},
    {"#interval", {1, 2}, always<type::interval>, cast_interval},
    {"#json", {1}, always<type::json>, cast_json},
    {"#array", {1, 2}, always<type::array>, cast_array},
    {"#row count", {1}, always<type::integer>, row_count, takes_nulls},

    // What a value becomes when it meets one of a known type.
    {"#as number", {1}, always<type::any>, number_affinity},
    {"#as text",
     {1},
     always<type::any>,
     [](const call& in) { return in[0].is_numeric() ? to_text(in[0], in.memory) : in[0]; }},
    {"#boolean as number",
     {1},
     like_first,
     [](const call& in) {
       return in[0].type() == kind::boolean ? value::integer(in[0].bits()) : in[0];
     }},
    {"#is not boolean",
     {1},
     always<type::boolean>,
     [](const call& in) { return value::boolean(in[0].type() != kind::boolean); }},
    {"#as time",
     {1},
     always<type::timestamptz>,
     [](const call& in) { return to_time(in[0], "a comparison with a time"); }},
    {"#time if spelled", {1}, always<type::timestamptz>, time_if_spelled},
});

}  // namespace

std::span<const function> cast_functions() {
  return cast_table;
}

}  // namespace millrace::relational
