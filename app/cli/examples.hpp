#pragma once

#include <string>
#include <string_view>

namespace millrace::app {

/// The examples that end a command's help, or the program's if `command` is empty.
std::string examples_for(std::string_view command);

}  // namespace millrace::app
