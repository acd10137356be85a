#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

// The command line as data, so that only one file needs CLI11.
namespace millrace::app {

/// Thrown by `parameter::take` for text that it cannot use, or by `command::run` for arguments that
/// do not go together. It says what was expected.
struct bad_argument {
  std::string expected;
};

enum class occurs { once, at_most_once, any_number };

struct parameter {
  /// "NAME" for a positional one, or "-c,--config" for an option.
  std::string names;
  /// What an option's value is called in the help. An option without one is a flag.
  std::string value_name;
  std::string help;
  std::function<void(const std::string&)> take;
  occurs times = occurs::at_most_once;
};

struct command {
  std::string name;
  std::string help;
  std::vector<parameter> parameters;
  std::function<void()> run;
};

/// Gives each argument to its parameter, `globals` being allowed before or after the command, and
/// runs that command. Returns the exit status: 2 after printing a usage error, and otherwise 0.
int run_command_line(int argc, const char* const* argv, const std::vector<parameter>& globals,
                     const std::vector<command>& commands);

}  // namespace millrace::app
