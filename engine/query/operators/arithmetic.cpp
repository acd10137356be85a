#include <array>
#include <cmath>

#include <fmt/format.h>

#include "engine/json/exact_sum.hpp"
#include "engine/json/pointer.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/query/real.hpp"

// Whole numbers that 64 bits hold are computed exactly and rounded once if the result is not one.
// Any other operand makes it double arithmetic.
namespace millrace::query {
namespace {

using wide = boost::int128_type;

std::optional<wide> whole(const json::value& number) {
  if (number.is_int64()) return number.get_int64();
  if (number.is_uint64()) return number.get_uint64();
  const double real = number.get_double();
  if (real < -0x1p63 || real >= 0x1p64 || real != std::trunc(real)) return std::nullopt;
  return static_cast<wide>(real);
}

item from_whole(wide value) {
  if (value < INT64_MIN || value > UINT64_MAX) return item::number(static_cast<double>(value));
  if (value <= INT64_MAX) return item::integer(static_cast<std::int64_t>(value));
  return item::copy_number(json::value(static_cast<std::uint64_t>(value)));
}

struct sum {
  static item of(wide a, wide b) { return from_whole(a + b); }
  static double of(double a, double b) { return a + b; }
};

struct difference {
  static item of(wide a, wide b) { return from_whole(a - b); }
  static double of(double a, double b) { return a - b; }
};

struct product {
  static item of(wide a, wide b) {
    wide result = 0;
    if (!__builtin_mul_overflow(a, b, &result)) return from_whole(result);
    // Only two large positive factors overflow, and their product fits without a sign.
    using unsigned_wide = boost::uint128_type;
    return item::number(
        static_cast<double>(static_cast<unsigned_wide>(a) * static_cast<unsigned_wide>(b)));
  }
  static double of(double a, double b) { return a * b; }
};

struct quotient {
  static item of(wide a, wide b) {
    if (b == 0) return item::number(of(static_cast<double>(a), 0.0));
    exact_sum dividend;
    dividend.add(*from_whole(a), b < 0 ? -1 : 1);
    return item::copy_number(dividend.mean(static_cast<std::uint64_t>(b < 0 ? -b : b)));
  }
  static double of(double a, double b) { return a / b; }
};

struct whole_quotient {
  static item of(wide a, wide b) { return from_whole(a / b); }
  static double of(double a, double b) { return std::trunc(a / b); }
};

struct modulus {
  static item of(wide a, wide b) { return from_whole(a % b); }
  static double of(double a, double b) { return std::fmod(a, b); }
};

template <class Operation>
item apply(const json::value& a, const json::value& b) {
  if (const auto left = whole(a))
    if (const auto right = whole(b)) return Operation::of(*left, *right);
  return item::number(Operation::of(real_of(a), real_of(b)));
}

template <class Operation, bool RefusesZero = false>
item binary(const operands& args) {
  const auto a = args.number(0);
  if (!a) return {};
  const auto b = args.number(1);
  if (!b) return {};
  if (RefusesZero && exact_value(*b) == 0)
    fail(errc::query_division_by_zero,
         fmt::format("{} by zero; test the divisor with $if first", args.applied.op->name),
         child_pointer(args.site.doc_path, args.applied.op->name));
  return apply<Operation>(*a, *b);
}

item negate(const operands& args) {
  const auto a = args.number(0);
  return a ? apply<difference>(*item::integer(0), *a) : item{};
}

constexpr auto arithmetic_table = std::to_array<operator_def>({
    {"$add", {2}, maybe, binary<sum>},
    {"$sub", {2}, maybe, binary<difference>},
    {"$mul", {2}, maybe, binary<product>},
    {"$div", {2}, maybe, binary<quotient>},
    {"$idiv", {2}, maybe, binary<whole_quotient, true>},
    {"$mod", {2}, maybe, binary<modulus, true>},
    {"$neg", bare_operand, maybe, negate},
});

}  // namespace

std::span<const operator_def> arithmetic_operators() {
  return arithmetic_table;
}

}  // namespace millrace::query
