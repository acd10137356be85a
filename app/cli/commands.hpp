#pragma once

#include <vector>

#include "app/cli/arguments.hpp"
#include "app/cli/session.hpp"

namespace millrace::app {

/// Every command, in the order of the help. Each ties its arguments to a function of app/commands.
std::vector<command> all_commands(const session& cli);

}  // namespace millrace::app
