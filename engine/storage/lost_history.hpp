#pragma once

#include "engine/storage/database_file.hpp"

// A file that has been set back has lost changes whose positions readers may still hold.
namespace millrace {

/// Says in a backup that it is one. Only a file of format 1 has no other way to tell.
void label_as_copy(sqlite::connection& copy);

/// If the file has been restored, copied, set back or made anew, leaves a gap in its log and in its
/// job ids, past all that the lost history can have used. It writes only what differs, in the
/// caller's transaction. `mark` was read before that began, or under its write lock. `had_mark`
/// says whether the file's format has one.
void skip_lost_history(database_file& file, const std::optional<high_water_mark::reading>& mark,
                       bool had_mark, timestamp now);

}  // namespace millrace
