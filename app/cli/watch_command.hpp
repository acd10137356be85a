#pragma once

#include "app/cli/session.hpp"

namespace millrace::app {

command watch_command(const session& cli);

}  // namespace millrace::app
