#pragma once

#include <string>

#include "app/cli/session.hpp"

namespace millrace::app {

/// The query that an argument spells or names: SQL, JSON, a JSONPath, `@file` or `-`.
json::value read_query(const std::string& argument);

/// The JSON that an argument spells or names. An error about its syntax says what was `expected`.
json::value read_json(const std::string& argument, std::string_view expected);

/// `--var`, which adds to `values`.
parameter variable_option(json::object& values);

command query_command(const session& cli);

}  // namespace millrace::app
