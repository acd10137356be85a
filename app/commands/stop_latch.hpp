#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stop_token>
#include <utility>

namespace millrace::app {

/// Waits for `span`, or until `stop`.
inline void pause(std::chrono::nanoseconds span, const std::stop_token& stop) {
  std::mutex unshared;
  std::unique_lock lock{unshared};
  std::condition_variable_any{}.wait_for(lock, stop, span, [] { return false; });
}

/// Lets a command wait for work on other threads to end. The first call of `end` sets the outcome.
class stop_latch {
public:
  void end(std::exception_ptr failure = nullptr) {
    const std::lock_guard lock{mutex_};
    if (!std::exchange(ended_, true)) failure_ = std::move(failure);
    changed_.notify_all();
  }

  /// Waits for `end` or for `stop`, and returns the failure, if there is one.
  std::exception_ptr wait(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, stop, [this] { return ended_; });
    ended_ = true;
    return failure_;
  }

private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace millrace::app
