#include "config/config.hpp"

#include <array>
#include <limits>

#include <fmt/format.h>

#include "config/files.hpp"
#include "config/node.hpp"
#include "engine/select/compile.hpp"

namespace millrace {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;

// SQLite takes a timeout as an int.
constexpr milliseconds longest_wait{std::numeric_limits<int>::max()};
constexpr milliseconds longest_age = std::chrono::years{100};

milliseconds duration(const config_node& node, milliseconds most = longest_wait) {
  return milliseconds{node.whole_number(most.count())};
}

void read_model(config& to, const config_node& node) {
  if (node.value().is_object())
    to.model = node.value();
  else
    to.model_file = to.file.parent_path() / node.text("a path, or the model itself");
}

void read_database(config& to, const config_node& node) {
  const fs::path path = node.text("a path");
  to.store.path = path == ":memory:" ? path : to.file.parent_path() / path;
}

void read_durability(config& to, const config_node& node) {
  if (node.value() != "full" && node.value() != "normal") node.refuse(R"("full" or "normal")");
  to.store.durability = node.value() == "full" ? durability::full : durability::normal;
}

void read_capture(config& to, const config_node& node) {
  if (node.value().is_bool()) {
    to.store.capture = node.value().get_bool();
    return;
  }
  std::vector<std::string> names;
  for (const auto& name : node.items("true, false or a list of collection names"))
    names.push_back(name.text("a collection's name"));
  to.store.capture = std::move(names);
}

constexpr auto view_members = std::to_array<config_member<view_definition>>({
    {"query", [](auto& to, auto& node) { to.query = node.value(); }},
    {"sql",
     [](auto& to, auto& node) {
       if (!select::is_select(node.text("a SELECT"))) node.refuse("a SELECT");
       to.query = node.value();
     }},
    {"throttleMs", [](auto& to, auto& node) { to.throttle = duration(node); }},
});

void read_views(config& to, const config_node& node) {
  for (const auto& view : node.members()) {
    view.read(view_members, to.store.views[view.name()]);
    if (view.value().as_object().contains("query") == view.value().as_object().contains("sql"))
      view.refuse(R"(an object with either "sql" or "query")");
  }
}

constexpr auto log_members = std::to_array<config_member<log_retention>>({
    {"keepMs", [](auto& to, auto& node) { to.age = duration(node, longest_age); }},
    {"keepBytes", [](auto& to, auto& node) { to.bytes = node.whole_number(); }},
});

constexpr auto top_members = std::to_array<config_member<config>>({
    {"model", read_model},
    {"database", read_database},
    {"durability", read_durability},
    {"capture", read_capture},
    {"views", read_views},
    {"changeLog", [](auto& to, auto& node) { node.read(log_members, to.store.retention); }},
    {"busyTimeoutMs", [](auto& to, auto& node) { to.store.busy_timeout = duration(node); }},
    {"queueTimeoutMs", [](auto& to, auto& node) { to.store.queue_timeout = duration(node); }},
});

}  // namespace

config load_config(const fs::path& file, const std::optional<fs::path>& database) {
  if (std::error_code unknown; !fs::exists(file, unknown) && !unknown)
    throw error{errc::bad_input,
                fmt::format("there is no {}; run `millrace init`, or name a config with -c",
                            file.string())};
  const auto document = read_json_file(file);
  config settings{.file = file};
  settings.store.capture = true;
  try {
    const config_node root{document};
    root.read(top_members, settings);
    root.require("model");
    if (!database) root.require("database");
  } catch (const error& failure) {
    throw located(failure, file.string());
  }
  if (database) settings.store.path = *database;
  if (settings.model_file) settings.model = read_json_file(*settings.model_file);
  return settings;
}

error blame_file(const error& failure, const config& settings) {
  const auto model = settings.model_file ? settings.model_file->string()
                                         : settings.file.string() + ", in \"model\"";
  const auto database = settings.store.path.string();
  switch (failure.code()) {
    case errc::sqlite_too_old: return failure;
    case errc::bad_model:
    case errc::bad_index_path: return located(failure, model);
    case errc::model_drift: return located(failure, model + " does not match " + database);
    case errc::database:
    case errc::bad_input:
    case errc::corrupt_log:
    case errc::newer_format:
    case errc::outcome_unknown:
      return failure.reason().find(database) == std::string::npos ? located(failure, database)
                                                                  : failure;
    default: return located(failure, settings.file.string());
  }
}

std::vector<std::string> config_members() {
  auto names = member_names(top_members);
  for (const auto& name : member_names(view_members)) names.push_back("views.NAME." + name);
  for (const auto& name : member_names(log_members)) names.push_back("changeLog." + name);
  return names;
}

}  // namespace millrace
