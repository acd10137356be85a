#include "engine/storage/high_water_mark.hpp"

#include <algorithm>
#include <array>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/storage/side_file.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

using padded_text = std::array<char, 96>;

struct stored_mark {
  log_position position = 0;
  padded_text identity{};
  padded_text fingerprint{};
};

padded_text padded(std::string_view text) {
  padded_text out{};
  text.copy(out.data(), out.size());
  return out;
}

}  // namespace

high_water_mark::~high_water_mark() {
  if (file_ >= 0) close(file_);
}

// What no copy can keep. A tool either makes new files, which have other inodes, or writes over the
// old ones, which sets their time of change. The `-turn` file's time stays otherwise, since it is
// only ever locked.
std::string high_water_mark::fingerprint() const {
  struct stat own{};
  struct stat turn{};
  fstat(file_, &own);
  stat((database_ + "-turn").c_str(), &turn);
  return fmt::format("{} {} {}.{}", own.st_ino, turn.st_ino, turn.st_ctim.tv_sec,
                     turn.st_ctim.tv_nsec);
}

std::optional<high_water_mark::reading> high_water_mark::read() {
  if (file_ < 0) file_ = sqlite::open_side_file(database_, "-head", O_RDWR);
  if (file_ < 0) fail();
  stored_mark stored;
  if (pread(file_, &stored, sizeof stored, 0) != sizeof stored) return std::nullopt;
  return reading{stored.position,
                 {stored.identity.begin(), std::ranges::find(stored.identity, '\0')},
                 stored.fingerprint != padded(fingerprint())};
}

void high_water_mark::reset(std::string_view identity, log_position position) {
  const stored_mark next{position, padded(identity), padded(fingerprint())};
  if (pwrite(file_, &next, sizeof next, 0) != sizeof next || fsync(file_) != 0) fail();
}

void high_water_mark::raise(log_position position) const noexcept {
  [[maybe_unused]] const auto written = pwrite(file_, &position, sizeof position, 0);
}

void high_water_mark::fail() const {
  const auto cause = std::generic_category().message(errno);
  throw error{errc::database, fmt::format("cannot write {}-head: {}", database_, cause)};
}

}  // namespace millrace
