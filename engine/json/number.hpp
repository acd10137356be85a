#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "millrace/json.hpp"

// A JSON number is its mathematical value. Whether Boost holds it as an int64, a uint64 or a double
// must never change a result, because a stored 2.0 comes back as 2.
namespace millrace {

static_assert(std::numeric_limits<long double>::digits >= 64);

/// The value of a number, which a long double holds exactly whatever its kind.
inline long double exact_value(const json::value& number) {
  if (number.is_int64()) return static_cast<long double>(number.get_int64());
  if (number.is_uint64()) return static_cast<long double>(number.get_uint64());
  return number.get_double();
}

inline std::partial_ordering compare_numbers(const json::value& a, const json::value& b) {
  if (a.is_int64() && b.is_int64()) return a.get_int64() <=> b.get_int64();
  return exact_value(a) <=> exact_value(b);
}

/// `value` as an integer if it is whole and 64 bits hold it, and otherwise as it is.
json::value canonical_number(double value);

/// The value as an int64, if it is a whole number in that range.
std::optional<std::int64_t> to_int64(const json::value& value);

/// `a + b`, as decimals, and then rounded once.
json::value add_numbers(const json::value& a, const json::value& b);

/// The number `digits` * 10^`exponent`.
struct decimal_digits {
  std::int64_t digits;
  int exponent;
};

/// The decimal that a finite double prints as.
decimal_digits shortest_decimal(double number);

/// Reads a JSON number, or returns nothing if a double's range does not hold it.
std::optional<json::value> parse_number(std::string_view text);

/// Appends a finite number: every digit of a 64-bit integer, else the shortest digits that read
/// back the same, with an exponent only below 1e-6 or from 1e21.
void append_number(std::string& out, const json::value& number);

}  // namespace millrace
