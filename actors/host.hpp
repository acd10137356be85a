#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "engine/environment.hpp"

namespace caf {
class actor_system;
}

namespace millrace {

using steady_time = std::chrono::steady_clock::time_point;

/// Where a store's actors run: on threads and the real clock, or stepped by a simulation.
class host : public environment {
public:
  virtual caf::actor_system& system() = 0;

  /// Whether an actor that blocks can have a thread to itself.
  virtual bool has_threads() const = 0;

  virtual steady_time steady_now() = 0;

  /// Waits for `done`, which `lock` guards and `signal` announces. Every wait goes through here.
  virtual void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                    const std::function<bool()>& done) = 0;
};

std::shared_ptr<host> make_threaded_host();

}  // namespace millrace
