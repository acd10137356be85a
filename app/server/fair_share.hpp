#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "app/server/http.hpp"

namespace millrace::server {

/// Lets each caller have only a few tasks in the pool, so that one's backlog delays only itself.
class fair_share : public std::enable_shared_from_this<fair_share> {
public:
  explicit fair_share(offloader pool) : pool_{std::move(pool)} {}

  /// `task` must not throw.
  void post(const std::string& caller, std::function<void()> task) {
    const std::lock_guard lock{mutex_};
    auto& own = queues_[caller];
    if (own.running == most_running) return own.waiting.push_back(std::move(task));
    ++own.running;
    start(caller, std::move(task));
  }

private:
  static constexpr std::size_t most_running = 4;

  struct caller_queue {
    std::size_t running = 0;
    std::deque<std::function<void()>> waiting;
  };

  void start(const std::string& caller, std::function<void()> task) {
    pool_([self = shared_from_this(), caller, task = std::move(task)] {
      task();
      self->finish(caller);
    });
  }

  void finish(const std::string& caller) {
    const std::lock_guard lock{mutex_};
    auto& own = queues_.at(caller);
    if (!own.waiting.empty()) {
      start(caller, std::move(own.waiting.front()));
      own.waiting.pop_front();
    } else if (--own.running == 0) {
      queues_.erase(caller);
    }
  }

  offloader pool_;
  std::mutex mutex_;
  std::unordered_map<std::string, caller_queue> queues_;
};

}  // namespace millrace::server
