#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/schema/compiler.hpp"
#include "millrace/error.hpp"

namespace millrace::schema {

std::string keyword::path() const {
  return child_pointer(within.path, name);
}

std::optional<keyword> keyword::sibling(std::string_view other) const {
  const auto* found = siblings.if_contains(other);
  if (found == nullptr) return std::nullopt;
  return keyword{owner, within, siblings, std::string{other}, *found};
}

void keyword::add(check test) const {
  owner.target().add_check(within.compiled, std::move(test));
}

void keyword::refuse(std::string_view reason) const {
  throw error{errc::bad_model, fmt::format("\"{}\" {}", name, reason), {.doc_path = path()}};
}

void keyword::refuse_value(std::string_view expected) const {
  refuse(fmt::format("must be {}, but is {}", expected, excerpt(value)));
}

std::string_view keyword::text() const {
  if (!value.is_string()) refuse_value("a string");
  return value.get_string();
}

std::size_t keyword::count() const {
  const auto number = value.is_number() ? exact_value(value) : -1;
  if (number < 0 || number != std::trunc(number)) refuse_value("a whole number, 0 or more");
  return static_cast<std::size_t>(std::min<long double>(number, SIZE_MAX));
}

const json::array& keyword::array() const {
  if (!value.is_array()) refuse_value("an array");
  return value.get_array();
}

const json::object& keyword::object() const {
  if (!value.is_object()) refuse_value("an object");
  return value.get_object();
}

scope& keyword::subschema() const {
  return owner.compile(value, within, path(), name);
}

scope& keyword::subschema(std::string_view token) const {
  return owner.compile(*resolve(value, pointer{std::string{token}}), within,
                       child_pointer(path(), token), name);
}

node keyword::in_place(scope& inner) const {
  within.same_value.push_back(&inner);
  return inner.compiled;
}

}  // namespace millrace::schema
