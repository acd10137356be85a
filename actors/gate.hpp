#pragma once

#include <memory>

#include "actors/host.hpp"
#include "millrace/error.hpp"

namespace millrace {

/// Counts the calls in progress, so that closing can refuse new ones and wait for the rest.
class gate {
  struct leave {
    void operator()(gate* entered) const {
      const std::lock_guard lock{entered->mutex_};
      if (--entered->inside_ == 0 && entered->closed_) entered->emptied_.notify_all();
    }
  };

public:
  using pass = std::unique_ptr<gate, leave>;

  /// Throws MR2005 once the gate is closed.
  pass enter() {
    const std::lock_guard lock{mutex_};
    if (closed_) throw error{errc::closed, "the store is closed"};
    ++inside_;
    return pass{this};
  }

  void close(host& where) {
    std::unique_lock lock{mutex_};
    closed_ = true;
    where.wait(lock, emptied_, [&] { return inside_ == 0; });
  }

private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::size_t inside_ = 0;
  bool closed_ = false;
};

}  // namespace millrace
