#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "millrace/error.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// What a `millrace.json` says, with its paths resolved.
struct config {
  std::filesystem::path file;
  std::optional<std::filesystem::path> model_file;  ///< Absent if the model is written inline.
  json::value model;
  options store;
};

/// Reads `file` and the model that it names. `database` replaces the file's own.
/// Throws MR0001 for a member that is unknown, missing or of the wrong type.
config load_config(const std::filesystem::path& file,
                   const std::optional<std::filesystem::path>& database = std::nullopt);

/// An error from opening the store, naming the file to mend: the model, the config or the database.
error blame_file(const error& failure, const config& settings);

/// Every member, such as "database" and "views.NAME.query".
std::vector<std::string> config_members();

}  // namespace millrace
