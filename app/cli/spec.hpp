#pragma once

#include <string>
#include <string_view>

#include "millrace/json.hpp"

// Arguments that spell a value, or name its file as `@FILE` or `-`. An error names that file.
namespace millrace::app {

/// SQL, a JSONPath or a JSON document.
json::value read_query(const std::string& argument);

/// As `read_query`, or a condition in SQL.
json::value read_condition(const std::string& argument);

/// An error about its syntax says what was `expected`.
json::value read_json(const std::string& argument, std::string_view expected);

}  // namespace millrace::app
