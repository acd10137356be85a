#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/replication.hpp"
#include "config/server.hpp"
#include "millrace/error.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// A user's program, with its arguments.
struct external_command {
  std::vector<std::string> arguments;
  std::filesystem::path folder;  ///< Where it runs. Empty for the current one.
  std::optional<std::chrono::milliseconds> timeout;
  /// The environment variables that the config names as holding Millrace's own secrets.
  std::vector<std::string> secret_variables;
};

enum class event_format { millrace, dynamodb };

/// How `work` runs a consumer.
struct command_consumer {
  external_command command{.timeout = std::chrono::minutes{5}};
  event_format format = event_format::millrace;
};

/// How `work` runs a kind of job.
struct command_job {
  external_command command;
  std::size_t concurrency = 1;
  std::size_t prefetch = 0;
};

/// What these names mean in the config and on the command line, if anything.
std::optional<event_format> event_format_named(std::string_view name);
std::optional<starting_position> starting_position_named(std::string_view name);

/// The options that the program opens a store with, before its config changes any.
options program_defaults();

/// What a `millrace.json` says, with its paths resolved.
struct config {
  std::filesystem::path file;
  std::optional<std::filesystem::path> model_file;  ///< Absent if the model is written inline.
  json::value model;
  options store = program_defaults();
  server_settings server;
  std::optional<relay_settings> relay;
  std::optional<follow_settings> follow;
  std::map<std::string, command_consumer> consumers;  ///< The consumers that have a command.
  std::map<std::string, command_job> jobs;            ///< The kinds of job that have one.
};

/// Reads `file` and the model that it names. `database` replaces the file's own.
/// Throws MR0001 for a member that is unknown, missing or of the wrong type.
config load_config(const std::filesystem::path& file,
                   const std::optional<std::filesystem::path>& database = std::nullopt);

/// `failure`, from opening the store, with the name of the file to fix: the model, the config or
/// the database.
error with_file_at_fault(const error& failure, const config& settings);

/// Every member, such as "database" and "views.NAME.query".
std::vector<std::string> config_members();

}  // namespace millrace
