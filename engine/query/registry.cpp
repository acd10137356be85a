#include <fmt/format.h>

#include "engine/query/compile.hpp"
#include "millrace/operators.hpp"

namespace millrace {
namespace {

void require(bool condition, const std::string& name, std::string_view otherwise) {
  if (!condition)
    throw error{errc::bad_option, fmt::format("cannot register \"{}\": {}", name, otherwise)};
}

void check_entry(const auto& entries, const std::string& name, bool callable) {
  require(callable, name, "give it a function to call");
  require(!entries.contains(name), name, "the name is taken; choose another");
}

}  // namespace

operator_registry& operator_registry::add_operator(const std::string& name, query_operator entry) {
  require(name.size() > 1 && name.starts_with('$'), name, "start an operator's name with $");
  require(!query::is_reserved_name(name) && !query::is_option_name(name), name,
          "the language uses that name; choose another");
  check_entry(operators_, name, entry.run != nullptr);
  operators_.emplace(name, std::move(entry));
  return *this;
}

operator_registry& operator_registry::add_function(const std::string& name, query_function entry) {
  check_entry(functions_, name, entry != nullptr);
  functions_.emplace(name, std::move(entry));
  return *this;
}

operator_registry& operator_registry::add_collation(const std::string& name,
                                                    query_collation entry) {
  check_entry(collations_, name, entry != nullptr);
  collations_.emplace(name, std::move(entry));
  return *this;
}

operator_registry& operator_registry::use(const operator_registry& pack) {
  for (const auto& [name, entry] : pack.operators_) add_operator(name, entry);
  for (const auto& [name, entry] : pack.functions_) add_function(name, entry);
  for (const auto& [name, entry] : pack.collations_) add_collation(name, entry);
  return *this;
}

}  // namespace millrace
