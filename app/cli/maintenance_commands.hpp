#pragma once

#include "app/cli/session.hpp"

namespace millrace::app {

/// `delete`, `update`, `migrate`, `backup`, `restore`, `drop` and `status`.
std::vector<command> maintenance_commands(const session& cli);

}  // namespace millrace::app
