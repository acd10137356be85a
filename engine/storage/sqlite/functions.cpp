#include "engine/storage/sqlite/functions.hpp"

#include <sqlite3.h>

#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/storage/sqlite/statement.hpp"

namespace millrace::sqlite {
namespace {

void same(sqlite3_context* call, int, sqlite3_value** arguments) noexcept {
  try {
    sqlite3_result_int(call, jsonb::equal(bytes_of(arguments[0]), bytes_of(arguments[1])) ? 1 : 0);
  } catch (const std::exception&) {
    sqlite3_result_int(call, 0);  // So that a put can replace a document that cannot be read.
  }
}

void call_back(sqlite3_context* call, int count, sqlite3_value** arguments) noexcept {
  auto* bound = count > 0 ? sqlite3_value_pointer(arguments[0], callback::pointer_type) : nullptr;
  if (bound == nullptr) return sqlite3_result_error(call, "only Millrace can call this", -1);
  auto& target = *static_cast<callback*>(bound);
  try {
    target.call(call, {arguments + 1, arguments + count});
  } catch (...) {
    *target.failure = std::current_exception();
    sqlite3_result_error(call, "a query failed", -1);
  }
}

}  // namespace

void register_functions(sqlite3* db) {
  constexpr int flags = SQLITE_UTF8 | SQLITE_DIRECTONLY;
  const auto check = [&](int status) {
    if (status != SQLITE_OK) throw failure{db, status};
  };
  check(sqlite3_create_function(db, "millrace_same", 2, flags | SQLITE_DETERMINISTIC, nullptr, same,
                                nullptr, nullptr));
  for (const auto* name : {"millrace_key", "millrace_test"})
    check(sqlite3_create_function(db, name, -1, flags, nullptr, call_back, nullptr, nullptr));
  check(sqlite3_create_function(db, "millrace_aggregate", -1, flags, nullptr, nullptr, call_back,
                                [](sqlite3_context*) {}));
}

std::string_view bytes_of(sqlite3_value* value) {
  const auto* data = static_cast<const char*>(sqlite3_value_blob(value));
  return {data, static_cast<std::size_t>(sqlite3_value_bytes(value))};
}

void give_blob(sqlite3_context* call, std::string_view bytes) {
  sqlite3_result_blob64(call, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
}

}  // namespace millrace::sqlite
