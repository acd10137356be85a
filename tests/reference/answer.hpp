#pragma once

#include <optional>
#include <string>
#include <vector>

#include "millrace/json.hpp"

namespace millrace::reference {

/// What PostgreSQL answered, as JSON values.
struct answer {
  /// How closely a store's cell must match.
  enum class match {
    exact,    ///< A number to a double's precision, and anything else in full.
    binary,   ///< To nine digits, since PostgreSQL rounded at each step.
    instant,  ///< As exact, but a time may be written with any offset.
  };

  struct column {
    std::string name;
    match rule = match::exact;
  };

  std::vector<column> columns;
  std::vector<json::array> rows;
};

/// Says how a store's result differs from `expected`, if it does. The rows may come in any order
/// that leaves the columns in `sorted_by` as they are in `expected`.
std::optional<std::string> difference(const json::array& result, const answer& expected,
                                      const std::vector<std::size_t>& sorted_by = {});

}  // namespace millrace::reference
