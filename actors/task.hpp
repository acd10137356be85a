#pragma once

#include <utility>

// A task is a thread, or in a simulation a fiber. Fibers share a thread, so a thread's id and
// `thread_local` say nothing about the caller: use a region instead.
namespace millrace {

/// Somewhere that a task can be, such as a transaction's callback or a pool's work.
class region {
public:
  /// Puts the running task inside a region until the end of the scope. Visits nest.
  class visit {
  public:
    explicit visit(const region& where) : where_{&where}, outer_{std::exchange(innermost, this)} {}
    visit(const visit&) = delete;
    visit& operator=(const visit&) = delete;
    ~visit() { innermost = outer_; }

  private:
    friend region;
    const region* where_;
    const visit* outer_;
  };

  region() = default;
  region(const region&) = delete;
  region& operator=(const region&) = delete;

  /// Whether the running task is inside.
  bool holds_caller() const {
    for (const auto* next = innermost; next != nullptr; next = next->outer_)
      if (next->where_ == this) return true;
    return false;
  }

private:
  friend class fiber;  // It swaps this whenever it switches.
  static inline thread_local const visit* innermost = nullptr;
};

}  // namespace millrace
