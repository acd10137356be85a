#pragma once

#include "engine/sqlite/connection.hpp"
#include "engine/sqlite/wal_mark.hpp"

namespace millrace::sqlite {

/// Runs COMMIT on a database in WAL mode. SQLite would make two system calls for each page, which
/// is most of what a small commit costs, so its writes are gathered into few. Returns where the
/// commit ends, unless it wrote nothing.
std::optional<wal_end> commit_gathered(connection& db);

}  // namespace millrace::sqlite
