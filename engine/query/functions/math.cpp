// Functions of numbers. Rounding, roots and whole powers are decimal. The rest have a double's
// precision, and are NULL outside their domains.
#include <array>
#include <cmath>
#include <numbers>

#include "engine/query/functions/function.hpp"

namespace millrace::relational {
namespace {

value give_real(const call& in, double result) {
  if (std::isinf(result)) return in.give(decimal{1, -400});  // Refused as too large.
  return std::isnan(result) ? value{} : in.give(decimal::of_double(result));
}

// An integer stays one, so that it goes on dividing as one.
value give_like_first(const call& in, const decimal& result) {
  const auto whole = in.number(0).type() == kind::integer ? result.to_int64() : std::nullopt;
  return whole ? value::integer(*whole) : in.give(result);
}

int places_at(const call& in, std::size_t i) {
  return i < in.size() ? static_cast<int>(std::clamp<std::int64_t>(in.integer(i), -500, 500)) : 0;
}

template <rounding How>
value round_to(const call& in) {
  const auto result = rounded(in.exact(0), places_at(in, 1), How);
  return How == rounding::nearest ? in.give(result) : give_like_first(in, result);
}

value absolute_value(const call& in) {
  const auto number = in.exact(0);
  return give_like_first(in, number.sign() < 0 ? -number : number);
}

value modulo(const call& in) {
  const auto a = in.exact(0);
  const auto b = in.exact(1);
  return b.sign() == 0 ? value{} : in.give(a % b);
}

value whole_quotient(const call& in) {
  const auto a = in.exact(0);
  const auto b = in.exact(1);
  return b.sign() == 0 ? value{} : in.give(rounded((a - a % b) / b, 0));
}

value root(const call& in) {
  const auto number = in.exact(0);
  return number.sign() < 0 ? value{} : in.give(square_root(number));
}

value power(const call& in) {
  constexpr std::int64_t most_exact = 10'000;
  auto base = in.exact(0);
  const auto exponent = in.exact(1);
  const double near = std::pow(base.to_double(), exponent.to_double());
  const auto whole = exponent.to_int64();
  if (!whole || *whole > most_exact || *whole < -most_exact || !std::isnormal(near))
    return give_real(in, near);
  decimal result{1};
  for (auto left = std::abs(*whole); left > 0; left /= 2) {
    if (left % 2 == 1) result = result * base;
    if (left > 1) base = base * base;
  }
  return in.give(*whole < 0 ? decimal{1} / result : result);
}

template <double (*Function)(double)>
value of_real(const call& in) {
  return give_real(in, Function(in.exact(0).to_double()));
}

template <double (*Logarithm)(double)>
double of_positive(double number) {
  return number > 0 ? Logarithm(number) : NAN;
}

value logarithm(const call& in) {
  if (in.size() == 1) return of_real<of_positive<::log10>>(in);
  const long double base = in.exact(0).to_double();
  const long double number = in.exact(1).to_double();
  if (base <= 0 || base == 1 || number <= 0) return {};
  return give_real(in, static_cast<double>(std::log(number) / std::log(base)));
}

value bucket_of(const call& in) {
  const auto low = in.exact(1);
  const auto width = in.exact(2) - low;
  const auto count = in.integer(3);
  if (count <= 0 || count > INT32_MAX) in.refuse(3, "a positive count of buckets");
  if (width.sign() == 0) in.refuse(2, "two different bounds");
  const auto place = rounded((in.exact(0) - low) * decimal{count} / width, 0, rounding::down);
  return value::integer(*std::clamp(place + decimal{1}, decimal{}, decimal{count + 1}).to_int64());
}

type numeric_like_first(type_list arguments) {
  return arguments[0] == type::number ? type::number
         : is_numeric(arguments[0])   ? type::integer
                                      : type::any;
}

constexpr auto a_number = always<type::number>;

constexpr auto math_table = std::to_array<function>({
    {"abs", {1}, numeric_like_first, absolute_value},
    {"ceil", {1}, numeric_like_first, round_to<rounding::up>},
    {"ceiling", {1}, numeric_like_first, round_to<rounding::up>},
    {"floor", {1}, numeric_like_first, round_to<rounding::down>},
    {"trunc", {1, 2}, numeric_like_first, round_to<rounding::toward_zero>},
    {"round", {1, 2}, a_number, round_to<rounding::nearest>},
    {"sign",
     {1},
     always<type::integer>,
     [](const call& in) { return value::integer(in.exact(0).sign()); }},
    {"width_bucket", {4}, always<type::integer>, bucket_of},
    {"mod", {2}, a_number, modulo},
    {"div", {2}, a_number, whole_quotient},
    {"sqrt", {1}, a_number, root},
    {"^", {2}, a_number, power},
    {"pow", {2}, a_number, power},
    {"power", {2}, a_number, power},
    {"cbrt", {1}, a_number, of_real<::cbrt>},
    {"exp", {1}, a_number, of_real<::exp>},
    {"ln", {1}, a_number, of_real<of_positive<::log>>},
    {"log", {1, 2}, a_number, logarithm},
    {"log10", {1}, a_number, of_real<of_positive<::log10>>},
    {"log2", {1}, a_number, of_real<of_positive<::log2>>},
    {"sin", {1}, a_number, of_real<::sin>},
    {"cos", {1}, a_number, of_real<::cos>},
    {"tan", {1}, a_number, of_real<::tan>},
    {"asin", {1}, a_number, of_real<::asin>},
    {"acos", {1}, a_number, of_real<::acos>},
    {"atan", {1}, a_number, of_real<::atan>},
    {"atan2",
     {2},
     a_number,
     [](const call& in) {
       return give_real(in, std::atan2(in.exact(0).to_double(), in.exact(1).to_double()));
     }},
    {"pi", {0}, a_number, [](const call& in) { return give_real(in, std::numbers::pi); }},
    {"radians",
     {1},
     a_number,
     [](const call& in) {
       return give_real(in, in.exact(0).to_double() * (std::numbers::pi / 180));
     }},
    {"degrees",
     {1},
     a_number,
     [](const call& in) {
       return give_real(in, in.exact(0).to_double() / (std::numbers::pi / 180));
     }},
});

}  // namespace

std::span<const function> math_functions() {
  return math_table;
}

}  // namespace millrace::relational
