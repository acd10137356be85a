#pragma once

#include <memory>
#include <stdexcept>

#include "tests/reference/answer.hpp"
#include "tests/reference/postgres_server.hpp"

struct pg_conn;

namespace millrace::reference {

struct postgres_error : std::runtime_error {
  postgres_error(const char* message, std::string state)
      : runtime_error{message}, state{std::move(state)} {}

  std::string state;  ///< The SQLSTATE, such as "22003".
};

/// A server of its own, and one connection to it. Each method throws `postgres_error`.
class postgres {
public:
  explicit postgres(const server_options& options = {});

  /// Runs statements, and drops any rows that they give.
  void execute(const std::string& sql) const;
  answer query(const std::string& sql) const;

  /// Makes a table for each collection of a model: a typed column for each member that the schema
  /// declares, and the same key and indexes.
  void create_tables(const json::value& model) const;
  /// Adds a row for each document. A member that is null or missing is NULL.
  void insert(const std::string& table, const json::array& documents) const;

private:
  postgres_server server_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace millrace::reference
