#include "actors/jobs/bell.hpp"

#include <climits>

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/on_exit.hpp"
#include "engine/storage/side_file.hpp"

namespace millrace {
namespace {

constexpr std::size_t size = sizeof(std::uint32_t);

void futex(std::uint32_t* word, int operation, std::uint32_t value) {
  syscall(SYS_futex, word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

std::unique_ptr<bell> bell::open(const std::string& database) {
  const int file = sqlite::open_side_file(database, "-bell", O_RDWR);
  if (file < 0) return nullptr;
  const on_exit done{[&] { close(file); }};
  // Allocated now, since a full disk would otherwise show as a signal at the first ring.
  if (posix_fallocate(file, 0, size) != 0) return nullptr;
  void* shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  return shared == MAP_FAILED ? nullptr
                              : std::make_unique<bell>(static_cast<std::uint32_t*>(shared));
}

bell::~bell() {
  munmap(shared_, size);
}

void bell::ring() {
  ++own_rings_;
  ++std::atomic_ref{*shared_};
  futex(shared_, FUTEX_WAKE, INT_MAX);
}

bool bell::wait() {
  for (;;) {
    const std::uint32_t rings = std::atomic_ref{*shared_};
    if (silenced_) return false;
    if (const auto others = rings - own_rings_; std::exchange(heard_, others) != others)
      return true;
    futex(shared_, FUTEX_WAIT, rings);
  }
}

void bell::silence() {
  silenced_ = true;
  ring();
}

}  // namespace millrace
