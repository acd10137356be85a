#include "engine/sqlite/functions.hpp"

#include <sqlite3.h>

#include "engine/sqlite/jsonb.hpp"
#include "engine/sqlite/statement.hpp"

namespace millrace::sqlite {
namespace {

void same(sqlite3_context* call, int, sqlite3_value** arguments) noexcept {
  try {
    sqlite3_result_int(call, jsonb::equal(bytes_of(arguments[0]), bytes_of(arguments[1])) ? 1 : 0);
  } catch (const std::exception&) {
    sqlite3_result_int(call, 0);  // So that a put can replace a document that cannot be read.
  }
}

}  // namespace

void register_functions(sqlite3* db) {
  const int status = sqlite3_create_function(db, "millrace_same", 2,
                                             SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY,
                                             nullptr, same, nullptr, nullptr);
  if (status != SQLITE_OK) throw failure{db, status};
}

std::string_view bytes_of(sqlite3_value* value) {
  const auto* data = static_cast<const char*>(sqlite3_value_blob(value));
  return {data, static_cast<std::size_t>(sqlite3_value_bytes(value))};
}

}  // namespace millrace::sqlite
