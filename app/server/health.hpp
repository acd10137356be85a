#pragma once

#include <coroutine>
#include <mutex>

#include "app/server/http.hpp"
#include "millrace/store.hpp"

namespace millrace::server {

/// Answers `/healthz` by trying a write. Anyone may ask, so requests share one attempt, and a
/// success stands for a moment.
class health : public std::enable_shared_from_this<health> {
public:
  explicit health(const store& db) : db_{db} {}

  std::variant<response, future<response>> check();

  /// Makes the next check try a write again. Call it when a request fails through the server's
  /// fault.
  void invalidate();

private:
  using clock = std::chrono::steady_clock;

  /// A request that waits for the attempt in progress. It is resumed with the attempt's failure.
  struct waiter {
    health& owner;
    std::coroutine_handle<> request;
    std::exception_ptr failure;

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<> suspended);
    std::exception_ptr await_resume() const { return failure; }
  };

  /// The caller holds the mutex.
  future<response> answer_after_attempt();
  void probe();
  void finish(const std::exception_ptr& failure);

  const store& db_;
  std::mutex mutex_;
  std::vector<waiter*> waiting_;  // Not empty while an attempt runs.
  clock::time_point began_;
  clock::time_point healthy_until_;
};

}  // namespace millrace::server
