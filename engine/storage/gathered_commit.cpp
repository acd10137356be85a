// A WAL frame is a header and then a page, and the last of a commit has the database's size in its
// header (sqlite.org/fileformat2.html#walformat). SQLite publishes a commit only after writing
// that page, so all is in the file by then, and a failure has been reported.
#include "engine/storage/gathered_commit.hpp"

#include <algorithm>

#include <sqlite3.h>

#include "engine/invariant.hpp"

namespace millrace::sqlite {
namespace {

constexpr std::size_t frame_header_bytes = 24;
constexpr std::size_t salts_offset = 8;

// With one more page of any size, this stays under the 128 KiB that SQLite's VFS can write at once.
constexpr std::size_t enough_bytes = 60 << 10;

bool is_last_header(std::string_view bytes) {
  return bytes.size() == frame_header_bytes && bytes.substr(4, 4).find_first_not_of('\0') < 4;
}

// Stands in for a WAL file's methods while it lives. That is only for one COMMIT: bytes that waited
// any longer could outlast the write lock, and land on another process's frames.
class gathering : sqlite3_io_methods {
public:
  explicit gathering(sqlite3_file& wal)
      : sqlite3_io_methods{*wal.pMethods}, wal_{wal}, real_{*wal.pMethods} {
    xWrite = [](sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
      return of(file).write({static_cast<const char*>(bytes), static_cast<std::size_t>(size)},
                            offset);
    };
    xRead = after_flush<&sqlite3_io_methods::xRead>;
    xSync = after_flush<&sqlite3_io_methods::xSync>;
    xTruncate = after_flush<&sqlite3_io_methods::xTruncate>;
    xFileSize = after_flush<&sqlite3_io_methods::xFileSize>;
    waiting_.reserve(enough_bytes / 2);
    wal_.pMethods = this;
  }
  gathering(const gathering&) = delete;
  gathering& operator=(const gathering&) = delete;
  ~gathering() { wal_.pMethods = &real_; }

  bool is_flushed() const { return waiting_.empty(); }
  std::optional<wal_end> end() const { return ending_ ? std::optional{end_} : std::nullopt; }

private:
  static gathering& of(sqlite3_file* file) {
    return *static_cast<const gathering*>(file->pMethods)->self_;
  }

  template <auto Method, class... Arguments>
  static int after_flush(sqlite3_file* file, Arguments... arguments) {
    const int status = of(file).flush();
    return status != SQLITE_OK ? status : (of(file).real_.*Method)(file, arguments...);
  }

  int write(std::string_view bytes, sqlite3_int64 offset) {
    if (offset != start_ + std::ssize(waiting_))
      if (const int status = flush(); status != SQLITE_OK) return status;
    if (waiting_.empty()) start_ = offset;
    waiting_ += bytes;
    const bool is_due = ending_ || waiting_.size() >= enough_bytes;
    end_.bytes = std::max<std::uint64_t>(end_.bytes, offset + bytes.size());
    if (is_last_header(bytes)) {
      ending_ = true;
      bytes.copy(end_.salts.data(), end_.salts.size(), salts_offset);
    }
    return is_due ? flush() : SQLITE_OK;
  }

  int flush() {
    if (waiting_.empty()) return SQLITE_OK;
    const int status =
        real_.xWrite(&wal_, waiting_.data(), static_cast<int>(waiting_.size()), start_);
    waiting_.clear();
    return status;
  }

  gathering* self_ = this;  // SQLite holds its methods as constants.
  sqlite3_file& wal_;
  const sqlite3_io_methods& real_;
  std::string waiting_;
  sqlite3_int64 start_ = 0;
  bool ending_ = false;
  wal_end end_;
};

}  // namespace

std::optional<wal_end> commit_gathered(connection& db) {
  sqlite3_file* wal = nullptr;
  sqlite3_file_control(db.handle(), "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&wal));
  gathering writes{*wal};
  db.run("COMMIT");
  INVARIANT(writes.is_flushed());
  return writes.end();
}

}  // namespace millrace::sqlite
