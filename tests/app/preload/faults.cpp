// Preloaded into the real program, to do what a test cannot do to it from outside.
//
//   KILL_AFTER_BYTES   SIGKILL comes when it has written this much to its databases.
//   FULL_AFTER_BYTES   It may write this much before the file "disk-is-full" counts.
//   disk-is-full       While its folder has this file, writes to databases find no room.
//   clock-is-back      While its folder has this file, the time is a day earlier.
//   no-threads         While its folder has this file, no thread can be started.
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

long long setting(const char* name, long long otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : otherwise;
}

bool exists(const char* file) {
  const int before = errno;
  const bool found = access(file, F_OK) == 0;
  errno = before;
  return found;
}

}  // namespace

// Each has a name of its own here, so that it need not match the C library's declaration.
ssize_t write_at(int file, const void* bytes, size_t size, off_t offset) __asm__("pwrite64");
int read_clock(clockid_t clock, timespec* time) __asm__("clock_gettime");
int start_thread(void* thread, const void* options, void* (*run)(void*),
                 void* argument) __asm__("pthread_create");

ssize_t write_at(int file, const void* bytes, size_t size, off_t offset) {
  static std::atomic<long long> total = 0;
  const auto written = total += static_cast<long long>(size);
  if (written > setting("KILL_AFTER_BYTES", written)) kill(getpid(), SIGKILL);
  if (written > setting("FULL_AFTER_BYTES", 0) && exists("disk-is-full")) {
    errno = ENOSPC;
    return -1;
  }
  return syscall(SYS_pwrite64, file, bytes, size, offset);
}

int read_clock(clockid_t clock, timespec* time) {
  constexpr time_t day = 86'400;
  const auto status = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  if (status == 0 && clock == CLOCK_REALTIME && exists("clock-is-back")) time->tv_sec -= day;
  return status;
}

int start_thread(void* thread, const void* options, void* (*run)(void*), void* argument) {
  if (exists("no-threads")) return EAGAIN;
  const auto real = reinterpret_cast<decltype(&start_thread)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, options, run, argument);
}
