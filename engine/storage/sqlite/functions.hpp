#pragma once

#include <exception>
#include <functional>
#include <span>
#include <string_view>

struct sqlite3;
struct sqlite3_context;
struct sqlite3_value;

namespace millrace::sqlite {

/// Code for one statement to call, which is bound to it as a parameter.
struct callback {
  std::function<void(sqlite3_context*, std::span<sqlite3_value* const>)> call;
  std::exception_ptr* failure;  ///< Gets what `call` throws, which fails the statement.

  static constexpr const char* pointer_type = "millrace callback";
};

/// Adds Millrace's SQL functions. None appears in a table's definition, so any client can read.
///  - `millrace_same(a, b)`: whether two JSONB blobs hold equal values.
///  - `millrace_key`, `millrace_test` and the aggregate `millrace_aggregate`: each passes its other
///    arguments to the `callback` that is its first.
void register_functions(sqlite3* db);

/// The text or blob in a value that SQLite passed to a callback.
std::string_view bytes_of(sqlite3_value* value);

/// Makes a copy of `bytes` the result of a call.
void give_blob(sqlite3_context* call, std::string_view bytes);

}  // namespace millrace::sqlite
