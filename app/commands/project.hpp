#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "app/commands/output.hpp"
#include "config/config.hpp"
#include "millrace/store.hpp"

namespace millrace::app {

/// The files that a command works on.
struct project {
  std::filesystem::path config_file = "millrace.json";
  std::optional<std::filesystem::path> database;  ///< Replaces the config's.
};

enum class intent {
  read,      ///< Opens the file read-only.
  catch_up,  ///< Opens it writable if it can be written, so that views advance.
  follow,    ///< As `catch_up`, but it may start before the config's own database is complete.
  write,     ///< Creates it if it is missing.
  work,      ///< As `write`, for a command that runs schedules, and so may stop one.
};

/// Opens the project's store. An error names the file at fault. A missing database is created for
/// `write` and `work`. For the others, it is MR2004 if `project::database` named it. Failing that,
/// `follow` creates it, and the rest read it as empty and tell `notify`.
store open_store(const project& files, config settings, intent purpose,
                 const std::function<void(std::string_view)>& notify);

/// Returns false if it cannot tell, so that using the file then reports why.
bool is_missing(const std::filesystem::path& file);

/// Where the model of a new config goes. Throws MR2004 if the config has that name itself.
std::filesystem::path new_model_file(const project& files);

/// How a new config names the database, since its paths start from its own folder.
std::string database_member(const project& files);

/// Writes a starter config and model, and `{"created"}` for each. It replaces no file (MR2004).
void create_project(const project& files, output& out);

}  // namespace millrace::app
