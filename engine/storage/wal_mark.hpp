#pragma once

#include "engine/file_system.hpp"
#include "engine/storage/gathering_vfs.hpp"

namespace millrace::sqlite {

/// Keeps the end of the last durable commit in the `-mark` file beside the database. To SQLite, a
/// WAL that was cut short or removed looks like a commit that never finished, and it would open
/// what is left. The mark is never synced: one that is old or missing detects less, but is not
/// wrong.
class wal_mark {
public:
  wal_mark(file_system& files, std::string database)
      : files_{files}, database_{std::move(database)} {}
  wal_mark(const wal_mark&) = delete;
  wal_mark& operator=(const wal_mark&) = delete;
  /// Removes the mark if the WAL has gone, so it must outlive the connections.
  ~wal_mark();

  /// Comes before each commit. Afterwards a checkpoint might already have copied the commit.
  void prepare();
  /// Follows a commit that was synced. The commit stands even if this fails.
  void record(const wal_end& end) noexcept;

private:
  file_system& files_;
  std::string database_;
  std::unique_ptr<file_handle> file_;
  file_time database_modified_;
};

/// Throws JD2005 if the WAL lacks commits that were marked. Call it before SQLite opens the
/// database, since recovery would make the loss final.
void require_whole_wal(file_system& files, const std::string& database);

}  // namespace millrace::sqlite
