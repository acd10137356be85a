#pragma once

#include <string>

#include "engine/sqlite/connection.hpp"

namespace millrace::sqlite {

/// Makes SQLite's write lock fair among processes. Left alone, a writer that commits back to back
/// retakes the lock before a sleeping one wakes. Here each must first hold a lock file, which a
/// waiting writer keeps until it has had its turn.
class turnstile {
public:
  explicit turnstile(std::string database) : database_{std::move(database)} {}
  turnstile(const turnstile&) = delete;
  turnstile& operator=(const turnstile&) = delete;
  ~turnstile();

  /// Begins a write transaction on `db`.
  void begin(connection& db);

private:
  void open();

  std::string database_;
  int file_ = -1;
};

}  // namespace millrace::sqlite
