#pragma once

#include <string>

#include "engine/storage/sqlite/connection.hpp"

namespace millrace::sqlite {

/// Keeps the end of the last durable commit in a file beside the database. To SQLite, a WAL that
/// was cut short or removed looks like a commit that never finished, and it would open what is
/// left. The mark is never synced: one that is old or missing only promises less.
class wal_mark {
public:
  explicit wal_mark(std::string database) : database_{std::move(database)} {}
  wal_mark(const wal_mark&) = delete;
  wal_mark& operator=(const wal_mark&) = delete;
  /// Removes the mark if the WAL has gone, so it must outlive the connections.
  ~wal_mark();

  /// As `commit_gathered`, on a connection that syncs its commits, and then marks it.
  void commit(connection& db);

private:
  std::string database_;
  int file_ = -1;
};

/// Throws JD2005 if the WAL lacks commits that were marked. Call it before SQLite opens the
/// database, since recovery would make the loss final.
void require_whole_wal(const std::string& database);

}  // namespace millrace::sqlite
