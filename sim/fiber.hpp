#pragma once

#include <functional>

#include <boost/context/fiber.hpp>

#include "actors/task_flag.hpp"

namespace millrace {

/// A stack on which work can be suspended and resumed. It has its own task flags and its own
/// exceptions in flight, as a thread would. It can be reused, and must be idle when it is
/// destroyed.
class fiber {
public:
  fiber();
  fiber(const fiber&) = delete;
  fiber& operator=(const fiber&) = delete;
  ~fiber();

  /// The next `resume` starts `work`, which must not throw.
  void assign(std::function<void()> work) { work_ = std::move(work); }
  bool idle() const { return !work_; }

  /// From outside: runs the work until it suspends or ends.
  void resume();
  /// From inside.
  void suspend();

private:
  struct stack_bounds {
    const void* bottom = nullptr;
    std::size_t size = 0;
  };

  /// The Itanium C++ ABI's `__cxa_eh_globals`.
  struct exception_state {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  void swap_thread_state();

  std::function<void()> work_;
  boost::context::fiber inside_;
  boost::context::fiber outside_;
  void* as_thread_;  // To ThreadSanitizer.
  stack_bounds own_stack_;
  stack_bounds outer_stack_;
  const task_flag::scope* flags_ = nullptr;
  exception_state exceptions_;
};

}  // namespace millrace
