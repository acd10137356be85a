// The operators + - * / and %, on numbers, times and intervals.
#include <array>

#include "engine/query/functions/function.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/query/values/time_text.hpp"

namespace millrace::relational {
namespace {

bool is_interval(value one) {
  return one.type() == kind::interval;
}

bool is_temporal(value one) {
  return one.is_time() || is_interval(one);
}

bool are_integers(value a, value b) {
  return a.type() <= kind::integer && b.type() <= kind::integer;
}

value small_result(value a, value b, std::int64_t coefficient, int scale) {
  return are_integers(a, b) ? value::integer(coefficient)
                            : value::small_decimal(coefficient, scale);
}

// Brings two small numbers to one scale, if 64 bits then hold them.
bool align(value a, value b, std::int64_t& left, std::int64_t& right) {
  constexpr int most_places = 18;
  left = a.bits();
  right = b.bits();
  if (!a.is_small() || !b.is_small() || std::min(a.scale(), b.scale()) < 0) return false;
  const int apart = std::abs(a.scale() - b.scale());
  if (apart == 0) return true;
  auto& coarser = a.scale() < b.scale() ? left : right;
  return apart <= most_places &&
         !__builtin_mul_overflow(coarser, static_cast<std::int64_t>(power_of_ten(apart)), &coarser);
}

// Text beside a time or an interval is whichever of the two it spells.
value read_temporal(value given, std::string_view user) {
  if (!given.is_text()) return given;
  const auto time = parse_time(given.bytes());
  return time ? time->as_value() : to_interval(given, user);
}

value add_temporal(value a, value b, std::string_view user) {
  if (b.is_time() || (!a.is_time() && is_interval(b) && !is_interval(a))) std::swap(a, b);
  if (a.type() == kind::date && b.is_numeric() && b.as_decimal().to_int64())
    return value::time(kind::date, a.bits() + int128{truncated(b)} * micros_per_day);
  if (is_interval(a) && b.is_numeric()) return shifted(to_time(b, user), a.as_interval());
  const auto length = to_interval(b, user).as_interval();
  return a.is_time() ? shifted(a, length) : value::of_interval(a.as_interval() + length);
}

value subtract_temporal(value a, value b, arena& memory) {
  if (is_interval(b)) return add_temporal(a, value::of_interval(-b.as_interval()), "-");
  if (b.is_numeric()) return add_temporal(a, value::number(-b.as_decimal(), memory), "-");
  const auto later = to_time(a, "-");
  const auto apart = difference(later, to_time(b, "-"));
  return later.type() == kind::date && b.type() == kind::date ? value::integer(apart.days)
                                                              : value::of_interval(apart);
}

value multiply(const call& in) {
  const auto a = in[0];
  const auto b = in[1];
  constexpr unsigned plain_scales = 64;
  if (std::int64_t product = 0; a.is_small() && b.is_small() &&
                                static_cast<unsigned>(a.scale() | b.scale()) < plain_scales &&
                                !__builtin_mul_overflow(a.bits(), b.bits(), &product))
    return small_result(a, b, product, a.scale() + b.scale());
  if (is_interval(a)) return value::of_interval(a.as_interval() * in.exact(1));
  if (is_interval(b)) return value::of_interval(b.as_interval() * in.exact(0));
  const auto product = in.exact(0) * in.exact(1);
  const auto whole = are_integers(in.number(0), in.number(1)) ? product.to_int64() : std::nullopt;
  return whole ? value::integer(*whole) : in.give(product);
}

value divide_exactly(const call& in) {
  const auto divisor = in.exact(1);
  if (is_interval(in[0]))
    return divisor.sign() == 0 ? value{}
                               : value::of_interval(in[0].as_interval() * (decimal{1} / divisor));
  const auto dividend = in.exact(0);
  return divisor.sign() == 0 ? value{} : in.give(dividend / divisor);
}

value divide(const call& in) {
  if (is_interval(in[0])) return divide_exactly(in);
  const auto a = in.number(0);
  const auto b = in.number(1);
  if (!are_integers(a, b) || b.bits() == 0 || (a.bits() == INT64_MIN && b.bits() == -1))
    return divide_exactly(in);
  return value::integer(a.bits() / b.bits());
}

// As in SQLite, it drops the fractions of both operands first. `mod` keeps them.
value remainder_of_integers(const call& in) {
  const auto a = in.number(0);
  const auto b = in.number(1);
  if (truncated(b) == 0) return {};
  return small_result(a, b, truncated(b) == -1 ? 0 : truncated(a) % truncated(b), 0);
}

value negate(const call& in) {
  if (is_interval(in[0])) return value::of_interval(-in[0].as_interval());
  return subtract_values(value::integer(0), in.number(0), in.memory);
}

type numeric_result(type_list operands) {
  if (std::ranges::count(operands, type::interval) > 0) return type::interval;
  if (std::ranges::count(operands, type::number) > 0) return type::number;
  const auto is_whole = [](type one) { return is_numeric(one) || one == type::null; };
  return std::ranges::all_of(operands, is_whole) ? type::integer : type::any;
}

type sum_result(type_list operands) {
  const auto [a, b] = is_time(operands[1]) ? std::pair{operands[1], operands[0]}
                                           : std::pair{operands[0], operands[1]};
  if (a == type::date) return is_numeric(b) ? a : type::timestamp;
  if (is_time(a)) return a;
  const bool may_be_time =
      std::ranges::any_of(operands, [](type one) { return one == type::any || one == type::text; });
  const auto result = numeric_result(operands);
  return result == type::interval && may_be_time ? type::timestamptz : result;
}

type difference_result(type_list operands) {
  if (operands[0] == type::date && operands[1] == type::date) return type::integer;
  if (is_time(operands[1]))
    return operands[1] == type::date && !is_time(operands[0]) ? type::any : type::interval;
  const bool is_open = operands[1] == type::any || operands[1] == type::text;
  return is_time(operands[0]) && is_open ? type::any : sum_result(operands);
}

constexpr auto arithmetic_table = std::to_array<function>({
    {"+",
     {2},
     sum_result,
     [](const call& in) { return add_values(in[0], in[1], in.memory); },
     takes_times},
    {"-",
     {2},
     difference_result,
     [](const call& in) { return subtract_values(in[0], in[1], in.memory); },
     takes_times},
    {"*", {2}, numeric_result, multiply},
    {"/", {2}, numeric_result, divide},
    {"/ exactly", {2}, numeric_result, divide_exactly},
    {"%", {2}, numeric_result, remainder_of_integers},
    {"unary -", {1}, numeric_result, negate},
});

}  // namespace

value add_values(value a, value b, arena& memory) {
  if (std::int64_t left = 0, right = 0;
      align(a, b, left, right) && !__builtin_add_overflow(left, right, &left))
    return small_result(a, b, left, std::max(a.scale(), b.scale()));
  if (is_temporal(a) || is_temporal(b))
    return add_temporal(read_temporal(a, "+"), read_temporal(b, "+"), "+");
  if (a.is_numeric() && b.is_numeric())
    return value::number(a.as_decimal() + b.as_decimal(), memory);
  return add_values(to_number(a, "+", memory), to_number(b, "+", memory), memory);
}

value subtract_values(value a, value b, arena& memory) {
  if (std::int64_t left = 0, right = 0;
      align(a, b, left, right) && !__builtin_sub_overflow(left, right, &left))
    return small_result(a, b, left, std::max(a.scale(), b.scale()));
  if (is_temporal(a) || is_temporal(b))
    return subtract_temporal(read_temporal(a, "-"), read_temporal(b, "-"), memory);
  if (a.is_numeric() && b.is_numeric())
    return value::number(a.as_decimal() - b.as_decimal(), memory);
  return subtract_values(to_number(a, "-", memory), to_number(b, "-", memory), memory);
}

std::span<const function> arithmetic_functions() {
  return arithmetic_table;
}

}  // namespace millrace::relational
