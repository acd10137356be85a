// A WAL frame is a header and then a page, and the last of a commit has the database's size in its
// header (sqlite.org/fileformat2.html#walformat). SQLite publishes a commit only after writing
// that page, so all is in the file by then, and a failure has been reported.
#include "engine/storage/gathering_vfs.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/invariant.hpp"
#include "engine/on_exit.hpp"

namespace millrace::sqlite {
namespace {

constexpr std::size_t frame_header_bytes = 24;
constexpr std::size_t frame_salts_offset = 8;

// With one more page of any size, this stays under the 128 KiB that SQLite's VFS can write at once.
constexpr std::size_t enough_bytes = 60 << 10;

bool is_last_header(std::string_view bytes) {
  return bytes.size() == frame_header_bytes && bytes.substr(4, 4).find_first_not_of('\0') < 4;
}

}  // namespace

// The writes of one commit to the WAL.
class gathered_writes {
public:
  gathered_writes() { waiting_.reserve(enough_bytes / 2); }

  int write(sqlite3_file& wal, std::string_view bytes, sqlite3_int64 offset) {
    if (offset != start_ + std::ssize(waiting_))
      if (const int status = flush(wal); status != SQLITE_OK) return status;
    if (waiting_.empty()) start_ = offset;
    waiting_ += bytes;
    const bool is_due = saw_last_header_ || waiting_.size() >= enough_bytes;
    end_.bytes = std::max<std::uint64_t>(end_.bytes, offset + bytes.size());
    if (is_last_header(bytes)) {
      saw_last_header_ = true;
      bytes.copy(end_.salts.data(), end_.salts.size(), frame_salts_offset);
    }
    return is_due ? flush(wal) : SQLITE_OK;
  }

  int flush(sqlite3_file& wal) {
    if (waiting_.empty()) return SQLITE_OK;
    const int status =
        wal.pMethods->xWrite(&wal, waiting_.data(), static_cast<int>(waiting_.size()), start_);
    waiting_.clear();
    return status;
  }

  bool is_flushed() const { return waiting_.empty(); }
  std::optional<wal_end> end() const {
    return saw_last_header_ ? std::optional{end_} : std::nullopt;
  }

private:
  std::string waiting_;
  sqlite3_int64 start_ = 0;  // Where `waiting_` goes in the file.
  bool saw_last_header_ = false;
  wal_end end_;
};

struct gathering_vfs::state {
  sqlite3_vfs& base;
  std::string name;
  sqlite3_vfs methods{};
  /// Set only during a COMMIT. Bytes that waited any longer could outlast the write lock, and land
  /// on another process's frames.
  std::optional<gathered_writes> commit;
};

namespace {

// An open WAL. The base VFS's file follows it, in the memory that SQLite provides.
struct gathering_file : sqlite3_file {
  std::optional<gathered_writes>& commit;

  static gathering_file& of(sqlite3_file* file) { return *static_cast<gathering_file*>(file); }
  sqlite3_file& base() { return *reinterpret_cast<sqlite3_file*>(this + 1); }
};

template <auto Method, class... Arguments>
int to_base_file(sqlite3_file* file, Arguments... arguments) {
  auto& base = gathering_file::of(file).base();
  return (base.pMethods->*Method)(&base, arguments...);
}

template <auto Method, class... Arguments>
int after_flush(sqlite3_file* file, Arguments... arguments) {
  auto& wal = gathering_file::of(file);
  const int status = wal.commit ? wal.commit->flush(wal.base()) : SQLITE_OK;
  return status != SQLITE_OK ? status : to_base_file<Method>(file, arguments...);
}

int write_gathering(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  auto& wal = gathering_file::of(file);
  if (!wal.commit) return to_base_file<&sqlite3_io_methods::xWrite>(file, bytes, size, offset);
  return wal.commit->write(
      wal.base(), {static_cast<const char*>(bytes), static_cast<std::size_t>(size)}, offset);
}

// Version 1 is enough: SQLite maps and shares memory only through the database's own file.
constexpr sqlite3_io_methods gathering_methods{
    .iVersion = 1,
    .xClose = to_base_file<&sqlite3_io_methods::xClose>,
    .xRead = after_flush<&sqlite3_io_methods::xRead>,
    .xWrite = write_gathering,
    .xTruncate = after_flush<&sqlite3_io_methods::xTruncate>,
    .xSync = after_flush<&sqlite3_io_methods::xSync>,
    .xFileSize = after_flush<&sqlite3_io_methods::xFileSize>,
    .xLock = to_base_file<&sqlite3_io_methods::xLock>,
    .xUnlock = to_base_file<&sqlite3_io_methods::xUnlock>,
    .xCheckReservedLock = to_base_file<&sqlite3_io_methods::xCheckReservedLock>,
    .xFileControl = to_base_file<&sqlite3_io_methods::xFileControl>,
    .xSectorSize = to_base_file<&sqlite3_io_methods::xSectorSize>,
    .xDeviceCharacteristics = to_base_file<&sqlite3_io_methods::xDeviceCharacteristics>,
};

gathering_vfs::state& state_of(sqlite3_vfs* vfs) {
  return *static_cast<gathering_vfs::state*>(vfs->pAppData);
}

template <auto Method, class... Arguments>
auto to_base_vfs(sqlite3_vfs* vfs, Arguments... arguments) {
  auto& base = state_of(vfs).base;
  return (base.*Method)(&base, arguments...);
}

// Only a WAL is wrapped, so other files pay nothing.
int open_gathering(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* opened) {
  if ((flags & SQLITE_OPEN_WAL) == 0)
    return to_base_vfs<&sqlite3_vfs::xOpen>(vfs, path, file, flags, opened);
  auto& wal = *new (file) gathering_file{{nullptr}, state_of(vfs).commit};
  const int status = to_base_vfs<&sqlite3_vfs::xOpen>(vfs, path, &wal.base(), flags, opened);
  // SQLite closes a file that has methods, even if it failed to open.
  if (wal.base().pMethods != nullptr) wal.pMethods = &gathering_methods;
  return status;
}

}  // namespace

gathering_vfs::gathering_vfs(const char* base)
    : state_{std::make_unique<state>(
          state{find_vfs(base), fmt::format("millrace-gathering-{}", fmt::ptr(this))})} {
  state_->methods = {
      .iVersion = 1,
      .szOsFile = static_cast<int>(sizeof(gathering_file)) + state_->base.szOsFile,
      .mxPathname = state_->base.mxPathname,
      .zName = name(),
      .pAppData = state_.get(),
      .xOpen = open_gathering,
      .xDelete = to_base_vfs<&sqlite3_vfs::xDelete>,
      .xAccess = to_base_vfs<&sqlite3_vfs::xAccess>,
      .xFullPathname = to_base_vfs<&sqlite3_vfs::xFullPathname>,
      .xDlOpen = to_base_vfs<&sqlite3_vfs::xDlOpen>,
      .xDlError = to_base_vfs<&sqlite3_vfs::xDlError>,
      .xDlSym = to_base_vfs<&sqlite3_vfs::xDlSym>,
      .xDlClose = to_base_vfs<&sqlite3_vfs::xDlClose>,
      .xRandomness = to_base_vfs<&sqlite3_vfs::xRandomness>,
      .xSleep = to_base_vfs<&sqlite3_vfs::xSleep>,
      .xCurrentTime = to_base_vfs<&sqlite3_vfs::xCurrentTime>,
      .xGetLastError = to_base_vfs<&sqlite3_vfs::xGetLastError>,
  };
  sqlite3_vfs_register(&state_->methods, 0);
}

gathering_vfs::~gathering_vfs() {
  sqlite3_vfs_unregister(&state_->methods);
}

const char* gathering_vfs::name() const {
  return state_->name.c_str();
}

std::optional<wal_end> gathering_vfs::commit(connection& db) {
  const auto& writes = state_->commit.emplace();
  const on_exit stop_gathering{[&] { state_->commit.reset(); }};
  db.run("COMMIT");
  INVARIANT(writes.is_flushed());
  return writes.end();
}

}  // namespace millrace::sqlite
