#include "engine/storage/backup.hpp"

#include <cstdio>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/catalog/catalog.hpp"
#include "engine/on_exit.hpp"
#include "engine/storage/lost_history.hpp"
#include "engine/storage/wal_mark.hpp"

namespace millrace {
namespace {

namespace fs = std::filesystem;

void require_success(bool succeeded, const fs::path& file) {
  if (!succeeded)
    throw error{errc::bad_input, fmt::format("cannot write {}: {}", file.string(),
                                             std::generic_category().message(errno))};
}

// SQLite would apply a journal that it found under this name to the new file.
void require_unused(const fs::path& file) {
  for (const auto* suffix : {"", "-wal", "-shm", "-journal"})
    if (std::error_code unknown; fs::exists(fs::symlink_status(file.string() + suffix, unknown)))
      throw error{errc::bad_input,
                  fmt::format("{}{} exists already; move it away, or choose another name",
                              file.string(), suffix)};
}

// A copy is no more readable than its original.
mode_t permissions_like(sqlite::connection& source) {
  constexpr mode_t own = S_IRUSR | S_IWUSR;
  struct stat original{};
  const char* name = sqlite3_db_filename(source.handle(), "main");
  return name != nullptr && stat(name, &original) == 0 ? (original.st_mode & DEFFILEMODE) | own
                                                       : own;
}

void sync_path(const fs::path& path) {
  const int opened = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  require_success(opened >= 0, path);
  const on_exit closing{[&] { close(opened); }};
  require_success(fsync(opened) == 0, path);
}

// VACUUM INTO would be smaller, but may renumber the rowids that views and the log refer to.
void write_copy(sqlite::connection& source, const fs::path& file, const std::string& identity) {
  sqlite::connection copy{{.path = file}};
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

void copy_database(sqlite::connection& source, const fs::path& file, environment& env) {
  if (!file.has_filename()) throw error{errc::bad_input, "a copy needs the name of a file"};
  require_unused(file);
  const auto identity = random_uuid(env);
  const auto target = fs::absolute(file);
  const auto partial = fmt::format("{}.partial-{}", target.string(), identity.substr(0, 8));
  const int created =
      open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions_like(source));
  require_success(created >= 0, file);
  close(created);
  const on_exit tidy{[&] {
    for (const auto* suffix : {"", "-wal", "-shm"}) unlink((partial + suffix).c_str());
  }};
  try {
    write_copy(source, partial, identity);
  } catch (const sqlite::failure& failure) {
    throw error{failure.code(), fmt::format("cannot write {}: {}", file.string(), failure.reason()),
                failure.details()};
  }
  sync_path(partial);
  require_unused(file);
  require_success(std::rename(partial.c_str(), target.c_str()) == 0, file);
  sync_path(target.parent_path());
}

void restore_database(const fs::path& backup, const fs::path& file, environment& env) {
  require_unused(file);
  sqlite::require_whole_wal(backup);
  const auto refusal = [&](std::string_view why) {
    return error{errc::bad_input, fmt::format("cannot restore {}: {}", backup.string(), why)};
  };
  std::optional<sqlite::connection> source;
  try {
    source.emplace(sqlite::connection_options{.path = fs::absolute(backup), .read_only = true});
    if (!catalog{*source}.installed()) throw refusal("it is not a Millrace store");
    if (const auto verdict = source->scalar("PRAGMA quick_check(1)"); verdict != "ok")
      throw refusal(verdict.as_string());
  } catch (const sqlite::failure& failure) {
    throw refusal(failure.reason());
  }
  copy_database(*source, file, env);
}

}  // namespace millrace
