#include "actors/shared_signal.hpp"

#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <utility>

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/posix_file_system.hpp"

namespace millrace {
namespace {

// Each store counts in a slot, and waits on that slot's bit of the futex, so that its own commits
// do not wake it. Stores that find no free slot share the last, and do hear themselves.
constexpr std::size_t slot_count = 32;
constexpr std::size_t shared_slot = slot_count - 1;

using slot_counters = std::array<std::atomic<std::uint32_t>, slot_count>;

struct signal_file {
  std::atomic<std::uint32_t> futex;  // Rises with every signal.
  slot_counters commits;
  slot_counters job_changes;
};

// A slot is a lock on one byte, which the system releases when its process dies.
std::size_t take_slot(int file) {
  for (std::size_t slot = 0; slot < shared_slot; ++slot) {
    struct flock byte{
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(slot), .l_len = 1};
    if (fcntl(file, F_OFD_SETLK, &byte) == 0) return slot;
  }
  return shared_slot;
}

class mapped_signal final : public shared_signal {
public:
  mapped_signal(int file, signal_file& shared)
      : file_{file}, shared_{shared}, slot_{take_slot(file)} {}
  mapped_signal(const mapped_signal&) = delete;
  mapped_signal& operator=(const mapped_signal&) = delete;

  ~mapped_signal() override {
    munmap(&shared_, sizeof shared_);
    close(file_);
  }

  void raise(bool changed_jobs) override {
    if (changed_jobs) ++shared_.job_changes[slot_];
    ++shared_.commits[slot_];
    wake(slot_ == shared_slot ? FUTEX_BITSET_MATCH_ANY : ~own_bit());
  }

  file_news wait() override {
    for (;;) {
      const auto seen = shared_.futex.load();
      if (interrupted_) return {};
      if (has_risen(shared_.commits, commits_))
        return {.committed = true, .changed_jobs = has_risen(shared_.job_changes, job_changes_)};
      futex(FUTEX_WAIT_BITSET, seen, own_bit());
    }
  }

  void interrupt() override {
    interrupted_ = true;
    wake(own_bit());
  }

private:
  std::uint32_t own_bit() const { return std::uint32_t{1} << slot_; }

  bool has_risen(const slot_counters& counters, std::uint32_t& last_total) const {
    std::uint32_t total = 0;
    for (std::size_t slot = 0; slot < slot_count; ++slot)
      if (slot != slot_ || slot == shared_slot) total += counters[slot];
    return std::exchange(last_total, total) != total;
  }

  void wake(std::uint32_t bits) {
    ++shared_.futex;
    futex(FUTEX_WAKE_BITSET, INT_MAX, bits);
  }

  void futex(int operation, std::uint32_t value, std::uint32_t bits) {
    syscall(SYS_futex, &shared_.futex, operation, value, nullptr, nullptr, bits);
  }

  int file_;
  signal_file& shared_;
  std::size_t slot_;
  std::uint32_t commits_ = 0;
  std::uint32_t job_changes_ = 0;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace

std::unique_ptr<shared_signal> open_mapped_signal(const std::string& database) {
  const int file = open_side_descriptor(database, "-bell", file_access::read_write);
  if (file < 0) return nullptr;
  // Allocated now, since a full disk would otherwise show as SIGBUS at the first commit.
  if (posix_fallocate(file, 0, sizeof(signal_file)) == 0)
    if (void* shared =
            mmap(nullptr, sizeof(signal_file), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        shared != MAP_FAILED)
      return std::make_unique<mapped_signal>(file, *static_cast<signal_file*>(shared));
  close(file);
  return nullptr;
}

}  // namespace millrace
