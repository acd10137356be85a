#pragma once

#include "app/cli/session.hpp"

namespace millrace::app {

command jobs_command(const session& cli);

}  // namespace millrace::app
