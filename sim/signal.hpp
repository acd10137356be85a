#pragma once

#include <map>

#include "actors/actor_host.hpp"

namespace millrace::sim {

/// The signals between the stores of one machine.
class signal_registry {
public:
  /// `host` is the store's, and outlives the signal.
  std::unique_ptr<shared_signal> open(actor_host& host, const std::string& database);

private:
  class endpoint;
  struct counters {
    std::uint64_t commits = 0;
    std::uint64_t job_changes = 0;
  };

  std::map<std::string, counters> by_database_;
};

}  // namespace millrace::sim
