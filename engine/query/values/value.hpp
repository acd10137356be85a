#pragma once

#include <algorithm>
#include <chrono>

#include "engine/query/values/arena.hpp"
#include "engine/query/values/decimal.hpp"

namespace millrace::relational {

/// In the order in which they sort. Booleans and numbers sort together, and so do all times.
enum class kind : std::uint8_t {
  null,
  boolean,
  integer,
  decimal,
  wide_decimal,  ///< One whose coefficient 64 bits do not hold.
  date,
  timestamp,
  timestamptz,
  interval,
  text,
  array,
  object,
};

inline constexpr std::int64_t micros_per_second = 1'000'000;
inline constexpr std::int64_t micros_per_day = 86'400 * micros_per_second;

/// A length of time in the three parts that do not convert into one another everywhere.
struct interval {
  std::int64_t months = 0;
  std::int64_t days = 0;
  std::int64_t micros = 0;

  /// For comparing: a month counts as 30 days.
  int128 length() const { return int128{months * 30 + days} * micros_per_day + micros; }
};

/// One SQL value. It is plain bytes: text, JSON and wide decimals point into memory that someone
/// else owns, so whoever holds a value for longer than a batch calls `kept_in`.
class value {
public:
  /// `value{}` is NULL.
  value() = default;

  static value boolean(bool truth) { return {kind::boolean, truth ? 1 : 0}; }
  static value integer(std::int64_t whole) { return {kind::integer, whole}; }
  static value small_decimal(std::int64_t coefficient, int scale) {
    return {kind::decimal, coefficient, 0, scale};
  }
  /// Throws JQ2001 past a double's range, since no result could hold it.
  static value number(const decimal& exact, arena& memory);
  /// Of any kind of time, in microseconds since 1970. Throws JQ2001 outside the years 0 to 9999.
  static value time(kind which, int128 micros);
  static value instant(std::chrono::sys_time<std::chrono::microseconds> when) {
    return time(kind::timestamptz, when.time_since_epoch().count());
  }
  /// Throws JQ2001 for one of more than some hundred thousand years.
  static value of_interval(const interval& length);

  /// JSON's null, for query documents, which tell it from a missing value. No object is one byte.
  static value json_null() { return borrowing(kind::object, " ").as_lasting(); }

  /// These borrow their bytes. An array's or an object's are the JSONB of its contents.
  static value text(std::string_view bytes) { return borrowing(kind::text, bytes); }
  static value borrowing(kind which, std::string_view bytes) {
    return {which, reinterpret_cast<std::intptr_t>(bytes.data()),
            static_cast<std::uint32_t>(bytes.size())};
  }

  kind type() const { return static_cast<kind>(tag_ & kind_mask); }
  bool is_null() const { return type() == kind::null; }
  bool is_text() const { return type() == kind::text; }
  bool is_numeric() const { return type() >= kind::boolean && type() <= kind::wide_decimal; }
  bool is_time() const { return type() >= kind::date && type() <= kind::timestamptz; }
  bool is_structured() const { return type() >= kind::array; }
  /// Whether it is numeric, and `bits` and `scale` say all of it.
  bool is_small() const { return type() >= kind::boolean && type() <= kind::decimal; }
  bool borrows() const { return type() >= kind::text || type() == kind::wide_decimal; }

  /// A boolean's 0 or 1, an integer, a small decimal's coefficient, or a time's microseconds.
  std::int64_t bits() const { return bits_; }
  int scale() const { return tag_ >> scale_shift; }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(bits_), size_};  // NOLINT(performance-no-int-to-ptr)
  }
  decimal as_decimal() const { return is_small() ? decimal{bits_, scale()} : wide(); }
  interval as_interval() const { return {scale(), static_cast<std::int32_t>(size_), bits_}; }

  /// Whether `bits` alone orders the two.
  bool is_like(value other) const {
    return tag_ == other.tag_ && type() < kind::interval && !borrows();
  }

  /// A copy that stays valid while `memory` does.
  value kept_in(arena& memory) const {
    return borrows() && (tag_ & lasting) == 0 ? pointing_to(memory.copy(bytes())) : *this;
  }

  /// A promise that its bytes outlive the query, so that nobody need copy them.
  value as_lasting() const {
    auto same = *this;
    if (borrows()) same.tag_ |= lasting;
    return same;
  }

  /// The same value, with a copy of its bytes.
  value pointing_to(std::string_view copied) const {
    return {type(), reinterpret_cast<std::intptr_t>(copied.data()), size_, scale()};
  }

private:
  static constexpr std::int32_t kind_mask = 0x0f;
  static constexpr std::int32_t lasting = 0x10;
  static constexpr int scale_shift = 8;

  value(kind which, std::int64_t bits, std::uint32_t size = 0, int scale = 0)
      : bits_{bits}, size_{size}, tag_{static_cast<std::int32_t>(which) | scale << scale_shift} {}

  decimal wide() const;

  std::int64_t bits_;
  std::uint32_t size_;  // Or an interval's days.
  std::int32_t tag_;    // The kind, and a decimal's scale or an interval's months.
};

int compare_unlike(value a, value b);
std::uint64_t hash_general(value one);

/// SQL's one order: negative if `a` comes first. NULL is least, and booleans are 0 and 1.
inline int compare(value a, value b) {
  if (a.is_like(b)) return a.bits() < b.bits() ? -1 : a.bits() > b.bits() ? 1 : 0;
  if (a.is_text() && b.is_text()) return a.bytes().compare(b.bytes());
  return compare_unlike(a, b);
}

/// As `compare(a, b) == 0`.
inline bool equal(value a, value b) {
  if (a.is_like(b)) return a.bits() == b.bits();
  if (a.is_text() && b.is_text()) return a.bytes() == b.bytes();
  return compare_unlike(a, b) == 0;
}

/// Whether GROUP BY puts them together. It keeps `true` apart from 1.
inline bool same_group(value a, value b) {
  return equal(a, b) && (a.type() == kind::boolean) == (b.type() == kind::boolean);
}

inline std::uint64_t mix(std::uint64_t bits) {
  bits *= 0x9E37'79B9'7F4A'7C15;
  return bits ^ (bits >> 32);
}

/// Equal values have equal hashes.
inline std::uint64_t hash(value one) {
  if (one.type() == kind::integer) return mix(static_cast<std::uint64_t>(one.bits()));
  return hash_general(one);
}

/// Fails the query with JQ2001. The evaluator adds the place.
[[noreturn]] void fail_value(std::string reason);

}  // namespace millrace::relational
