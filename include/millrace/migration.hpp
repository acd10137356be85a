#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "millrace/options.hpp"

// What is done to a file rather than to an open store. See docs/migrations.md.
namespace millrace {

struct migration_options {
  /// Does all the work, and then undoes it. A loss of data is listed rather than refused.
  bool dry_run = false;
  millrace::data_loss data_loss = millrace::data_loss::refuse;
};

/// One thing that a migration did.
struct migration_step {
  /// "run", "create", "validate", "rebuild", "drop", "backfill", "reinstate", "note" or "lose".
  std::string action;
  std::string name;  ///< Of the migration, collection, view or consumer.
  std::string detail;
  std::uint64_t documents = 0;  ///< How many it read,
  std::uint64_t changed = 0;    ///< and how many of those it changed or removed.

  bool loses_data() const { return action == "lose"; }
};

/// Brings the file at `settings.path` to `model` in one transaction, running those of
/// `settings.migrations` that it has not had. Returns no steps if there is nothing to do. Throws
/// MR0005 or MR0006, having changed nothing. If it changes a table or runs a step, the stores that
/// have the file open get MR2010 afterwards.
std::vector<migration_step> migrate(const json::value& model, const options& settings,
                                    const migration_options& how = {});

/// As `store::backup`, for a file that need not match any model.
void backup(const std::filesystem::path& database, const std::filesystem::path& file);

/// Makes a new database from a backup, which it verifies first. Throws MR2004 if `database`, or a
/// journal of its name, exists.
void restore(const std::filesystem::path& file, const std::filesystem::path& database);

}  // namespace millrace
