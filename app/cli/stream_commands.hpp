#pragma once

#include "app/cli/session.hpp"

namespace millrace::app {

command changes_command(const session& cli);
command consumers_command(const session& cli);
command work_command(const session& cli);
command serve_command(const session& cli);

}  // namespace millrace::app
