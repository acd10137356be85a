#pragma once

#include <utility>

namespace millrace {

/// A flag that each task has its own value of, such as "inside a transaction's callback". A task is
/// a thread, or in a simulation a fiber. Fibers share a thread, so `thread_local` would not do.
class task_flag {
public:
  /// Sets the flag for the running task, until the end of the scope. Scopes nest.
  class scope {
  public:
    explicit scope(const task_flag& flag) : flag_{&flag}, outer_{std::exchange(innermost, this)} {}
    scope(const scope&) = delete;
    scope& operator=(const scope&) = delete;
    ~scope() { innermost = outer_; }

  private:
    friend task_flag;
    const task_flag* flag_;
    const scope* outer_;
  };

  task_flag() = default;
  task_flag(const task_flag&) = delete;
  task_flag& operator=(const task_flag&) = delete;

  bool is_set() const {
    for (const auto* next = innermost; next != nullptr; next = next->outer_)
      if (next->flag_ == this) return true;
    return false;
  }

private:
  friend class fiber;  // It swaps `innermost` whenever it switches.
  static inline thread_local const scope* innermost = nullptr;
};

}  // namespace millrace
