#pragma once

#include "actors/writes/owner.hpp"

namespace millrace {

/// Finds the calling thread a connection to read with.
class store_reader {
public:
  /// `migrations` is how many the file had had when it was opened, unless it had no catalog.
  store_reader(actor_group& group, database_file& file, owner& writes,
               std::optional<std::int64_t> migrations)
      : group_{group}, file_{file}, writes_{writes}, migrations_{migrations} {}

  /// Calls `action` with a connection that sees every acknowledged write, and this thread's open
  /// transaction.
  template <class Read>
  auto read(Read&& action) {
    const task_flag::scope inside{group_.inside_store()};
    if (writes_.in_transaction()) {
      writes_.held().require_open();
      return action(writes_.held().db());
    }
    if (!file_.has_readers()) return writes_.borrow_for(action);
    return action(*file_.borrow_reader());
  }

  /// Whether a read has a connection of its own, and so never waits for a write.
  bool is_independent() const { return file_.has_readers(); }

  /// As `read`, with all of `action`'s statements seeing one state of the file.
  template <class Read>
  auto read_snapshot(Read&& action) {
    return read([&](sqlite::connection& db) {
      const sqlite::snapshot one_state{db};
      return action(db);
    });
  }

  /// As `read`, for an action that reads entities. A migration can move a member between the
  /// columns and the JSONB, so this throws MR2010 after one.
  template <class Read>
  auto read_entities(const Read& action) {
    return read([&](sqlite::connection& db) {
      auto result = action(db);
      recheck_migrations(db);
      return result;
    });
  }

  /// Throws MR2010 if the file has been migrated since it was opened.
  void require_unmigrated(sqlite::connection& db) const;

private:
  void recheck_migrations(sqlite::connection& db) const;

  actor_group& group_;
  database_file& file_;
  owner& writes_;
  std::optional<std::int64_t> migrations_;
};

}  // namespace millrace
