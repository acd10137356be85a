#pragma once

#include <deque>
#include <vector>

#include "actors/actor_group.hpp"

namespace millrace {

/// Up to a fixed number of actors for work that blocks, started as they are needed. Tasks start in
/// order. One that throws is logged and dropped.
class worker_pool {
public:
  worker_pool(actor_group& group, const char* name, std::size_t max_workers);

  /// Once the pool has drained, runs `task` on this thread instead.
  void post(std::function<void()> task);

  /// Waits until no task is waiting or running, and then lets its actors go.
  void drain();

  /// Whether the caller is one of its tasks.
  bool runs_caller() const { return working_.holds_caller(); }

private:
  void serve(std::size_t worker);

  actor_group& group_;
  const char* name_;
  std::size_t max_workers_;
  region working_;

  std::mutex mutex_;
  std::condition_variable all_idle_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::function<void()>> wake_;  // By worker.
  std::vector<std::size_t> idle_;
  bool drained_ = false;
};

}  // namespace millrace
