#pragma once

#include <string>

#include "millrace/json.hpp"

namespace millrace {

/// Appends bytes whose memcmp order is a total order over JSON: absent (a null pointer), null,
/// false, true, numbers by value with NaN least, strings by code point, arrays by element, objects
/// by sorted member. Two keys are equal exactly when their values group together, and no key is a
/// prefix of another, so keys can be joined, or inverted to descend. Files hold these bytes: the
/// encoding must never change.
void append_sort_key(std::string& out, const json::value* value);

/// A copy with every object's members in order: one spelling for all values that group together.
json::value with_sorted_members(const json::value& value);

inline std::string sort_key(const json::value& value) {
  std::string key;
  append_sort_key(key, &value);
  return key;
}

/// No key starts with this.
inline constexpr char past_every_key = '\xFF';

}  // namespace millrace
