#pragma once

#include "actors/actor_host.hpp"

namespace millrace {

/// Lets any thread wake one that waits on the host's clock.
class wait_event {
public:
  void set() {
    const std::lock_guard lock{mutex_};
    is_set_ = true;
    signal_.notify_one();
  }

  /// Returns whether it was set within `patience`, and clears it.
  bool wait_for(actor_host& host, std::chrono::nanoseconds patience) {
    std::unique_lock lock{mutex_};
    host.wait_for(lock, signal_, patience, [&] { return is_set_; });
    return std::exchange(is_set_, false);
  }

private:
  std::mutex mutex_;  // The waiter is a user's thread, which has no mailbox.
  std::condition_variable signal_;
  bool is_set_ = false;
};

}  // namespace millrace
