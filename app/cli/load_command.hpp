#pragma once

#include "app/cli/session.hpp"

namespace millrace::app {

command load_command(const session& cli);

}  // namespace millrace::app
