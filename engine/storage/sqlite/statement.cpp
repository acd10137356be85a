#include "engine/storage/sqlite/statement.hpp"

#include <array>
#include <system_error>
#include <utility>

#include <sqlite3.h>

#include "engine/json/number.hpp"
#include "engine/storage/sqlite/functions.hpp"

namespace millrace::sqlite {
namespace {

std::string status_name(int primary) {
  static constexpr std::array names{
      "OK",       "ERROR",    "INTERNAL",  "PERM",   "ABORT",   "BUSY",       "LOCKED",
      "NOMEM",    "READONLY", "INTERRUPT", "IOERR",  "CORRUPT", "NOTFOUND",   "FULL",
      "CANTOPEN", "PROTOCOL", "EMPTY",     "SCHEMA", "TOOBIG",  "CONSTRAINT", "MISMATCH",
      "MISUSE",   "NOLFS",    "AUTH",      "FORMAT", "RANGE",   "NOTADB"};
  const auto index = static_cast<std::size_t>(primary);
  return "SQLITE_" + (index < names.size() ? names.at(index) : std::to_string(primary));
}

std::string describe(sqlite3* db, int primary) {
  const bool is_last = db != nullptr && (sqlite3_errcode(db) & 0xff) == primary;
  // SQLite's own words blame a write, although the caller only read.
  if (is_last && sqlite3_extended_errcode(db) == SQLITE_READONLY_ROLLBACK)
    return "a crash interrupted a commit, which a reader cannot undo; open the store writable once";
  std::string text = is_last ? sqlite3_errmsg(db) : sqlite3_errstr(primary);
  if (primary == SQLITE_BUSY) text += ": another process held it for longer than the busy timeout";
  if (is_last && (primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN))
    if (const int cause = sqlite3_system_errno(db))
      text += ": " + std::generic_category().message(cause);
  return text;
}

// SQLite binds a null pointer as NULL, and an empty view may have one.
const char* data_of(std::string_view text) {
  return text.empty() ? "" : text.data();
}

}  // namespace

failure::failure(sqlite3* db, int status)
    : error{errc::database, describe(db, status & 0xff), {.cause = status_name(status & 0xff)}},
      status_{status & 0xff} {}

statement::statement(statement&& other) noexcept
    : handle_{std::exchange(other.handle_, nullptr)},
      in_use_{std::exchange(other.in_use_, nullptr)},
      bound_{other.bound_} {}

statement::~statement() {
  if (in_use_ == nullptr) {
    sqlite3_finalize(handle_);
    return;
  }
  sqlite3_reset(handle_);
  if (bound_ > 0) sqlite3_clear_bindings(handle_);
  *in_use_ = false;
}

bool statement::step() {
  const int status = sqlite3_step(handle_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) check(status);
  return status == SQLITE_ROW;
}

bool statement::is_null(int column) const {
  return sqlite3_column_type(handle_, column) == SQLITE_NULL;
}

std::int64_t statement::integer(int column) const {
  return sqlite3_column_int64(handle_, column);
}

std::string_view statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(handle_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(handle_, column))};
}

json::value statement::scalar(int column) const {
  switch (sqlite3_column_type(handle_, column)) {
    case SQLITE_NULL: return nullptr;
    case SQLITE_INTEGER: return integer(column);
    case SQLITE_FLOAT: return canonical_number(sqlite3_column_double(handle_, column));
    default: return json::string{bytes(column)};
  }
}

void statement::bind_next(std::nullopt_t) {
  check(sqlite3_bind_null(handle_, ++bound_));
}

void statement::bind_next(std::string_view text) {
  check(sqlite3_bind_text64(handle_, ++bound_, data_of(text), text.size(),
                            copies_ ? SQLITE_TRANSIENT : SQLITE_STATIC, SQLITE_UTF8));
}

void statement::bind_next(blob value) {
  check(sqlite3_bind_blob64(handle_, ++bound_, data_of(value.bytes), value.bytes.size(),
                            copies_ ? SQLITE_TRANSIENT : SQLITE_STATIC));
}

void statement::bind_next(callback* function) {
  check(sqlite3_bind_pointer(handle_, ++bound_, function, callback::pointer_type, nullptr));
}

void statement::bind_next(const json::value& scalar) {
  if (scalar.is_string()) return bind_next(std::string_view{scalar.get_string()});
  if (scalar.is_bool()) return bind_integer(scalar.get_bool() ? 1 : 0);
  if (const auto whole = to_int64(scalar)) return bind_integer(*whole);
  if (!scalar.is_number()) return bind_next(std::nullopt);
  check(sqlite3_bind_double(handle_, ++bound_, static_cast<double>(exact_value(scalar))));
}

void statement::bind_integer(std::int64_t value) {
  check(sqlite3_bind_int64(handle_, ++bound_, value));
}

void statement::check(int status) const {
  if (status != SQLITE_OK) throw failure{sqlite3_db_handle(handle_), status};
}

}  // namespace millrace::sqlite
