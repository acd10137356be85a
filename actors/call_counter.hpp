#pragma once

#include <memory>

#include "actors/actor_host.hpp"
#include "millrace/error.hpp"

namespace millrace {

/// Counts the calls in progress, so that closing can refuse new ones and wait for the rest.
class call_counter {
  struct leave {
    void operator()(call_counter* entered) const {
      const std::lock_guard lock{entered->mutex_};
      if (--entered->inside_ == 0 && entered->closed_) entered->emptied_.notify_all();
    }
  };

public:
  using guard = std::unique_ptr<call_counter, leave>;

  /// Throws MR2005 once `close` has been called.
  guard enter() {
    const std::lock_guard lock{mutex_};
    if (closed_) throw error{errc::closed, "the store is closed"};
    ++inside_;
    return guard{this};
  }

  void close(actor_host& host) {
    std::unique_lock lock{mutex_};
    closed_ = true;
    host.wait(lock, emptied_, [&] { return inside_ == 0; });
  }

private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::size_t inside_ = 0;
  bool closed_ = false;
};

}  // namespace millrace
