#pragma once

#include <filesystem>

#include "engine/environment.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace {

/// Copies one snapshot of `source`, page by page, to a new file with an identity of its own. The
/// file gets its name once it is whole and durable. Throws MR2004 if that name is taken.
void copy_database(sqlite::connection& source, const std::filesystem::path& file, environment& env);

/// As `copy_database`, from a backup that is first found to be a sound store.
void restore_database(const std::filesystem::path& backup, const std::filesystem::path& file,
                      environment& env);

}  // namespace millrace
