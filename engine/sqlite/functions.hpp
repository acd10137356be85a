#pragma once

#include <string_view>

struct sqlite3;
struct sqlite3_value;

namespace millrace::sqlite {

/// Adds Millrace's SQL functions. None appears in a table's definition, so any client can read.
///  - `millrace_same(a, b)`: whether two JSONB blobs hold equal values.
void register_functions(sqlite3* db);

/// The text or blob in a value that SQLite passed to a callback.
std::string_view bytes_of(sqlite3_value* value);

}  // namespace millrace::sqlite
