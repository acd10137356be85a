#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "engine/environment.hpp"
#include "engine/storage/gathering_vfs.hpp"
#include "engine/storage/high_water_mark.hpp"
#include "engine/storage/sqlite/connection.hpp"
#include "engine/storage/turn_lock.hpp"
#include "engine/storage/wal_mark.hpp"
#include "millrace/options.hpp"

namespace millrace {

enum class commit_size { small, any };

/// A store's connections: one to write with, and a pool to read with.
class database_file {
  struct give_back {
    database_file* file;
    void operator()(sqlite::connection* db) const;
  };

public:
  using reader = std::unique_ptr<sqlite::connection, give_back>;

  /// `tables` are those by which a file that Millrace has never opened may be known.
  database_file(const options& settings, const environment& env,
                const std::vector<std::string>& tables = {});

  bool in_memory() const { return file_.path.empty(); }
  bool read_only() const { return read_only_; }
  bool uses_wal() const { return journal_mode_ == "wal"; }

  /// Whether other connections can read while this store writes.
  bool has_readers() const { return uses_wal() || read_only_; }

  sqlite::connection& writer() { return *writer_; }

  /// Begins a transaction on the writer, taking turns with other processes for the lock.
  void begin_write(commit_size size = commit_size::any);
  /// Commits it. Every commit to a store goes through here. `new_head` is the last position in the
  /// log, if the transaction moved that.
  void commit_write(std::optional<log_position> new_head = std::nullopt);

  /// Null if the store is read-only or in memory.
  high_water_mark* high_water() { return high_water_ ? &*high_water_ : nullptr; }

  /// A read connection for this thread alone, until it is dropped. Callable from any thread.
  reader borrow_reader();

  /// The options for another connection like the writer's.
  const sqlite::connection_options& reopen() const { return file_; }

  /// The `capabilities` that come from SQLite and the file.
  json::object describe();

  /// Closes every connection. None may be in use.
  void close();

private:
  void open_writer();
  void set_up_writer(const options& settings);

  file_system& files_;
  sqlite::connection_options file_;
  sqlite::gathering_vfs writer_vfs_;
  std::optional<sqlite::wal_mark> mark_;
  std::optional<high_water_mark> high_water_;
  bool syncs_commits_ = false;
  std::unique_ptr<sqlite::connection> writer_;
  std::optional<sqlite::turn_lock> turn_lock_;
  bool read_only_;
  std::optional<commit_size> prepared_for_;
  std::string journal_mode_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<sqlite::connection>> idle_readers_;
};

}  // namespace millrace
