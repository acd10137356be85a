#include "sim/fiber.hpp"

#include <boost/context/protected_fixedsize_stack.hpp>
#include <cxxabi.h>

#include "actors/sanitizers.hpp"
#include "engine/invariant.hpp"

namespace millrace {
namespace {

constexpr std::size_t stack_bytes = std::size_t{8} << 20;  // As a thread's. Most is never touched.

void leaving(void** saved, const void* bottom, std::size_t size) {
  tell_sanitizer(__sanitizer_start_switch_fiber, saved, bottom, size);
}

void arrived(void* saved, const void** bottom, std::size_t* size) {
  tell_sanitizer(__sanitizer_finish_switch_fiber, saved, bottom, size);
}

}  // namespace

fiber::fiber() : as_thread_{tell_sanitizer(__tsan_create_fiber, 0U)} {
  boost::context::protected_fixedsize_stack allocator{stack_bytes};
  const auto stack = allocator.allocate();
  own_stack_ = {static_cast<char*>(stack.sp) - stack.size, stack.size};
  inside_ = {std::allocator_arg, boost::context::preallocated{stack.sp, stack.size, stack},
             allocator, [this](boost::context::fiber&& caller) {
               arrived(nullptr, &outer_stack_.bottom, &outer_stack_.size);
               for (outside_ = std::move(caller); work_; suspend()) {
                 work_();
                 work_ = nullptr;
               }
               leaving(nullptr, outer_stack_.bottom, outer_stack_.size);
               return std::move(outside_);
             }};
}

fiber::~fiber() {
  INVARIANT(idle());
  resume();  // With no work, it returns.
  tell_sanitizer(__tsan_destroy_fiber, as_thread_);
}

void fiber::resume() {
  void* saved = nullptr;
  swap_thread_state();
  leaving(&saved, own_stack_.bottom, own_stack_.size);
  auto* caller = tell_sanitizer(__tsan_get_current_fiber);
  tell_sanitizer(__tsan_switch_to_fiber, as_thread_, 0U);
  inside_ = std::move(inside_).resume();
  tell_sanitizer(__tsan_switch_to_fiber, caller, 0U);
  arrived(saved, nullptr, nullptr);
  swap_thread_state();
}

void fiber::suspend() {
  void* saved = nullptr;
  leaving(&saved, outer_stack_.bottom, outer_stack_.size);
  outside_ = std::move(outside_).resume();
  arrived(saved, &outer_stack_.bottom, &outer_stack_.size);
}

// Without this, two fibers that wait inside `catch` blocks would end each other's exceptions.
void fiber::swap_thread_state() {
  std::swap(task_flag::innermost, flags_);
  std::swap(*reinterpret_cast<exception_state*>(abi::__cxa_get_globals()), exceptions_);
}

}  // namespace millrace
