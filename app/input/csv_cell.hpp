#pragma once

#include <optional>
#include <string_view>

#include "engine/schema/shape.hpp"

namespace millrace::app {

/// How a file writes its numbers.
struct number_style {
  std::optional<char> decimal_mark;  ///< A point, unless the user says.
  bool comma_is_likely = false;      ///< Semicolons separate cells where the mark is a comma.
};

/// The value that a cell's `text`, which is not empty, spells as one of `types`. It stays text if
/// no type is given. Throws JD2003 if it spells none, or MR2004 if it could spell two numbers.
json::value read_cell(std::string_view text, const value_types& types, const number_style& style);

}  // namespace millrace::app
