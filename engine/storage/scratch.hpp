#pragma once

#include <memory>

#include "engine/storage/sqlite/connection.hpp"

namespace millrace {

/// A private database for what may outgrow memory, and then goes to a temporary file. Nothing in it
/// need outlive the connection, so its one transaction never ends.
inline std::unique_ptr<sqlite::connection> open_scratch() {
  auto db = std::make_unique<sqlite::connection>(
      sqlite::connection_options{.cache_bytes = std::size_t{32} << 20, .spills = true});
  db->execute("PRAGMA journal_mode = OFF; BEGIN");
  return db;
}

}  // namespace millrace
