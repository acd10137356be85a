#pragma once

#include <cstddef>

// What the sanitizers have to be told. Each of these is null in a build without its sanitizer.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* bottom,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** bottom,
                                                   std::size_t* size);
[[gnu::weak]] void __tsan_acquire(void* place);
[[gnu::weak]] void __tsan_release(void* place);
[[gnu::weak]] void __tsan_ignore_thread_begin();
[[gnu::weak]] void __tsan_ignore_thread_end();
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
}

namespace millrace {

/// Calls one of the above, if it is there.
template <class Result, class... Parameters, class... Arguments>
[[gnu::always_inline]] inline Result tell_sanitizer(Result (*hook)(Parameters...),
                                                    Arguments... arguments) {
  return hook != nullptr ? hook(arguments...) : Result();
}

}  // namespace millrace
