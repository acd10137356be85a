#pragma once

#include <string>

#include "engine/file_system.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace::sqlite {

/// Makes SQLite's write lock fair among processes. Left alone, a writer that commits back to back
/// retakes the lock before a sleeping one wakes. Here each must first lock the `-turn` file, and
/// keeps that until it has SQLite's lock.
class turn_lock {
public:
  turn_lock(file_system& files, std::string database)
      : files_{files}, database_{std::move(database)} {}

  /// Begins a write transaction on `db`.
  void begin(connection& db);

private:
  void open();

  file_system& files_;
  std::string database_;
  std::unique_ptr<file_handle> file_;
};

}  // namespace millrace::sqlite
