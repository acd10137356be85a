#include "engine/storage/backup.hpp"

#include <system_error>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/catalog/catalog.hpp"
#include "engine/on_exit.hpp"
#include "engine/storage/lost_history.hpp"
#include "engine/storage/wal_mark.hpp"

namespace millrace {
namespace {

// A disk that is full or failing is no fault of the name that the caller chose.
error cannot_write(const std::filesystem::path& file, std::error_code cause) {
  const bool is_disk = cause == std::errc::io_error || cause == std::errc::no_space_on_device;
  return {is_disk ? errc::database : errc::bad_input,
          fmt::format("cannot write {}: {}", file.string(), cause.message())};
}

// SQLite would apply a journal that it found under this name to the new file.
void require_unused(file_system& files, const std::filesystem::path& file) try {
  for (const auto* suffix : {"", "-wal", "-shm", "-journal"})
    if (files.exists(file.string() + suffix))
      throw error{errc::bad_input,
                  fmt::format("{}{} exists already; move it away, or choose another name",
                              file.string(), suffix)};
} catch (const std::system_error& failure) {
  throw cannot_write(file, failure.code());
}

// VACUUM INTO would be smaller, but may renumber the rowids that views and the log refer to.
void write_copy(sqlite::connection& source, const sqlite::connection_options& target,
                const std::string& identity) {
  sqlite::connection copy{target};
  copy.execute("PRAGMA journal_mode = OFF");
  auto* backup = sqlite3_backup_init(copy.handle(), "main", source.handle(), "main");
  if (backup == nullptr) throw sqlite::failure{copy.handle(), sqlite3_errcode(copy.handle())};
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status != SQLITE_DONE) throw sqlite::failure{nullptr, status};
  if (catalog{copy}.installed()) {
    catalog{copy}.set_fact("identity", json::value(identity));
    label_as_copy(copy);
  }
  copy.execute("PRAGMA journal_mode = DELETE");  // So that it is one file, which a reader can open.
}

}  // namespace

void copy_database(sqlite::connection& source, const std::filesystem::path& file,
                   environment& env) try {
  if (!file.has_filename()) throw error{errc::bad_input, "a copy needs the name of a file"};
  auto& files = env.files();
  require_unused(files, file);
  const auto identity = random_uuid(env);
  const std::filesystem::path target = files.absolute(file);
  const auto partial = fmt::format("{}.partial-{}", target.string(), identity.substr(0, 8));
  const auto created = files.create(partial, sqlite3_db_filename(source.handle(), "main"));
  const on_exit tidy{[&] {
    for (const auto* suffix : {"", "-wal", "-shm"}) files.remove(partial + suffix);
  }};
  write_copy(source, {.path = partial, .vfs = files.vfs()}, identity);
  created->sync();
  require_unused(files, file);
  files.rename(partial, target);
  files.sync_folder(target.parent_path());
} catch (const sqlite::failure& failure) {
  throw error{failure.code(), fmt::format("cannot write {}: {}", file.string(), failure.reason()),
              failure.details()};
} catch (const std::system_error& failure) {
  throw cannot_write(file, failure.code());
}

void restore_database(const std::filesystem::path& backup, const std::filesystem::path& file,
                      environment& env) {
  auto& files = env.files();
  require_unused(files, file);
  sqlite::require_whole_wal(files, backup);
  const auto refusal = [&](std::string_view why) {
    return error{errc::bad_input, fmt::format("cannot restore {}: {}", backup.string(), why)};
  };
  std::optional<sqlite::connection> source;
  try {
    source.emplace(sqlite::connection_options{
        .path = files.absolute(backup), .vfs = files.vfs(), .read_only = true});
    if (!catalog{*source}.installed()) throw refusal("it is not a Millrace store");
    if (const auto verdict = source->scalar("PRAGMA quick_check(1)"); verdict != "ok")
      throw refusal(verdict.as_string());
  } catch (const sqlite::failure& failure) {
    if (failure.status() == SQLITE_IOERR) throw;  // The backup itself may be sound.
    throw refusal(failure.reason());
  }
  copy_database(*source, file, env);
}

}  // namespace millrace
