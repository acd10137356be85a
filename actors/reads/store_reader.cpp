#include "actors/reads/store_reader.hpp"

#include <bit>

#include <sqlite3.h>

#include "engine/catalog/catalog.hpp"

namespace millrace {

void store_reader::require_unmigrated(sqlite::connection& db) const {
  if (migrations_) catalog{db}.require_migrations(*migrations_);
}

// Each connection checks only if the file has changed since its last check. So on a quiet file, a
// read stays one statement.
void store_reader::recheck_migrations(sqlite::connection& db) const {
  constexpr auto checked_at = "millrace: checked for migrations at";
  unsigned version = 0;
  sqlite3_file_control(db.handle(), "main", SQLITE_FCNTL_DATA_VERSION, &version);
  auto* const mark = std::bit_cast<void*>(std::uintptr_t{version} + 1);
  if (sqlite3_get_clientdata(db.handle(), checked_at) == mark) return;
  require_unmigrated(db);
  sqlite3_set_clientdata(db.handle(), checked_at, mark, nullptr);
}

}  // namespace millrace
