#include "engine/storage/wal_mark.hpp"

#include <chrono>
#include <filesystem>
#include <fstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "engine/storage/gathered_commit.hpp"
#include "engine/storage/side_file.hpp"
#include "millrace/error.hpp"

namespace millrace::sqlite {
namespace {

namespace fs = std::filesystem;

struct mark {
  wal_end end;
  /// When the database was last written, or the minimum. While that stays, no checkpoint has copied
  /// the commit, and only the WAL has it.
  fs::file_time_type database_written;
};

constexpr std::uintmax_t wal_header_bytes = 32;
constexpr std::streamoff salts_offset = 16;

// A write within the same tick of a file system's clock would leave the time as it is.
fs::file_time_type settled_write_time(const std::string& database) {
  using namespace std::chrono_literals;
  const auto now = fs::file_time_type::clock::now();
  std::error_code unknown;
  const auto written = fs::last_write_time(database, unknown);
  const auto tick = written.time_since_epoch() % 1s == 0s ? 2000ms : 20ms;
  return written < now - tick ? written : fs::file_time_type::min();
}

template <class T>
bool read_into(T& value, const std::string& file, std::streamoff offset = 0) {
  std::ifstream in{file, std::ios::binary};
  return in.seekg(offset).read(reinterpret_cast<char*>(&value), sizeof value).good();
}

// Other processes may be at work, so each fact is read before those that would excuse it.
bool lacks_commits(const std::string& database) {
  mark last;
  if (!read_into(last, database + "-mark")) return false;
  std::error_code failed;
  const auto size = fs::file_size(database + "-wal", failed);
  if (failed ? failed == std::errc::no_such_file_or_directory : size < wal_header_bytes)
    return last.database_written != fs::file_time_type::min() &&
           last.database_written == fs::last_write_time(database, failed);
  decltype(last.end.salts) salts{};
  return size < last.end.bytes && read_into(salts, database + "-wal", salts_offset) &&
         salts == last.end.salts;
}

}  // namespace

wal_mark::~wal_mark() {
  if (file_ >= 0) close(file_);
  if (access((database_ + "-wal").c_str(), F_OK) != 0) unlink((database_ + "-mark").c_str());
}

void wal_mark::commit(connection& db) {
  const auto before = settled_write_time(database_);  // Later, a checkpoint could have the commit.
  const auto end = commit_gathered(db);
  if (!end) return;
  // The commit stands whatever happens here, and the next one tries again.
  if (file_ < 0) file_ = open_side_file(database_, "-mark", O_WRONLY);
  const mark next{*end, before};
  [[maybe_unused]] const auto written = pwrite(file_, &next, sizeof next, 0);
}

void require_whole_wal(const std::string& database) {
  std::error_code missing;
  const auto real = fs::canonical(database, missing).string();  // SQLite follows links too.
  if (missing || !lacks_commits(real)) return;
  throw error{errc::database,
              fmt::format("cannot open {0}: {0}-wal is cut short or missing, and it held commits. "
                          "Put the whole file back, or restore a backup. To go on without those "
                          "commits, remove {0}-mark and run `millrace check`",
                          real),
              {.cause = "SQLITE_CORRUPT"}};
}

}  // namespace millrace::sqlite
