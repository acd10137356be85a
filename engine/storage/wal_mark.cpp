#include "engine/storage/wal_mark.hpp"

#include <system_error>

#include <fmt/format.h>

#include "millrace/error.hpp"

namespace millrace::sqlite {
namespace {

struct stored_wal_mark {
  wal_end end;
  /// When the database was last written, or the minimum. While that stays, no checkpoint has copied
  /// the commit, and only the WAL has it.
  file_time database_modified;
};

constexpr std::uint64_t wal_header_bytes = 32;
constexpr std::uint64_t wal_salts_offset = 16;

// The minimum if the time is too recent to trust: another write within the same tick of the file
// system's clock would leave it as it is.
file_time settled_write_time(file_system& files, const std::string& database) {
  using namespace std::chrono_literals;
  const auto now = files.now();
  const auto found = files.info(database);
  if (!found) return file_time::min();
  const auto tick = found->modified.time_since_epoch() % 1s == 0s ? 2000ms : 20ms;
  return found->modified < now - tick ? found->modified : file_time::min();
}

template <class T>
std::optional<T> read_if_present(file_system& files, const std::string& path,
                                 std::uint64_t offset) {
  const auto file = files.open(path);
  return file ? read_value<T>(*file, offset) : std::nullopt;
}

// Another process may be checkpointing. So the WAL's size is read before the database's time and
// the WAL's salts, a change in which explains a short WAL.
bool lacks_commits(file_system& files, const std::string& database) {
  const auto last = read_if_present<stored_wal_mark>(files, database + "-mark", 0);
  if (!last) return false;
  const auto wal = database + "-wal";
  const auto size = files.info(wal).value_or(file_info{}).size;
  if (size < wal_header_bytes) {
    const auto found = files.info(database);
    return found && found->modified == last->database_modified;
  }
  return size < last->end.bytes &&
         read_if_present<decltype(wal_end::salts)>(files, wal, wal_salts_offset) == last->end.salts;
}

}  // namespace

wal_mark::~wal_mark() {
  if (files_.is_missing(database_ + "-wal")) files_.remove(database_ + "-mark");
}

void wal_mark::prepare() {
  database_modified_ = settled_write_time(files_, database_);
}

void wal_mark::record(const wal_end& end) noexcept {
  try {
    if (!file_) file_ = files_.open_side_file(database_, "-mark", file_access::read_write);
    write_value(*file_, 0, stored_wal_mark{end, database_modified_});
  } catch (const std::system_error&) {
    file_.reset();  // The next commit tries again.
  }
}

void require_whole_wal(file_system& files, const std::string& database) {
  const auto real = files.canonical(database);  // SQLite follows links too.
  try {
    if (!real || !lacks_commits(files, *real)) return;
  } catch (const std::system_error& failure) {
    throw error{errc::database, fmt::format("cannot check {0}-wal against {0}-mark: {1}", *real,
                                            failure.code().message())};
  }
  throw error{errc::database,
              fmt::format("cannot open {0}: {0}-wal is cut short or missing, and it held commits. "
                          "Put the whole file back, or restore a backup. To go on without those "
                          "commits, remove {0}-mark and run `millrace check`",
                          *real),
              {.cause = "SQLITE_CORRUPT"}};
}

}  // namespace millrace::sqlite
