#pragma once

#include <chrono>
#include <stop_token>

#include "config/config.hpp"
#include "millrace/store.hpp"

namespace millrace::app {

struct work_options {
  /// Ends once nothing is running, due or awaiting a retry.
  bool drain = false;
  /// How long commands in progress have to finish, once the work is stopping.
  std::chrono::milliseconds grace{5000};
  /// Called with each failure that the work goes on after.
  std::function<void(std::string_view)> warn;
};

/// Runs the config's commands, relay and follower until `stop`. If one of them can no longer run,
/// it stops the others in good order and throws why.
void work(const store& db, const config& settings, const work_options& options,
          const std::stop_token& stop);

}  // namespace millrace::app
