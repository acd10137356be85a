#include "engine/query/sql/condition.hpp"

#include <algorithm>

#include "engine/query/sql/document.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/query/sql/lowering.hpp"
#include "engine/query/sql/vacuous.hpp"

namespace millrace::select {
namespace {

// A schema that has every member of these tables.
json::value schema_of_any(std::span<const collection_model* const> tables) {
  if (tables.size() == 1) return tables.front()->schema();
  json::object properties;
  bool closed = true;
  for (const auto* table : tables) {
    const shape known{table->schema()};
    if (known.takes_any_name()) return json::object{};
    closed = closed && known.is_closed();
    for (const auto& name : known.member_names()) properties[name].emplace_object();
  }
  return json::object{{"properties", std::move(properties)}, {"additionalProperties", !closed}};
}

std::set<query::slot_id> slots_read(const query::node& root) {
  std::set<query::slot_id> slots;
  each_node(root, [&](const query::node& each) {
    if (const auto* used = each.as<query::variable>()) slots.insert(used->slot);
  });
  return slots;
}

query::program compile_sql(std::string_view sql, const condition_scope& scope,
                           const std::vector<std::string>& rows, const shape& schema) {
  query::program compiled;
  std::vector<query::external> given;
  const auto declare = [&](const std::string& name) {
    given.push_back({name, compiled.new_slot()});
    return query::variable{given.back().slot, name, query::cardinality::one};
  };
  const auto key = scope.has_key ? query::make_node(declare(std::string{key_column}), "") : nullptr;
  std::deque<table> tables;
  for (const auto& name : rows)
    tables.push_back({.name = name, .row = declare(name), .schema = schema, .key = key});
  compiled.root =
      lower_condition(sql, std::move(tables), scope.tables,
                      {.externals = scope.parameters, .registry = scope.registry}, compiled, "");
  const auto read = slots_read(*compiled.root);
  std::ranges::copy_if(given, std::back_inserter(compiled.externals),
                       [&](const query::external& one) { return read.contains(one.slot); });
  return compiled;
}

query::program compile_document(const json::value& written, const condition_scope& scope,
                                const std::vector<std::string>& rows, const shape& schema) {
  auto names = scope.parameters;
  names.insert(names.end(), rows.begin(), rows.end());
  auto compiled = query::compile(
      written, {.externals = names, .registry = scope.registry, .schemas = json_schema()});
  if (reads_input(*compiled.root))
    query::fail(errc::bad_operation,
                R"(a condition has no input "$"; name a member of the document as in "$it.status")",
                "");
  std::map<query::slot_id, shape> documents;
  std::set<query::slot_id> parameters;
  for (const auto& one : compiled.externals)
    if (std::ranges::count(rows, one.name) > 0)
      documents.emplace(one.slot, schema);
    else
      parameters.insert(one.slot);
  require_test(*compiled.root, "it");
  require_row_read(*compiled.root, parameters, "it");
  check_document(compiled, {}, {}, std::move(documents));
  return compiled;
}

}  // namespace

bool is_sql_condition(const json::value& written) {
  return written.is_string() && !written.get_string().starts_with('$');
}

query::program compile_condition(const json::value& written, const condition_scope& scope) {
  std::vector<std::string> rows{"it"};
  if (scope.of_change) rows.insert(rows.end(), {"old", "new"});
  const auto schema = schema_of_any(scope.tables);
  return is_sql_condition(written) ? compile_sql(written.get_string(), scope, rows, shape{schema})
                                   : compile_document(written, scope, rows, shape{schema});
}

bool holds(const query::program& condition, const json::object& externals) {
  query::frame run{condition, {.externals = &externals}};
  return truth(*condition.root, run);
}

}  // namespace millrace::select
