#include "app/commands/project.hpp"

#include <fstream>

#include <fmt/format.h>
#include <unistd.h>

#include "app/commands/declarations.hpp"
#include "config/config.hpp"
#include "config/files.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view starter_model = R"({
  "$model": "0.1",
  "collections": {
    "orders": {
      "key": "/id",
      "schema": {
        "type": "object",
        "required": ["id", "customer", "total"],
        "properties": {
          "id": { "type": "string" },
          "customer": { "type": "string" },
          "total": { "type": "number", "minimum": 0 }
        }
      }
    }
  }
}
)";

constexpr std::string_view starter_views = R"({
    "revenue": {
      "query": {
        "$for": { "order": "$.orders[*]" },
        "$groupby": { "customer": "$order.customer" },
        "$return": {
          "customer": "$customer",
          "orders": { "$count": "$order" },
          "total": { "$sum": "$order.total" }
        }
      }
    }
  })";

bool is_writable(const fs::path& file) {
  return access(file.c_str(), W_OK) == 0;
}

// SQLite keeps its write-ahead log beside the database, and needs it even to read.
bool is_in_read_only_folder(const fs::path& database) {
  std::error_code missing;
  const auto folder = fs::weakly_canonical(fs::absolute(database), missing).parent_path();
  return !missing && !is_missing(folder) && !is_writable(folder);
}

void write_file(const fs::path& file, std::string_view text) {
  if (!(std::ofstream{file} << text << std::flush)) throw file_error("write", file.string());
}

}  // namespace

bool is_missing(const fs::path& file) {
  std::error_code ignored;
  return fs::status(file, ignored).type() == fs::file_type::not_found;
}

store open_store(const project& files, config settings, intent purpose,
                 const std::function<void(std::string_view)>& notify) {
  auto& path = settings.store.path;
  if (purpose == intent::work)
    purpose = intent::write;
  else if (purpose != intent::read)
    keep_stored_schedules(settings.store, notify);
  const bool may_come_first = purpose == intent::follow && !files.database;
  if (may_come_first && is_missing(path)) purpose = intent::write;
  if (purpose != intent::write && is_missing(path)) {
    if (files.database)
      throw error{errc::bad_input, fmt::format("there is no database {}; check --db, or create it "
                                               "with `import` or `apply`",
                                               path.string())};
    notify(fmt::format("{} does not exist yet, so it reads as empty", path.string()));
    path = ":memory:";
  } else if (purpose != intent::write) {
    settings.store.creates = may_come_first;
    settings.store.retain.clear();  // Looking at a store never changes what expires.
    settings.store.read_only =
        purpose == intent::read || !is_writable(path) || is_in_read_only_folder(path);
  }
  if (purpose == intent::write && !is_missing(path) && !is_writable(path))
    throw file_error("write", path.string());
  try {
    return store::open(settings.model, settings.store);
  } catch (const error& failure) {
    if (failure.code() == errc::database && is_in_read_only_folder(path))
      throw error{failure.code(),
                  failure.reason() +
                      "; SQLite must create files beside it, so make its folder "
                      "writable or copy it to one that is",
                  failure.details()};
    throw with_file_at_fault(failure, settings);
  }
}

fs::path new_model_file(const project& files) {
  auto file = files.config_file.parent_path() / "model.json";
  if (file == files.config_file)
    throw error{errc::bad_input, "the model is model.json, so give the config another name"};
  return file;
}

std::string database_member(const project& files) {
  if (!files.database) return "millrace.db";
  if (files.database->is_absolute()) return files.database->string();
  return fs::proximate(fs::absolute(*files.database),
                       fs::absolute(files.config_file).parent_path());
}

void create_project(const project& files, output& out) {
  const auto model_file = new_model_file(files);
  for (const auto& file : {files.config_file, model_file})
    if (std::error_code ignored; fs::exists(file, ignored))
      throw error{errc::bad_input,
                  file.string() + " exists already; move it away, or start in another folder"};

  const auto config_text =
      fmt::format("{{\n  \"model\": \"model.json\",\n  \"database\": {},\n  \"views\": {}\n}}\n",
                  to_json(json::value(database_member(files))), starter_views);
  try {
    write_file(model_file, starter_model);
    write_file(files.config_file, config_text);
  } catch (const error&) {
    for (const auto& file : {model_file, files.config_file}) unlink(file.c_str());
    throw;
  }
  for (const auto& file : {model_file, files.config_file})
    out.write(json::object{{"created", valid_utf8(file.string())}});
}

}  // namespace millrace::app
