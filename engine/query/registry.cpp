#include <fmt/format.h>

#include "engine/query/compile.hpp"
#include "millrace/operators.hpp"

namespace millrace {
namespace {

void require(bool condition, const std::string& name, std::string_view otherwise) {
  if (!condition)
    throw error{errc::bad_option, fmt::format("cannot register \"{}\": {}", name, otherwise)};
}

template <class Entry>
void add(operator_registry::by_name<Entry>& entries, const std::string& name, Entry entry,
         bool callable) {
  require(callable, name, "give it a function to call");
  require(entries.try_emplace(name, std::move(entry)).second, name,
          "the name is taken; choose another");
}

}  // namespace

operator_registry& operator_registry::add_operator(const std::string& name, query_operator entry) {
  require(name.size() > 1 && name.starts_with('$'), name, "start an operator's name with $");
  require(!query::is_reserved_name(name) && !query::is_option_name(name), name,
          "the language uses that name; choose another");
  const bool callable = entry.run != nullptr;
  add(operators_, name, std::move(entry), callable);
  return *this;
}

operator_registry& operator_registry::add_function(const std::string& name, query_function entry) {
  const bool callable = entry != nullptr;
  add(functions_, name, std::move(entry), callable);
  return *this;
}

operator_registry& operator_registry::add_collation(const std::string& name,
                                                    query_collation entry) {
  const bool callable = entry != nullptr;
  add(collations_, name, std::move(entry), callable);
  return *this;
}

operator_registry& operator_registry::use(const operator_registry& pack) {
  for (const auto& [name, entry] : pack.operators_) add_operator(name, entry);
  for (const auto& [name, entry] : pack.functions_) add_function(name, entry);
  for (const auto& [name, entry] : pack.collations_) add_collation(name, entry);
  return *this;
}

}  // namespace millrace
