#include "engine/storage/high_water_mark.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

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

file_handle& high_water_mark::file() {
  if (!file_) file_ = files_.open_side_file(database_, "-head", file_access::read_write);
  return *file_;
}

// Facts that copying the files cannot preserve. A tool either makes new files, which have other
// inodes, or writes over the old ones, which sets their time of change. The `-turn` file's time
// stays otherwise, since it is only ever locked.
std::string high_water_mark::fingerprint() const {
  using namespace std::chrono_literals;
  const auto own = files_.info(database_ + "-head").value_or(file_info{});
  const auto turn = files_.info(database_ + "-turn").value_or(file_info{});
  const auto changed = turn.changed.time_since_epoch();
  return fmt::format("{} {} {}.{}", own.inode, turn.inode, changed / 1s, (changed % 1s).count());
}

std::optional<high_water_mark::reading> high_water_mark::read() try {
  const auto stored = read_value<stored_mark>(file(), 0);
  if (!stored) return std::nullopt;
  return reading{stored->position,
                 {stored->identity.begin(), std::ranges::find(stored->identity, '\0')},
                 stored->fingerprint != padded(fingerprint())};
} catch (const std::system_error& cause) {
  fail(cause);
}

void high_water_mark::reset(std::string_view identity, log_position position) try {
  auto& out = file();  // The fingerprint needs it to exist.
  write_value(out, 0, stored_mark{position, padded(identity), padded(fingerprint())});
  out.sync();
} catch (const std::system_error& cause) {
  fail(cause);
}

void high_water_mark::raise(log_position position) noexcept {
  try {
    write_value(file(), offsetof(stored_mark, position), position);
  } catch (const std::system_error&) {
    file_.reset();  // The next commit tries again.
  }
}

void high_water_mark::fail(const std::system_error& cause) const {
  throw error{errc::database,
              fmt::format("cannot write {}-head: {}", database_, cause.code().message())};
}

}  // namespace millrace
