#include <array>
#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/writer.hpp"
#include "engine/query/real.hpp"
#include "engine/query/sql/values.hpp"

// As in SQLite, arithmetic on two int64s is exact until it overflows, and any other is real. A real
// result stays a double even if it is whole, so that dividing it keeps the fraction.
namespace millrace::select {
namespace {

using query::any_number;
using query::real_of;

item real(double value, const operands& args) {
  if (std::isnan(value)) return {};
  if (std::isinf(value))
    query::fail(errc::query_type,
                fmt::format("the result of {} is too large for a number; scale its operands down",
                            args.applied.op->name),
                args.site.doc_path);
  return item::copy_number(json::value(value + 0.0));
}

struct sum {
  static bool overflows(std::int64_t a, std::int64_t b, std::int64_t& out) {
    return __builtin_add_overflow(a, b, &out);
  }
  static double of(double a, double b) { return a + b; }
};

struct difference {
  static bool overflows(std::int64_t a, std::int64_t b, std::int64_t& out) {
    return __builtin_sub_overflow(a, b, &out);
  }
  static double of(double a, double b) { return a - b; }
};

struct product {
  static bool overflows(std::int64_t a, std::int64_t b, std::int64_t& out) {
    return __builtin_mul_overflow(a, b, &out);
  }
  static double of(double a, double b) { return a * b; }
};

struct quotient {
  static bool overflows(std::int64_t a, std::int64_t b, std::int64_t& out) {
    if (b == 0 || (a == INT64_MIN && b == -1)) return true;
    out = a / b;
    return false;
  }
  static double of(double a, double b) { return b == 0 ? NAN : a / b; }
};

template <class Operation>
item arithmetic(const operands& args) {
  const auto a = number_at(args, 0);
  const auto b = a ? number_at(args, 1) : item{};
  if (!b) return {};
  std::int64_t exact = 0;
  if (a->is_int64() && b->is_int64() &&
      !Operation::overflows(a->get_int64(), b->get_int64(), exact))
    return item::integer(exact);
  return real(Operation::of(real_of(*a), real_of(*b)), args);
}

item remainder(const operands& args) {
  const auto a = number_at(args, 0);
  const auto b = a ? number_at(args, 1) : item{};
  if (!b || truncated(*b) == 0) return {};
  const auto left = truncated(*b) == -1 ? 0 : truncated(*a) % truncated(*b);
  return a->is_int64() && b->is_int64() ? item::integer(left)
                                        : real(static_cast<double>(left), args);
}

item cast_to_number(const operands& args) {
  auto value = value_at(args, 0);
  if (!value || value->is_number()) return value;
  return leading_number(text_of(as_text(value, args.run))).first;
}

item absolute(const operands& args) {
  auto value = number_at(args, 0);
  if (!value || exact_value(*value) >= 0) return value;
  return value->is_int64() && value->get_int64() != INT64_MIN ? item::integer(-value->get_int64())
                                                              : real(-real_of(*value), args);
}

item sign(const operands& args) {
  const auto value = number_at(args, 0);
  if (!value) return {};
  return item::integer(exact_value(*value) > 0 ? 1 : exact_value(*value) < 0 ? -1 : 0);
}

item rounded(const operands& args) {
  const auto value = number_at(args, 0);
  const auto digits = args.size() > 1 ? integer_at(args, 1) : 0;
  if (!value || !digits) return {};
  if (*digits <= 0) return real(std::round(real_of(*value)), args);
  // Formatting rounds an exact half to even. The least nudge sends it away from zero instead.
  const long double exact = real_of(*value);
  std::array<char, 384> text{};
  const auto written = std::to_chars(text.begin(), text.end(), std::nextafter(exact, 2 * exact),
                                     std::chars_format::fixed,
                                     static_cast<int>(std::min<std::int64_t>(*digits, 30)));
  double result = 0;
  std::from_chars(text.begin(), written.ptr, result);
  return real(result, args);
}

template <double (*Function)(double), bool KeepsIntegers = false>
item of_real(const operands& args) {
  auto value = number_at(args, 0);
  if (!value || (KeepsIntegers && !value->is_double())) return value;
  return real(Function(real_of(*value)), args);
}

template <double (*Function)(double, double)>
item of_reals(const operands& args) {
  const auto a = number_at(args, 0);
  const auto b = a ? number_at(args, 1) : item{};
  return b ? real(Function(real_of(*a), real_of(*b)), args) : item{};
}

template <double (*Logarithm)(double)>
double of_positive(double value) {
  return value > 0 ? Logarithm(value) : NAN;
}

template <bool Greatest>
item extreme(const operands& args) {
  item best;
  for (std::size_t i = 0; i < args.size(); ++i) {
    auto next = value_at(args, i);
    if (!next) return {};
    if (!best || (compare(*next, *best) > 0) == Greatest) best = std::move(next);
  }
  return best;
}

item first_present(const operands& args) {
  for (std::size_t i = 0; i < args.size(); ++i)
    if (auto value = value_at(args, i)) return value;
  return {};
}

item null_if(const operands& args) {
  auto a = value_at(args, 0);
  const auto b = value_at(args, 1);
  return a && b && compare(*a, *b) == 0 ? item{} : std::move(a);
}

item array_length(const operands& args) {
  const auto value = value_at(args, 0);
  if (!value) return {};
  return item::integer(value->is_array() ? std::ssize(value->get_array()) : 0);
}

constexpr auto number_table = std::to_array<function_def>({
    {{"abs", {1}, query::maybe, absolute}},
    {{"ceil", {1}, query::maybe, of_real<::ceil, true>}},
    {{"ceiling", {1}, query::maybe, of_real<::ceil, true>}},
    {{"floor", {1}, query::maybe, of_real<::floor, true>}},
    {{"trunc", {1}, query::maybe, of_real<::trunc, true>}},
    {{"sign", {1}, query::maybe, sign}, value_kind::integer},
    {{"round", {1, 2}, query::maybe, rounded}, value_kind::real},
    {{"sqrt", {1}, query::maybe, of_real<::sqrt>}, value_kind::real},
    {{"exp", {1}, query::maybe, of_real<::exp>}, value_kind::real},
    {{"ln", {1}, query::maybe, of_real<of_positive<::log>>}, value_kind::real},
    {{"log10", {1}, query::maybe, of_real<of_positive<::log10>>}, value_kind::real},
    {{"log2", {1}, query::maybe, of_real<of_positive<::log2>>}, value_kind::real},
    {{"mod", {2}, query::maybe, of_reals<::fmod>}, value_kind::real},
    {{"pow", {2}, query::maybe, of_reals<::pow>}, value_kind::real},
    {{"power", {2}, query::maybe, of_reals<::pow>}, value_kind::real},
    {{"min", {2, any_number}, query::maybe, extreme<false>}},
    {{"max", {2, any_number}, query::maybe, extreme<true>}},
    {{"coalesce", {1, any_number}, query::maybe, first_present}},
    {{"ifnull", {2}, query::maybe, first_present}},
    {{"nullif", {2}, query::maybe, null_if}},
    {{"json_array_length", {1}, query::maybe, array_length}, value_kind::integer},
});

}  // namespace

std::pair<item, bool> leading_number(std::string_view text) {
  static const RE2 grammar{R"(\s*(?:\+|(-))?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*)"};
  re2::StringPiece rest{text};
  std::string number;
  re2::StringPiece digits;
  if (!RE2::Consume(&rest, grammar, &number, &digits)) return {item::integer(0), false};
  number.append(digits.data(), digits.size());
  const auto read = [&](auto& into) {
    const auto [end, failure] = std::from_chars(number.data(), number.data() + number.size(), into);
    return failure == std::errc{} && end == number.data() + number.size();
  };
  if (std::int64_t whole = 0; read(whole)) return {item::integer(whole), rest.empty()};
  if (std::uint64_t whole = 0; read(whole))
    return {item::copy_number(json::value(whole)), rest.empty()};
  double value = 0;
  const bool fits = read(value);
  return {item::copy_number(json::value(value)), fits && rest.empty()};
}

item number_at(const operands& args, std::size_t i) {
  auto value = value_at(args, i);
  if (!value || value->is_number()) return value;
  if (value->is_bool()) return item::integer(value->get_bool() ? 1 : 0);
  if (value->is_string())
    if (auto [number, whole] = leading_number(text_of(value)); whole) return number;
  query::fail(errc::query_type,
              fmt::format("{} needs a number, but got {}; leave such rows out with WHERE, "
                          "make the value NULL with nullif, or read it as 0 with CAST(... AS REAL)",
                          args.applied.op->name, excerpt(*value)),
              args[i].doc_path);
}

std::int64_t truncated(const json::value& number) {
  return static_cast<std::int64_t>(
      std::clamp<long double>(exact_value(number), INT64_MIN, INT64_MAX));
}

std::optional<std::int64_t> integer_at(const operands& args, std::size_t i) {
  const auto value = number_at(args, i);
  return value ? std::optional{truncated(*value)} : std::nullopt;
}

std::span<const function_def> number_functions() {
  return number_table;
}

constexpr operator_def add{"+", {2}, query::maybe, arithmetic<sum>};
constexpr operator_def subtract{"-", {2}, query::maybe, arithmetic<difference>};
constexpr operator_def multiply{"*", {2}, query::maybe, arithmetic<product>};
constexpr operator_def divide{"/", {2}, query::maybe, arithmetic<quotient>};
constexpr operator_def modulo{"%", {2}, query::maybe, remainder};
constexpr operator_def cast_number{"CAST", {1}, query::maybe, cast_to_number};

constexpr operator_def cast_integer{"CAST", {1}, query::maybe, [](const operands& args) {
                                      const auto value = cast_to_number(args);
                                      return value ? item::integer(truncated(*value)) : item{};
                                    }};

constexpr operator_def cast_real{"CAST", {1}, query::maybe, [](const operands& args) {
                                   const auto value = cast_to_number(args);
                                   return value ? real(real_of(*value), args) : item{};
                                 }};

constexpr operator_def divide_real{"/", {2}, query::maybe, of_reals<quotient::of>};

constexpr operator_def if_fraction{"an aggregate", {1}, query::maybe, [](const operands& args) {
                                     auto value = number_at(args, 0);
                                     return value && value->is_double() ? std::move(value) : item{};
                                   }};

}  // namespace millrace::select
