// Lowers SQL that stands alone as a condition, by parsing it as the WHERE of a SELECT.
#include <algorithm>

#include <fmt/format.h>

#include "engine/query/sql/lowering.hpp"
#include "engine/query/sql/vacuous.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::select {
namespace {

ast only_clause(const statement_text& text) {
  const auto root = text.root();
  if (root["op"].text() != "SETOP_NONE" ||
      std::ranges::any_of(std::array{"groupClause", "havingClause", "windowClause", "sortClause",
                                     "limitCount", "limitOffset", "lockingClause"},
                          [&](const char* clause) { return static_cast<bool>(root[clause]); }))
    query::fail(errc::bad_sql, "a condition is only a test; leave out the clauses after it", "");
  const auto test = root["whereClause"];
  if (test.contains([](ast node) { return node.kind() == "SubLink"; }))
    text.at(test).fail("a condition reads only its own document; use a query for a subquery");
  return test;
}

bool is_flag(value_kind kind) {
  return kind == value_kind::boolean || kind == value_kind::integer;
}

// Plain text, such as "sold", would otherwise pass for a member that no document has.
void require_flag(lowering& within, ast reference) {
  const auto& row = within.current->tables.back();
  const auto names = within.text.names_in(reference);
  if ((names.size() == 1 && !row.schema.declares(names[0]->name())) ||
      !is_flag(lower(within, reference).kind))
    refuse_vacuous("it is a name that no schema declares as a boolean", row.row.name,
                   names[0]->place());
}

expr lower_test(std::string_view sql, level& scope, const query::compile_options& options,
                query::program& compiled) {
  const auto& row = scope.tables.front().row.name;
  if (sql.find_first_not_of(" \t\r\n") == std::string_view::npos)
    refuse_vacuous("it is empty", row, "");
  if (is_select(sql))
    query::fail(errc::bad_sql, "a condition is no SELECT; give only what follows its WHERE", "");
  const auto statement = fmt::format("select 1 where\n{}", sql);
  const statement_text text{statement, 0};
  const auto test = only_clause(text);

  lowering within{text, {}, {}, query::context{options}, &scope};
  within.context.compiled = compiled;
  if (test.kind() == "ColumnRef") require_flag(within, test);
  auto tree = as_condition(within, lower(within, test).tree);
  const auto earlier = compiled.externals.size();
  compiled = std::move(within.context.compiled);
  hint_at_parameters(std::span{compiled.externals}.subspan(earlier));
  require_test(*tree, row);
  require_row_read(*tree, external_slots(compiled), row);
  return tree;
}

}  // namespace

expr lower_condition(std::string_view sql, std::deque<table> rows,
                     std::span<const collection_model* const> tables,
                     const query::compile_options& options, query::program& compiled,
                     const std::string& at) {
  level scope{.tables = std::move(rows), .forbids_aggregates = "WHERE"};
  for (auto& each : scope.tables) each.needs_name = true;
  // A name alone is a member of the first row, which also goes by its table's name.
  auto& first = scope.tables.emplace_back(scope.tables.front());
  first.needs_name = false;
  if (tables.size() == 1) first.name = tables.front()->name;
  try {
    return lower_test(sql, scope, options, compiled);
  } catch (const error& failure) {
    const auto place = failure.details().doc_path.value_or("");
    auto reason = failure.reason();
    if (reason.starts_with("syntax error"))
      reason += R"(. A condition in a string is SQL, such as "status = 'sold'")";
    query::fail(failure.code(), std::move(reason),
                at.empty() || place.empty() ? at + place : at + ", " + place);
  }
}

}  // namespace millrace::select
