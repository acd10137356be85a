#pragma once

#include <deque>
#include <variant>

#include "engine/sqlite/functions.hpp"
#include "engine/sqlite/statement.hpp"

namespace millrace::load {

/// A statement's parameters. They are numbered, so its parts can be written in any order, or twice.
class parameters {
public:
  using action = decltype(sqlite::callback::call);

  parameters() = default;
  parameters(const parameters&) = delete;

  /// Each returns the SQL that stands for it.
  std::string scalar(json::value value) { return add(std::move(value)); }
  std::string blob(std::string bytes) { return add(std::move(bytes)); }

  /// A call of one of the SQL functions that pass their arguments on to `run`.
  std::string call(std::string_view function, std::span<const std::string> arguments, action run) {
    auto text = std::string{function} + '(' + add(sqlite::callback{std::move(run), &failure});
    for (const auto& argument : arguments) text.append(", ").append(argument);
    return text + ')';
  }

  /// The statement must not outlive this.
  void bind(sqlite::statement& to) {
    for (auto& one : values_) {
      if (const auto* value = std::get_if<json::value>(&one)) to.bind(*value);
      if (const auto* bytes = std::get_if<std::string>(&one)) to.bind(sqlite::blob{*bytes});
      if (auto* function = std::get_if<sqlite::callback>(&one)) to.bind(function);
    }
  }

  std::exception_ptr failure;  ///< What stopped the statement from within.

private:
  template <class T>
  std::string add(T value) {
    values_.emplace_back(std::in_place_type<T>, std::move(value));
    return '?' + std::to_string(values_.size());
  }

  std::deque<std::variant<json::value, std::string, sqlite::callback>> values_;
};

}  // namespace millrace::load
