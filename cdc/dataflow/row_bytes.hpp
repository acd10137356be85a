#pragma once

#include "engine/query/plan/plan.hpp"

// SQL values as the bytes that a circuit passes on and stores. docs/file-format.md describes them.
namespace millrace::relational::dataflow {

/// Appends bytes from which `take_value` gives back just the same value.
void append_value(std::string& out, value one);
/// The value may borrow from `rest`.
value take_value(std::string_view& rest, arena& memory);

/// Appends bytes that sort as `compare` does, and are equal for equal values. None start with 0xFF,
/// or are a prefix of another value's, so the bytes of several values can be joined.
void append_order(std::string& out, value one);
void append_order(std::string& out, value one, const sort_key& direction);
/// As `append_order`, but `true` differs from 1, as in GROUP BY.
void append_group(std::string& out, value one);

/// A bound above every key that starts with `prefix`, and below any other that follows it.
inline std::string past(std::string prefix) {
  return prefix += '\xFF';
}

}  // namespace millrace::relational::dataflow
