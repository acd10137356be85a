#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "config/config.hpp"

namespace millrace::app {

struct command_outcome {
  enum class verdict {
    succeeded,
    failed,
    gave_up,      ///< It exited with 100: trying again is no use.
    deferred,     ///< It exited with 75, to be run again after `delay`.
    interrupted,  ///< It was cancelled, or failed during a stop. Its work is not at fault.
  };

  verdict how = verdict::succeeded;
  std::string output;
  std::string reason;  ///< Why it failed or gave up, with the end of its standard error.
  std::chrono::milliseconds delay{0};
};

/// What a command printed if that is JSON, or else its last line if that is.
std::optional<json::value> response_in(std::string_view printed);

/// Whether a program could not start only for want of descriptors, processes or memory.
bool is_resource_shortage(const error& failure);

/// Runs a user's program. It gets no shell, only the three standard descriptors, and none of
/// Millrace's secrets. Its process group is killed when the call or this process ends.
class command_runner {
public:
  /// `stopping` says that this process has been told to stop.
  command_runner(external_command command, std::stop_token stopping)
      : command_{std::move(command)}, stopping_{std::move(stopping)} {}

  /// Feeds it `input`, passes its standard error on to ours, and waits. A timeout, a cancellation
  /// or more output than a document's limit brings SIGTERM, and a second later SIGKILL. Any number
  /// of threads may call this, if SIGPIPE is ignored. Throws MR2004 if the program cannot start.
  /// `variables`, each `NAME=value`, are set in its environment.
  command_outcome run(std::string_view input, const std::stop_token& cancel = {},
                      const std::vector<std::string>& variables = {}) const;

private:
  external_command command_;
  std::stop_token stopping_;
};

}  // namespace millrace::app
