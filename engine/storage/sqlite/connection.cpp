#include "engine/storage/sqlite/connection.hpp"

#include <mutex>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/environment.hpp"
#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/image.hpp"

namespace millrace::sqlite {
namespace {

constexpr std::size_t max_cached_statements = 512;

sqlite3* open(const connection_options& options, const sqlite3_vfs& vfs) {
  const auto name = options.path.empty() && !options.spills ? ":memory:" : options.path;
  const int access =
      options.read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* db = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &db, access | SQLITE_OPEN_NOMUTEX, vfs.zName);
  if (status == SQLITE_OK) return db;
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> unopened{db, sqlite3_close};
  throw failure{db, status};
}

}  // namespace

void require_supported(int version_number) {
  if (version_number >= 3'051'003) return;
  throw error{
      errc::sqlite_too_old,
      fmt::format("SQLite {}.{}.{} can corrupt a WAL database; use 3.51.3 or later",
                  version_number / 1'000'000, version_number / 1000 % 1000, version_number % 1000)};
}

sqlite3_vfs& find_vfs(const char* name) {
  require_supported(sqlite3_libversion_number());
  // The statistics put one mutex around every allocation. They can be turned off only before SQLite
  // starts, which the search for a VFS makes it do.
  static std::once_flag configured;
  std::call_once(configured, [] { sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); });
  auto* found = sqlite3_vfs_find(name);
  if (found == nullptr)
    throw error{errc::bad_option,
                fmt::format("there is no VFS named {}", name != nullptr ? name : "by default")};
  return *found;
}

connection::connection(const connection_options& options)
    : spill_files_{options.spills ? temporary_files() : nullptr},
      vfs_{&find_vfs(spill_files_ ? spill_files_->vfs() : options.vfs)},
      handle_{open(options, *vfs_), sqlite3_close},
      busy_timeout_{options.busy_timeout} {
  const auto on_busy = [](void* self, int attempt) {
    return static_cast<const connection*>(self)->back_off(attempt) ? 1 : 0;
  };
  sqlite3_busy_handler(handle(), on_busy, this);
  sqlite3_db_config(handle(), SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
  // Otherwise a quoted column that a table lacks would read as its own name.
  sqlite3_db_config(handle(), SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  int has_keys = 0;
  sqlite3_db_config(handle(), SQLITE_DBCONFIG_ENABLE_FKEY, 1, &has_keys);
  if (has_keys == 0 || sqlite3_compileoption_used("OMIT_FOREIGN_KEY") != 0)
    throw error{errc::database, "this SQLite was built without foreign keys; use another build"};
  // Otherwise a build with STAT4 prepares many statements again whenever their values are bound.
  sqlite3_db_config(handle(), SQLITE_DBCONFIG_ENABLE_QPSG, 1, nullptr);
  register_functions(handle());
  register_image_functions(handle());
  execute(fmt::format("PRAGMA cache_size = -{}", options.cache_bytes >> 10));
}

connection::~connection() {
  forget_idle_statements();
}

void connection::execute(const std::string& sql) {
  const int status = sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr);
  if (status != SQLITE_OK) throw failure{handle(), status};
}

bool connection::in_transaction() const {
  return sqlite3_get_autocommit(handle()) == 0;
}

bool connection::is_writing() const {
  return sqlite3_txn_state(handle(), "main") == SQLITE_TXN_WRITE;
}

std::uint64_t connection::data_version() const {
  unsigned version = 0;
  sqlite3_file_control(handle(), "main", SQLITE_FCNTL_DATA_VERSION, &version);
  return version;
}

bool connection::read_only() const {
  return sqlite3_db_readonly(handle(), "main") == 1;
}

std::int64_t connection::last_rowid() const {
  return sqlite3_last_insert_rowid(handle());
}

std::int64_t connection::changes() const {
  return sqlite3_changes64(handle());
}

// SQLite's own handler soon sleeps 100 ms at a time, while a commit takes well under one.
bool connection::back_off(int attempt) const {
  constexpr int quick_attempts = 10;
  const std::chrono::milliseconds waited{attempt < quick_attempts ? 0
                                                                  : attempt - quick_attempts + 1};
  if (waited >= busy_timeout_) return false;
  vfs_->xSleep(vfs_, attempt < quick_attempts ? 100 : 1000);
  return true;
}

void connection::sync_database() {
  sync(SQLITE_FCNTL_FILE_POINTER);
}

void connection::sync_wal() {
  sync(SQLITE_FCNTL_JOURNAL_POINTER);
}

void connection::sync(int file_control) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(handle(), "main", file_control, static_cast<void*>(&file));
  if (file == nullptr || file->pMethods == nullptr) return;
  const int status = file->pMethods->xSync(file, SQLITE_SYNC_NORMAL);
  if (status != SQLITE_OK) throw failure{nullptr, status};
}

statement connection::prepare(std::string_view sql) {
  const auto found = statements_.find(sql);
  if (found != statements_.end() && !found->second.in_use) {
    found->second.in_use = true;
    return {found->second.handle, &found->second.in_use};
  }
  sqlite3_stmt* prepared = nullptr;
  const int status = sqlite3_prepare_v3(handle(), sql.data(), static_cast<int>(sql.size()),
                                        SQLITE_PREPARE_PERSISTENT, &prepared, nullptr);
  if (status != SQLITE_OK) throw failure{handle(), status};
  if (found != statements_.end()) return {prepared, nullptr};
  if (statements_.size() >= max_cached_statements) forget_idle_statements();
  return {prepared, &statements_.emplace(sql, cached{prepared, true}).first->second.in_use};
}

void connection::forget_idle_statements() {
  std::erase_if(statements_, [](const auto& entry) {
    if (!entry.second.in_use) sqlite3_finalize(entry.second.handle);
    return !entry.second.in_use;
  });
}

snapshot::snapshot(connection& db) {
  if (db.in_transaction()) return;
  db.run("BEGIN");
  began_on_ = &db;
}

snapshot::~snapshot() {
  if (began_on_ != nullptr && began_on_->in_transaction()) began_on_->run("ROLLBACK");
}

}  // namespace millrace::sqlite
