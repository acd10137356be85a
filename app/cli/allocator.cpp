// jemalloc keeps freed address space, and each arena keeps it for its own threads. Under `ulimit
// -v` or `-d`, one burst of large queries would leave none for any other thread.
#include <sys/resource.h>

extern "C" {
const char* malloc_conf = nullptr;  // jemalloc reads its options from here, when it is first used.
}

namespace {

bool is_limited(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

// Giving memory back at once is slower, so it is done only under a limit.
void configure_allocator() {
  if (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA))
    malloc_conf = "retain:false,dirty_decay_ms:0";
}

// It runs before the constructors of shared libraries, which allocate.
[[gnu::used,
  gnu::section(".preinit_array")]] void (*const before_libraries)() = configure_allocator;

}  // namespace
