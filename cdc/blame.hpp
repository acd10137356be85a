#pragma once

#include <sqlite3.h>

#include "engine/sqlite/connection.hpp"

namespace millrace {

/// Whether a handler's staged write is itself at fault, rather than the disk or this process's
/// model.
inline bool blames_write(const error& failure) {
  if (const auto* from_sqlite = dynamic_cast<const sqlite::failure*>(&failure))
    return from_sqlite->status() == SQLITE_CONSTRAINT || from_sqlite->status() == SQLITE_TOOBIG;
  return failure.code() != errc::superseded;
}

}  // namespace millrace
