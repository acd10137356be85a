#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "config/config.hpp"

namespace millrace::app {

struct command_outcome {
  std::string output;
  /// Why it did not succeed, with the end of its standard error. Absent if it exited with 0.
  std::optional<std::string> failure;
  std::optional<int> status;  ///< If it exited by itself.
  bool cancelled = false;     ///< Whether the failure is that it was cancelled.
};

/// Whether a program could not start only for want of descriptors, processes or memory.
bool is_shortage(const error& failure);

/// Runs a user's program: without a shell, and in a process group that does not outlive the call.
class command_runner {
public:
  explicit command_runner(external_command command) : command_{std::move(command)} {}

  /// Feeds it `input`, passes its standard error on to ours, and waits. A timeout, a cancellation
  /// or more output than a document's limit brings SIGTERM, and a second later SIGKILL. Any number
  /// of threads may call this, if SIGPIPE is ignored. Throws MR2004 if the program cannot start.
  /// `variables`, each `NAME=value`, are set in its environment.
  command_outcome run(std::string_view input, const std::stop_token& cancel = {},
                      const std::vector<std::string>& variables = {}) const;

private:
  external_command command_;
};

}  // namespace millrace::app
