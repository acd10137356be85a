#pragma once

#include <deque>
#include <limits>
#include <vector>

#include "actors/actor_group.hpp"

namespace millrace {

/// Actors for work that blocks. They are started as they are needed, and all but one end when they
/// have been idle for a while. Tasks start in order. One that throws is logged and dropped. A pool
/// must outlive its group's actors. While the system has no thread to give, tasks wait.
class worker_pool {
public:
  /// With no `max_workers`, a task never waits for another. That suits users' code, which may block
  /// on anything, provided that whoever posts it limits how much is in flight.
  worker_pool(actor_group& group, const char* name,
              std::size_t max_workers = std::numeric_limits<std::size_t>::max());

  /// Once the pool has drained, runs `task` on this thread instead.
  void post(std::function<void()> task);

  /// Waits until fewer than `limit` tasks have yet to start. Returns false after `patience`.
  bool wait_for_room(std::size_t limit, std::chrono::nanoseconds patience);

  /// Waits until no task is waiting or running, and then lets its actors go.
  void drain();

  /// Whether the caller is one of its tasks.
  bool runs_caller() const { return working_.is_set(); }

private:
  void wake_worker();
  void add_worker();
  void retry_threads();
  void serve(std::size_t worker);
  void shrink_later();
  void shrink();

  actor_group& group_;
  const char* name_;
  std::size_t max_workers_;
  task_flag working_;

  std::mutex mutex_;
  std::condition_variable all_idle_;
  std::condition_variable task_started_;
  std::deque<std::function<void()>> tasks_;
  std::map<std::size_t, queue_worker> workers_;
  std::size_t next_worker_ = 0;
  std::deque<std::size_t> idle_;  // The last is woken first, so the longest idle are in front.
  std::size_t running_ = 0;
  std::size_t spare_ = 0;  // The fewest that have been idle since `shrink_later`.
  bool drained_ = false;
  timer shrink_timer_{group_, [this] { shrink(); }};
  timer retry_timer_{group_, [this] { retry_threads(); }};
};

}  // namespace millrace
