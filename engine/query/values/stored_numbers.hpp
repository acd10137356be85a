#pragma once

#include "engine/bytes.hpp"
#include "engine/query/values/decimal.hpp"
#include "millrace/error.hpp"

// Signed numbers in a view's stored state. Each reader consumes its field from `rest`.
namespace millrace::relational {

/// Throws for a field that was cut short.
template <class T>
T intact(std::optional<T> field) {
  if (!field) throw error{errc::database, "the stored state of a view is damaged"};
  return *std::move(field);
}

/// In zigzag form, so that a small negative number is short too.
inline void append_integer(std::string& out, std::int64_t number) {
  append_varint(out,
                static_cast<std::uint64_t>(number) << 1 ^ static_cast<std::uint64_t>(number >> 63));
}

inline std::int64_t take_integer(std::string_view& rest) {
  const auto zigzag = intact(take_varint(rest));
  return static_cast<std::int64_t>(zigzag >> 1 ^ -(zigzag & 1));
}

/// The low half counts as signed, so the high half of most coefficients is 0.
inline void append_decimal(std::string& out, const decimal& number) {
  const auto low = static_cast<std::int64_t>(number.coefficient);
  append_integer(out, low);
  append_integer(out, static_cast<std::int64_t>((number.coefficient - low) >> 64));
  append_integer(out, number.scale);
}

inline decimal take_decimal(std::string_view& rest) {
  const auto low = take_integer(rest);
  const auto high = take_integer(rest);
  return {(int128{high} << 64) + low, static_cast<int>(take_integer(rest))};
}

}  // namespace millrace::relational
