#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <unordered_map>

#include "engine/storage/sqlite/statement.hpp"

struct sqlite3_vfs;

namespace millrace {
class file_system;
}

namespace millrace::sqlite {

struct connection_options {
  std::string path;  ///< Absolute, or empty for a database in memory.
  const char* vfs = nullptr;
  bool read_only = false;
  std::chrono::milliseconds busy_timeout{5000};
  std::size_t cache_bytes = std::size_t{2} << 20;
  bool spills = false;  ///< With no path: whether what outgrows the cache goes to a temporary file.
};

/// Throws JD0001 for a version number below the floor.
void require_supported(int version_number);

/// The registered VFS of that name, or the default for null. Throws MR0001 if there is none.
sqlite3_vfs& find_vfs(const char* name);

/// One SQLite connection and its prepared statements, for one thread at a time. Foreign keys are
/// on. Triggers are off, since the only ones allowed are the guards against other clients.
class connection {
public:
  explicit connection(const connection_options& options);
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  ~connection();

  /// Prepares `sql`, or reuses it, and binds `values`.
  template <class... Values>
  statement query(std::string_view sql, const Values&... values) {
    auto prepared = prepare(sql);
    prepared.bind(values...);
    return prepared;
  }

  /// Runs one statement, and returns how many rows it changed if it is a write.
  template <class... Values>
  std::int64_t run(std::string_view sql, const Values&... values) {
    auto prepared = prepare(sql);
    prepared.copies_ = false;  // The values outlive it.
    prepared.bind(values...).step();
    return changes();
  }

  /// The first column of the first row, or null if there is no row.
  template <class... Values>
  json::value scalar(std::string_view sql, const Values&... values) {
    auto row = query(sql, values...);
    return row.step() ? row.scalar(0) : json::value{};
  }

  /// Runs statements that are not worth keeping prepared.
  void execute(const std::string& sql);

  bool in_transaction() const;
  bool is_writing() const;
  bool read_only() const;

  /// No other connection in this process has had this number, which is not 0.
  std::int64_t serial() const { return serial_; }
  /// Differs once the file, as this connection last read it, has changed.
  std::uint64_t data_version() const;

  std::int64_t last_rowid() const;
  /// How many rows the last write changed, apart from cascades.
  std::int64_t changes() const;

  /// Sleeps before retry number `attempt` for a lock, or returns false past the busy timeout.
  bool back_off(int attempt) const;
  void set_busy_timeout(std::chrono::milliseconds timeout) { busy_timeout_ = timeout; }
  std::chrono::milliseconds busy_timeout() const { return busy_timeout_; }

  /// Makes what has been written to the database file, or to its WAL, durable.
  void sync_database();
  void sync_wal();

  sqlite3* handle() const { return handle_.get(); }

private:
  struct cached {
    sqlite3_stmt* handle;
    bool in_use;
  };
  struct text_hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  statement prepare(std::string_view sql);
  void forget_idle_statements();
  void sync(int file_control);

  static inline std::atomic<std::int64_t> opened = 0;

  std::int64_t serial_ = ++opened;
  std::shared_ptr<file_system> spill_files_;  // Keeps the VFS of a temporary database registered.
  sqlite3_vfs* vfs_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::chrono::milliseconds busy_timeout_;
  std::unordered_map<std::string, cached, text_hash, std::equal_to<>> statements_;
};

/// Makes the reads in its scope see one state. Inside a transaction they already do.
class snapshot {
public:
  explicit snapshot(connection& db);
  snapshot(const snapshot&) = delete;
  snapshot& operator=(const snapshot&) = delete;
  ~snapshot();

private:
  connection* began_on_ = nullptr;
};

}  // namespace millrace::sqlite
