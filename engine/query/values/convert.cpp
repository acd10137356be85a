#include "engine/query/values/convert.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/writer.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/query/values/time_text.hpp"

namespace millrace::relational {

std::optional<value> parse_numeric(std::string_view text, arena& memory) {
  constexpr std::string_view blank = " \t\n\r\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  text = text.substr(0, text.find_last_not_of(blank) + 1);
  const auto exact = decimal::parse(text);
  if (!exact) return std::nullopt;
  const auto whole = text.find_first_of(".eE") == text.npos ? exact->to_int64() : std::nullopt;
  return whole ? value::integer(*whole) : value::number(*exact, memory);
}

value to_number(value given, std::string_view user, arena& memory) {
  if (given.type() == kind::boolean) return value::integer(given.bits());
  if (given.is_numeric() || given.is_null()) return given;
  if (given.is_text())
    if (const auto number = parse_numeric(given.bytes(), memory)) return *number;
  if (given.is_text() && parse_time(given.bytes()))
    refuse_value(user, "a number", given, "to use text as a time, cast it, as in x::timestamptz");
  refuse_value(user, "a number", given,
               "leave such rows out with WHERE, make the value NULL with nullif, or take out what "
               "is no digit with replace");
}

std::int64_t truncated(value number) {
  if (number.is_small() && number.scale() == 0) return number.bits();
  const auto whole = rounded(number.as_decimal(), 0, rounding::toward_zero);
  return whole.to_int64().value_or(whole.sign() < 0 ? INT64_MIN : INT64_MAX);
}

value to_text(value given, arena& memory) {
  if (given.is_text() || given.is_null()) return given;
  return value::text(memory.copy(given.is_numeric()      ? given.as_decimal().text()
                                 : given.is_structured() ? to_json(as_json(given))
                                                         : time_text(given)));
}

value to_time(value given, std::string_view user) {
  if (given.is_time() || given.is_null()) return given;
  if (given.is_text())
    if (const auto time = parse_time(given.bytes())) return time->as_value();
  if (!given.is_numeric() || given.type() == kind::boolean)
    refuse_value(user,
                 "a date such as '2027-03-14', a time such as '2027-03-14T09:30:00Z' or epoch "
                 "milliseconds",
                 given);
  const auto milliseconds = given.as_decimal();
  if (milliseconds.magnitude() == 10)
    refuse_value(user, "epoch milliseconds", given,
                 "ten digits are almost always seconds, which to_timestamp reads");
  const auto micros = rounded(milliseconds * decimal{1000}, 0, rounding::down).to_int64();
  return value::time(kind::timestamptz, micros.value_or(INT64_MAX));
}

value to_interval(value given, std::string_view user) {
  if (given.type() == kind::interval || given.is_null()) return given;
  const auto length = given.is_text() ? parse_interval(given.bytes()) : std::nullopt;
  if (!length) refuse_value(user, "an interval such as '1 day 2 hours'", given);
  return value::of_interval(*length);
}

bool is_true_general(value given) {
  static const RE2 nonzero{R"(^\s*[-+]?0*\.?0*[1-9])"};
  if (given.is_text()) return RE2::PartialMatch(given.bytes(), nonzero);
  return given.type() == kind::wide_decimal;
}

void refuse_value(std::string_view user, std::string_view wanted, value given,
                  std::string_view remedy) {
  fail_value(fmt::format("{} needs {}, but got {}{}{}", user, wanted, excerpt(as_json(given)),
                         remedy.empty() ? "" : "; ", remedy));
}

}  // namespace millrace::relational
