#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "millrace/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace millrace::sqlite {

/// JD2005, with SQLite's own message and result code.
class failure : public error {
public:
  /// Describes the last failed call on `db`, which returned `status`.
  failure(sqlite3* db, int status);
  /// The primary result code, such as SQLITE_FULL.
  int status() const { return status_; }

private:
  int status_;
};

struct callback;

/// Bytes to bind as a BLOB rather than as text.
struct blob {
  std::string_view bytes;
};

/// A prepared statement on loan from its connection, reset when it goes out of scope.
class statement {
public:
  statement(statement&& other) noexcept;
  statement& operator=(statement&&) = delete;
  ~statement();

  /// Binds the next parameters, copying them.
  template <class... Values>
  statement& bind(const Values&... values) {
    (bind_next(values), ...);
    return *this;
  }

  /// Moves to the next row, and returns false once there is none.
  bool step();

  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  /// The column's text or blob, valid until the next step.
  std::string_view bytes(int column) const;
  /// The column as a JSON null, number or string.
  json::value scalar(int column) const;

  sqlite3_stmt* handle() const { return handle_; }

private:
  friend class connection;
  statement(sqlite3_stmt* handle, bool* in_use) : handle_{handle}, in_use_{in_use} {}

  void bind_next(std::nullopt_t);
  void bind_next(std::string_view text);
  void bind_next(const std::string& text) { bind_next(std::string_view{text}); }
  void bind_next(const char* text) { bind_next(std::string_view{text}); }
  void bind_next(blob value);
  void bind_next(callback* function);
  void bind_next(const json::value& scalar);
  void bind_next(std::integral auto value) { bind_integer(static_cast<std::int64_t>(value)); }
  template <class T>
  void bind_next(const std::optional<T>& value) {
    value ? bind_next(*value) : bind_next(std::nullopt);
  }
  void bind_integer(std::int64_t value);
  void check(int status) const;

  sqlite3_stmt* handle_;
  bool* in_use_;  // The cache's mark on this statement, or null if it is not cached.
  int bound_ = 0;
  bool copies_ = true;
};

}  // namespace millrace::sqlite
