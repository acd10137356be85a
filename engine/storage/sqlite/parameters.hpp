#pragma once

#include <deque>
#include <variant>

#include "engine/storage/sqlite/connection.hpp"
#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"

namespace millrace::sqlite {

/// A statement's parameters. They are numbered, so its parts can be written in any order,
/// twice, or not at all.
class parameters {
public:
  using action = decltype(callback::call);

  /// `failure` gets what an action throws, which fails the statement.
  explicit parameters(std::exception_ptr& failure) : failure_{failure} {}
  parameters(const parameters&) = delete;

  /// Each returns the SQL that stands for it.
  std::string scalar(json::value value) { return add(std::move(value)); }
  std::string blob(std::string bytes) { return add(std::move(bytes)); }
  std::string call(sql::function which, std::span<const std::string> arguments, action run) {
    return sql::call(which, add(callback{std::move(run), &failure_}), arguments);
  }
  std::string between(std::string_view value, json::value least, json::value greatest) {
    return sql::between(value, {add(std::move(least)), add(std::move(greatest))});
  }

  std::size_t size() const { return values_.size(); }
  /// Takes back all but the first `count`.
  void keep(std::size_t count) { values_.resize(count); }

  /// `text`, with these bound. It must not outlive them.
  statement prepare(connection& db, std::string_view text);

  /// SQLite's own account of how it would run `text`.
  std::vector<std::string> narrative(connection& db, std::string_view text);

private:
  template <class T>
  std::string add(T value) {
    values_.emplace_back(std::in_place_type<T>, std::move(value));
    return sql::parameter(values_.size());
  }

  std::exception_ptr& failure_;
  std::deque<std::variant<json::value, std::string, callback>> values_;
};

}  // namespace millrace::sqlite
