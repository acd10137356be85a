#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "engine/storage/sqlite/connection.hpp"

namespace millrace::sqlite {

/// Where a commit ends in the WAL.
struct wal_end {
  std::array<char, 8> salts{};  ///< They change whenever the WAL starts over.
  std::uint64_t bytes = 0;
};

/// Runs COMMIT on a database in WAL mode. SQLite would make two system calls for each page, which
/// is most of what a small commit costs, so its writes are gathered into few. Returns where the
/// commit ends, unless it wrote nothing.
std::optional<wal_end> commit_gathered(connection& db);

}  // namespace millrace::sqlite
