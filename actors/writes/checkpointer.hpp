#pragma once

#include <atomic>
#include <optional>

#include "actors/worker_pool.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace {

/// Copies the WAL into the database on another thread, so that commits seldom wait for it.
/// SQLite reuses the WAL only once all of it is copied, which never happens while commits keep
/// coming. So the writer copies the last few pages itself, between two commits.
class checkpointer {
public:
  /// `file` opens a second connection to the database of `writer`.
  checkpointer(actor_group& group, sqlite::connection& writer, sqlite::connection_options file);

  /// For whoever holds the write connection, outside a transaction.
  void after_commit() noexcept;

  void close();

private:
  enum class phase { idle, copying, copied };

  void copy_in_background() noexcept;
  void finish(bool wait_for_readers);

  // Lengths of the WAL.
  int start_pages_;                     // From here, it is copied in the background.
  int max_pages_ = 4 * start_pages_;    // From here, the writer stops to copy all of it.
  int retry_pages_ = start_pages_ / 8;  // Its growth between two attempts.
  int few_pages_ = start_pages_ / 32;   // What the background leaves for the writer.

  sqlite::connection& writer_;
  sqlite::connection_options file_;
  worker_pool pool_;

  std::atomic<int> wal_pages_ = 0;
  std::atomic<phase> phase_ = phase::idle;
  int last_attempt_pages_ = 0;

  task_mutex copying_;
  std::optional<sqlite::connection> background_;
};

}  // namespace millrace
