#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "millrace/json.hpp"

// Exact comparisons of values, for `enum`, `uniqueItems` and `multipleOf`.
namespace millrace::schema {

/// A set under `json_equal`.
class value_set {
public:
  value_set() = default;
  explicit value_set(const json::array& values);

  /// Returns whether `value` is new.
  bool insert(const json::value& value);
  bool contains(const json::value& value) const;

private:
  std::set<std::string, std::less<>> strings_;  // Apart, so that finding one allocates nothing.
  std::set<std::string> others_;
};

/// The position of the first item that equals an earlier one.
std::optional<std::size_t> first_repeat(const json::array& items);

/// The size of a finite number as it is written, in which 19.99 is a multiple of 0.01.
class decimal {
public:
  explicit decimal(const json::value& number);

  /// `divisor` must not be zero.
  bool is_multiple_of(const decimal& divisor) const;

private:
  std::uint64_t digits_ = 0;  // With no trailing zero.
  int exponent_ = 0;
};

}  // namespace millrace::schema
