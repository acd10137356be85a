#pragma once

#include "engine/storage/database_file.hpp"

namespace millrace {

using mark_reading = std::optional<high_water_mark::reading>;

/// Read it before the snapshot that it is compared with, or another's commit could put it ahead.
mark_reading read_mark(database_file& file);

/// Gives a new file Millrace's own tables, or brings an old one to the current format. If `mark`
/// shows that the file has been set back, its log skips the lost positions. An empty file counts as
/// having had `migrations`. The caller holds a transaction or a snapshot.
void ensure_format(database_file& file, mark_reading mark, const std::vector<migration>& migrations,
                   environment& env);

}  // namespace millrace
