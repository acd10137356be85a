#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "millrace/json.hpp"

namespace millrace::relational {

__extension__ using int128 = __int128;

/// The number `coefficient` × 10^-`scale`. The point floats, so it spans a double's range. A result
/// is exact if 38 digits hold it, and otherwise rounded, with halves away from zero.
struct decimal {
  static constexpr int max_digits = 38;

  int128 coefficient = 0;
  int scale = 0;

  /// Reads `-12.50` or `+.5e3`. Gives nothing for other text, or beyond a double's range.
  static std::optional<decimal> parse(std::string_view text);
  /// The decimal that a finite double prints as.
  static decimal of_double(double number);
  static decimal of_json(const json::value& number);

  /// The nearest double, which is infinite if this is too large for one.
  double to_double() const;
  /// The value, if it is whole and 64 bits hold it.
  std::optional<std::int64_t> to_int64() const;
  /// An integer if 64 bits hold it, and otherwise the nearest double.
  json::value to_json() const;
  /// With no trailing zeros, and an exponent only where JSON would write one for a fraction.
  std::string text() const;

  /// The same number with no trailing zeros in its coefficient.
  decimal reduced() const;
  /// How many digits lie before the point. It is 0 for 0.5, and -1 for 0.05.
  int magnitude() const;
  int sign() const { return coefficient > 0 ? 1 : coefficient < 0 ? -1 : 0; }
  bool fits_double() const;
};

/// 10^`exponent`, for 0 to 38.
int128 power_of_ten(int exponent);

decimal operator+(const decimal& a, const decimal& b);
decimal operator*(const decimal& a, const decimal& b);
/// `b` is not zero.
decimal operator/(const decimal& a, const decimal& b);
/// Has the sign of `a`. `b` is not zero.
decimal operator%(const decimal& a, const decimal& b);
std::strong_ordering operator<=>(const decimal& a, const decimal& b);

inline decimal operator-(const decimal& a) {
  return {-a.coefficient, a.scale};
}

inline decimal operator-(const decimal& a, const decimal& b) {
  return a + -b;
}

inline bool operator==(const decimal& a, const decimal& b) {
  return std::is_eq(a <=> b);
}

enum class rounding { nearest, toward_zero, down, up };

/// `number` with `places` digits after the point. A negative count rounds to tens, hundreds...
decimal rounded(const decimal& number, int places, rounding how = rounding::nearest);

/// `number` is not negative.
decimal square_root(const decimal& number);

/// A sum that is exact however many digits it needs, so the order of its terms does not matter.
class decimal_sum {
public:
  void add(const decimal& term) {
    int128 next = 0;
    if (term.scale == scale_ && !__builtin_add_overflow(small_, term.coefficient, &next))
      small_ = next;
    else
      add_rescaled(term);
  }

  void add(const decimal_sum& other);
  void multiply(std::int64_t factor);
  decimal total() const { return quotient(1); }
  /// The total divided by `count`, rounded once.
  decimal quotient(std::int64_t count) const;

  /// As bytes, for a view's state. `load` consumes them from `rest`.
  void save(std::string& out) const;
  void load(std::string_view& rest);

private:
  struct big;

  void add_rescaled(const decimal& term);

  // The sum is both parts together. Nearly all fit the first.
  int128 small_ = 0;
  int scale_ = 0;
  std::shared_ptr<const big> big_;
};

}  // namespace millrace::relational
