#include "engine/query/values/value.hpp"

#include <cstring>

#include "engine/json/sort_key.hpp"
#include "engine/query/values/json_form.hpp"
#include "millrace/error.hpp"

namespace millrace::relational {
namespace {

// Kinds that compare by value share a rank.
kind rank_of(value one) {
  return one.is_numeric() ? kind::integer : one.is_time() ? kind::date : one.type();
}

int sign_of(std::strong_ordering order) {
  return std::is_lt(order) ? -1 : std::is_gt(order) ? 1 : 0;
}

std::uint64_t hash_wide(int128 number) {
  return mix(static_cast<std::uint64_t>(number) ^ mix(static_cast<std::uint64_t>(number >> 64)));
}

}  // namespace

value value::number(const decimal& exact, arena& memory) {
  if (!exact.fits_double())
    fail_value("the result is too large for a number; scale its operands down");
  if (exact.coefficient >= INT64_MIN && exact.coefficient <= INT64_MAX)
    return small_decimal(static_cast<std::int64_t>(exact.coefficient), exact.scale);
  const auto bytes =
      memory.copy({reinterpret_cast<const char*>(&exact.coefficient), sizeof exact.coefficient});
  return {kind::wide_decimal, reinterpret_cast<std::intptr_t>(bytes.data()),
          sizeof exact.coefficient, exact.scale};
}

value value::time(kind which, int128 micros) {
  constexpr auto year_0 = -719'528 * micros_per_day;
  constexpr auto year_10000 = 2'932'897 * micros_per_day;
  if (micros < year_0 || micros >= year_10000)
    fail_value("the time is outside the years 0 to 9999");
  return {which, static_cast<std::int64_t>(micros)};
}

value value::of_interval(const interval& length) {
  constexpr std::int64_t most_months = (1 << 23) - 1;
  if (std::abs(length.months) > most_months || std::abs(length.days) > INT32_MAX)
    fail_value("the interval is too long");
  return {kind::interval, length.micros, static_cast<std::uint32_t>(length.days),
          static_cast<int>(length.months)};
}

decimal value::wide() const {
  decimal exact{0, scale()};
  std::memcpy(&exact.coefficient, bytes().data(), sizeof exact.coefficient);
  return exact;
}

int compare_unlike(value a, value b) {
  if (a.is_numeric() && b.is_numeric()) return sign_of(a.as_decimal() <=> b.as_decimal());
  if (rank_of(a) != rank_of(b)) return sign_of(rank_of(a) <=> rank_of(b));
  if (a.is_time()) return sign_of(a.bits() <=> b.bits());
  if (a.type() == kind::interval)
    return sign_of(a.as_interval().length() <=> b.as_interval().length());
  if (a.is_null() || a.bytes() == b.bytes()) return 0;
  return sort_key(as_json(a)).compare(sort_key(as_json(b)));
}

std::uint64_t hash_general(value one) {
  if (one.is_text()) return std::hash<std::string_view>{}(one.bytes());
  if (one.is_structured()) return std::hash<std::string>{}(sort_key(as_json(one)));
  if (one.type() == kind::interval) return hash_wide(one.as_interval().length());
  if (!one.is_numeric()) return mix(static_cast<std::uint64_t>(one.bits()) + 1);
  const auto exact = one.as_decimal().reduced();
  if (const auto whole = exact.to_int64()) return hash(value::integer(*whole));
  return hash_wide(exact.coefficient) + static_cast<std::uint64_t>(exact.scale);
}

void fail_value(std::string reason) {
  throw error{errc::query_type, std::move(reason)};
}

}  // namespace millrace::relational
