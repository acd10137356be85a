#pragma once

#include <spdlog/logger.h>

#include "actors/actor_group.hpp"
#include "sim/node.hpp"

namespace millrace::test {

/// The actors of one simulated process, with no store.
struct virtual_host {
  virtual_host(std::shared_ptr<sim::machine> world, std::string name)
      : host{std::make_shared<sim::node>(std::move(world), std::move(name))} {}
  virtual_host(const virtual_host&) = delete;
  virtual_host& operator=(const virtual_host&) = delete;
  ~virtual_host() { group.stop_all(); }

  /// Runs every process's actors and timers for `span` of virtual time.
  void advance(std::chrono::nanoseconds span) const { host->world().loop.sleep(span); }

  std::shared_ptr<sim::node> host;
  spdlog::logger logger{"test"};
  actor_group group{*host, logger};
};

}  // namespace millrace::test
