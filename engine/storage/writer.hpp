#pragma once

#include <exception>

#include "engine/documents/table_set.hpp"
#include "engine/on_exit.hpp"
#include "engine/storage/capture.hpp"
#include "engine/storage/database_file.hpp"
#include "engine/storage/expiry.hpp"
#include "engine/storage/log_buffer.hpp"

namespace millrace {

namespace planner {
class predicate_set;
}

/// What one commit added to the log.
struct commit_result {
  log_position head = 0;
  chunk_ptr last_chunk;    ///< Null if it logged nothing. A large commit has earlier chunks too.
  bool redefined = false;  ///< Whether another process has changed a definition since the last one.
};

/// The one write path. A commit holds any number of callers' transactions, with their changes.
class writer {
public:
  writer(database_file& file, const table_set& tables, environment& env);

  sqlite::connection& db() { return db_; }

  /// Takes the write lock, and catches up with what other processes have done. Throws MR2010 if
  /// the file has had more than `opened_after` migrations.
  void begin(commit_size size = commit_size::any);
  void opened_after(std::int64_t migrations) { migrations_ = migrations; }

  /// Says that the open commit changes a definition, so the next must read them again.
  void redefining() { seen_definitions_ = nullptr; }

  /// Throws MR2010 if another process has since redefined the collection, and MR2015 for a document
  /// behind the horizon of a view that keeps history.
  write_result apply(const row_write& write);

  /// As `apply`, for a write to a mirror, which that refuses.
  write_result mirror(const row_write& write) { return apply_unrestricted(write); }

  /// Makes `apply` treat a document outside the predicates as absent, and refuse with JD0011 to
  /// write one or to replace one. They outlive the writer.
  void restrict_to(const planner::predicate_set& predicates) { predicates_ = &predicates; }

  /// Removes up to `limit` of the collection's documents that are due, and returns how many.
  std::size_t expire(const document_table& table, std::size_t limit);

  /// Logs a change to a view's rows, which no hook captures.
  void record(const log_record& change);

  /// Runs `body` in a savepoint: if it throws, all that it did is undone, and nothing else.
  template <class Body>
  void atomically(Body&& body) {
    open_savepoint();
    try {
      body();
      release_savepoint();
    } catch (...) {
      undo_savepoint();
      throw;
    }
  }

  /// Runs `body` as the commit's only transaction. That needs no savepoint, whose journal would
  /// hold every page that a large one changes: if it throws, the caller rolls the commit back.
  template <class Body>
  void alone(Body&& body) {
    ++savepoints_;
    const on_exit leave{[&] { --savepoints_; }};
    body();
  }

  /// Calls `undone` if what has been written so far is rolled back. It must not throw.
  void on_rollback(std::function<void()> undone) {
    rollback_hooks_.emplace_back(savepoints_, std::move(undone));
  }

  /// Ends one caller's transaction, and returns its position.
  log_position end_transaction();

  /// Between transactions: writes their changes to the log now, so that it matches the tables.
  void flush_log();

  /// Some failures, such as a full disk, make SQLite roll back the whole commit. This throws that
  /// failure if `cause` or an earlier one did.
  void require_open(const std::exception_ptr& cause = nullptr);

  /// Throws, having rolled back: MR2007 if the disk failed midway, and otherwise JD2005.
  commit_result commit();
  void rollback() noexcept;

  /// Lets go of the connection, so that it can close.
  void detach() { capture_.watch({}); }

  /// The position of the last change, committed or not.
  log_position position() const { return buffer_.position(); }

  /// The head as of the last `begin` or `commit`.
  log_position committed_head() const { return committed_.position; }
  /// The end of the log then, and with all that has been flushed since.
  log_end committed_end() const { return committed_; }
  log_end flushed_end() const { return buffer_.written(); }

  /// The time of the open commit.
  timestamp now() const { return now_; }

private:
  write_result apply_unrestricted(const row_write& write);
  write_result apply_recent(const row_write& write, const expiry_rule& rule);
  const expiry_rule* rule_of(const document_table& table) const;
  template <class Write>
  auto captured(const document_table& table, const Write& write);
  void refresh();
  void open_savepoint();
  void release_savepoint();
  void undo_savepoint();
  void run_rollback_hooks(int above);
  void abandon(const std::exception_ptr& cause);
  unsigned data_version() const;

  database_file& file_;
  sqlite::connection& db_;
  const table_set& tables_;
  const planner::predicate_set* predicates_ = nullptr;
  environment& env_;
  log_buffer buffer_;
  capture capture_{db_, buffer_};

  std::optional<unsigned> seen_version_;  // Of the file, when the members below were read.
  json::value seen_definitions_;
  bool redefined_ = false;
  std::vector<const document_table*> superseded_;
  std::vector<expiry_rule> rules_;
  std::int64_t migrations_ = 0;
  log_end committed_;

  timestamp now_;
  chunk_ptr last_chunk_;
  int savepoints_ = 0;
  std::vector<std::pair<int, std::function<void()>>> rollback_hooks_;  // Each with its level.
  std::exception_ptr lost_;
};

}  // namespace millrace
