#include "engine/storage/database_file.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

namespace millrace {
namespace {

constexpr std::size_t max_idle_readers = 8;

// SQLite would take a relative name that starts with "file:" for a URI.
std::string absolute_name(file_system& files, const std::filesystem::path& path) {
  return path.empty() || path == ":memory:" ? "" : files.absolute(path);
}

// Two processes that set the mode at once can be told "busy" with no wait.
std::string set_journal_mode(sqlite::connection& db, std::string_view mode) {
  const auto timeout = db.busy_timeout();
  for (int attempt = 0;; ++attempt) {
    db.set_busy_timeout({});
    try {
      const auto set = db.scalar(fmt::format("PRAGMA journal_mode = {}", mode));
      db.set_busy_timeout(timeout);
      return std::string{set.as_string()};
    } catch (const sqlite::failure& failure) {
      db.set_busy_timeout(timeout);
      if (failure.status() != SQLITE_BUSY || !db.back_off(attempt)) throw;
    }
  }
}

}  // namespace

database_file::database_file(const options& settings, const environment& env,
                             const std::vector<std::string>& tables)
    : files_{env.files()},
      file_{absolute_name(files_, settings.path), files_.vfs(), settings.read_only,
            settings.busy_timeout, settings.cache_bytes},
      writer_vfs_{files_.vfs()} {
  if (in_memory() && settings.read_only)
    throw error{errc::bad_option, "a read-only store needs a path: one in memory would stay empty"};
  if (!in_memory()) sqlite::require_whole_wal(files_, file_.path);
  try {
    open_writer();
    read_only_ = writer_->read_only();
    journal_mode_ = writer_->scalar("PRAGMA journal_mode").as_string();
    const auto has_table = [&](std::string_view name) {
      return writer_->query("SELECT 1 FROM sqlite_schema WHERE name = ?", name).step();
    };
    if (!settings.creates && !has_table("_millrace_meta") &&
        std::ranges::none_of(tables, has_table))
      throw error{errc::bad_input,
                  fmt::format("{} is empty, or is not a Millrace store", file_.path)};
    if (!read_only_) set_up_writer(settings);
    // A writer killed before its fsync leaves a commit that we can read and a power cut can undo.
    writer_->run("SELECT 1 FROM sqlite_schema");
    if (uses_wal()) writer_->sync_wal();
  } catch (const sqlite::failure& failure) {
    throw error{errc::database, fmt::format("cannot open {}: {}", file_.path, failure.reason()),
                failure.details()};
  }
}

void database_file::open_writer() {
  // Reading a read-only database leaves read-only files beside it, which would go on refusing
  // writes after the database has been made writable.
  if (const auto real = files_.canonical(file_.path); real && !file_.read_only)
    for (const auto* suffix : {"-wal", "-shm"}) files_.copy_write_permission(*real, *real + suffix);
  auto options = file_;
  options.vfs = writer_vfs_.name();
  writer_ = std::make_unique<sqlite::connection>(options);
}

void database_file::set_up_writer(const options& settings) {
  if (in_memory()) return;
  const std::string real = sqlite3_db_filename(writer_->handle(), "main");
  turn_lock_.emplace(files_, real);
  mark_.emplace(files_, real);
  high_water_.emplace(files_, real);
  syncs_commits_ = settings.durability == durability::full;
  const bool wal = settings.journal_mode == journal_mode::wal;
  journal_mode_ = set_journal_mode(*writer_, wal ? "WAL" : "DELETE");
  // Without WAL a commit is the removal of its journal, and only EXTRA makes that durable.
  const auto* full = uses_wal() ? "FULL" : "EXTRA";
  writer_->execute(fmt::format("PRAGMA synchronous = {}", syncs_commits_ ? full : "NORMAL"));
}

void database_file::begin_write(commit_size size) {
  // A savepoint's journal is quicker in memory, but there many statements walk the whole of it.
  if (in_memory()) size = commit_size::small;
  if (std::exchange(prepared_for_, size) != size)
    writer_->execute(size == commit_size::small ? "PRAGMA temp_store = MEMORY"
                                                : "PRAGMA temp_store = FILE");
  if (turn_lock_) return turn_lock_->begin(*writer_);
  // Reads may share a transaction even if the store is read-only. SQLite refuses each write.
  writer_->run(read_only_ ? "BEGIN" : "BEGIN IMMEDIATE");
}

void database_file::commit_write(std::optional<log_position> new_head) {
  // A power cut may take a commit that was not synced, so no mark may vouch for one.
  if (syncs_commits_) mark_->prepare();
  const auto end = writer_vfs_.commit(*writer_);
  if (syncs_commits_ && end) mark_->record(*end);
  if (high_water_ && new_head) high_water_->raise(*new_head);
}

database_file::reader database_file::borrow_reader() {
  if (const std::lock_guard lock{mutex_}; !idle_readers_.empty()) {
    reader db{idle_readers_.back().release(), {this}};  // The last one used has the warmest cache.
    idle_readers_.pop_back();
    return db;
  }
  auto options = file_;
  options.read_only = true;
  return reader{std::make_unique<sqlite::connection>(options).release(), {this}};
}

void database_file::give_back::operator()(sqlite::connection* db) const {
  std::unique_ptr<sqlite::connection> returned{db};
  const std::lock_guard lock{file->mutex_};
  if (file->idle_readers_.size() < max_idle_readers)
    file->idle_readers_.push_back(std::move(returned));
}

json::object database_file::describe() {
  const auto built_with = [](const char* option) {
    return sqlite3_compileoption_used(option) != 0;
  };
  const auto for_files = [&](const json::value& value) { return in_memory() ? nullptr : value; };
  json::object facts{
      {"version", sqlite3_libversion()},
      {"rtree", built_with("ENABLE_RTREE")},
      {"fts", built_with("ENABLE_FTS5")},
      {"sessions", built_with("ENABLE_SESSION")},
      {"alterTableFull", false},
      {"rowEstimates", false},
      {"statementTimeout", true},
      {"readOnly", read_only_},
      {"busyTimeoutMs", for_files(file_.busy_timeout.count())},
      {"journalMode", for_files(json::value(journal_mode_))},
      {"durability", for_files(writer_->scalar("PRAGMA synchronous") == 1 ? "normal" : "full")}};
  for (const auto* in_every_supported_version :
       {"jsonb", "generatedColumns", "returning", "upsert", "savepoints", "userFunctions",
        "aggregateFunctions", "deterministicIndexableFunctions"})
    facts[in_every_supported_version] = true;
  return facts;
}

// The writer goes last, since only it can checkpoint and remove the WAL.
void database_file::close() {
  idle_readers_.clear();
  writer_.reset();
  turn_lock_.reset();
  mark_.reset();
  high_water_.reset();
}

}  // namespace millrace
