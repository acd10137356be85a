#pragma once

#include "app/commands/project.hpp"
#include "millrace/migration.hpp"

// What the program does to keep a store going. docs/operations.md describes it.
namespace millrace::app {

/// Writes `{"action", "name", "documents", "changed", "detail"}` for each step, and returns them.
std::vector<migration_step> migrate_project(const config& settings, const migration_options& how,
                                            output& out);

/// Each writes `{"file", "bytes"}` for the file that it made.
void back_up(const config& settings, const std::filesystem::path& file, output& out);
void restore_project(const config& settings, const std::filesystem::path& file, output& out);

/// Writes `{"matched", "changed"}`.
void write_result_of(const bulk_result& result, output& out);

}  // namespace millrace::app
