#pragma once

#include <string>

#include "engine/storage/sqlite/connection.hpp"

namespace millrace::sqlite {

/// Makes SQLite's write lock fair among processes. Left alone, a writer that commits back to back
/// retakes the lock before a sleeping one wakes. Here each must first hold a lock file, which a
/// waiting writer keeps until it has had its turn.
class turn_lock {
public:
  explicit turn_lock(std::string database) : database_{std::move(database)} {}
  turn_lock(const turn_lock&) = delete;
  turn_lock& operator=(const turn_lock&) = delete;
  ~turn_lock();

  /// Begins a write transaction on `db`.
  void begin(connection& db);

private:
  void open();

  std::string database_;
  int file_ = -1;
};

}  // namespace millrace::sqlite
