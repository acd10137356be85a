#pragma once

#include <string>

#include "app/cli/session.hpp"

namespace millrace::app {

/// The query that an argument spells or names: SQL, JSON, a JSONPath, `@file` or `-`.
json::value read_query(const std::string& argument);

/// `--var`, which adds to `values`.
parameter variable_option(json::object& values);

command query_command(const session& cli);

}  // namespace millrace::app
