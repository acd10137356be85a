#pragma once

#include "app/cli/session.hpp"

namespace millrace::app {

/// `--var`, which adds to `values`.
parameter variable_option(json::object& values);

command query_command(const session& cli);

}  // namespace millrace::app
