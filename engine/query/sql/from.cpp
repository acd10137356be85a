#include <algorithm>

#include <fmt/format.h>

#include "engine/query/sql/lowering.hpp"
#include "engine/text.hpp"

namespace millrace::select {
namespace {

using query::builtin;
using query::cardinality;

json::value schema_for(const statement& rows) {
  json::object properties;
  for (const auto& [name, kind] : rows.columns) {
    using enum value_kind;
    static const std::map<value_kind, std::pair<std::string_view, std::string_view>> described{
        {boolean, {"type", "boolean"}},
        {integer, {"type", "integer"}},
        {number, {"type", "number"}},
        {text, {"type", "string"}},
        {date, {"format", "date"}},
        {timestamp, {"format", timestamp_format}},
        {timestamptz, {"format", "date-time"}},
        {interval, {"format", interval_format}},
        {value_kind::json, {"type", "array"}}};
    auto& column = properties[name].emplace_object();
    if (const auto found = described.find(kind); found != described.end())
      column[found->second.first] = found->second.second;
  }
  json::object schema{{"additionalProperties", rows.has_rest}};
  if (rows.takes_any_name) schema["patternProperties"].emplace_object()[""] = true;
  schema["properties"] = std::move(properties);
  return schema;
}

class from_compiler {
public:
  from_compiler(lowering& within, query::phrase& clauses)
      : within_{within}, select_{*within.current}, clauses_{clauses} {}

  void run(ast node) {
    for (const auto item : node["fromClause"].items()) add(item);
    clauses_.where = conjunction(within_, std::move(conjuncts_));
  }

private:
  void add(ast item) {
    const auto kind = item.kind();
    if (kind == "JoinExpr") return add_join(item);
    if (kind == "RangeSubselect") return add_subquery(item);
    if (kind == "RangeTableSample") within_.refuse(item, "TABLESAMPLE", "use LIMIT");
    const auto& name = within_.text.at(item);
    if (item.contains([](ast node) { return node.kind() == "SQLValueFunction"; }))
      name.fail(fmt::format("{} is a keyword; to name a collection, write it in double quotes: {}",
                            name.text, in_quotes(name.text)));
    if (kind != "RangeVar") within_.refuse(item, "a function in FROM", "name a collection");
    if (item["schemaname"])
      within_.refuse(item, "a name with a dot in FROM", "name the collection alone");
    within_.context.options.require_collection(name.name(), name.place());
    add_collection(name.name(), alias_of(item, (&name)[1]).value_or(name.name()), name);
  }

  std::optional<std::string> alias_of(ast item, const token& from) const {
    const auto alias = item["alias"];
    if (!alias) return std::nullopt;
    if (alias["colnames"])
      within_.refuse(item, "a list of names after an alias", "name each column with AS");
    return within_.text.find_name(from, alias["aliasname"].text()).name();
  }

  void add_collection(const std::string& name, const std::string& alias, const token& at) {
    auto& compiled = within_.context.compiled;
    compiled.collections.insert(name);
    add_table(alias, within_.make(query::scan{name, compiled.scans++}, at),
              within_.schema_of ? within_.schema_of(name) : nullptr, at);
    if (within_.model_of) select_.tables.back().model = within_.model_of(name);
  }

  void add_subquery(ast item) {
    if (item["lateral"]) within_.refuse(item, "LATERAL", "use a join, or a subquery in a column");
    const auto rows = [&] {
      level apart{.outer = select_.outer};  // It sees no other table of this FROM.
      const setting entered{within_.current, &apart};
      auto lowered = lower_statement(within_, item["subquery"], wanted::rows);
      select_.reads_outer = select_.reads_outer || apart.reads_outer;
      return lowered;
    }();
    // A schema cannot say that an array starts at 1.
    for (const auto& [name, kind] : rows.columns)
      if (kind == value_kind::array) within_.refuse(item, "an array from a subquery", "");
    const auto& at = within_.text.at(item);
    // Aliases match in any case, so one that is found too early does as well as the right one.
    add_table(alias_of(item, at).value_or(""), rows.tree,
              &within_.schemas.emplace_back(schema_for(rows)), at);
  }

  void add_table(const std::string& name, expr source, const json::value* schema, const token& at) {
    for (const auto& other : select_.tables)
      if (!name.empty() && ascii_lower(other.name) == ascii_lower(name))
        at.fail(fmt::format("FROM names {0} twice; give each an alias, as in {0} AS a", name));
    if (select_.tables.size() == max_tables)
      at.fail(fmt::format("a SELECT may join {} tables; split it", max_tables),
              errc::query_too_deep);
    const auto slot = within_.context.compiled.new_slot();
    select_.tables.push_back(
        {name, {slot, name, cardinality::one}, schema != nullptr ? shape{*schema} : shape{}});
    clauses_.fors.push_back({.slot = slot, .source = std::move(source), .unpacks = false});
  }

  void add_join(ast join) {
    const auto type = join["jointype"].text();
    const auto right = join["rarg"];
    if (type == "JOIN_RIGHT")
      within_.refuse(right, "RIGHT JOIN", "swap the tables and use LEFT JOIN");
    if (type == "JOIN_FULL") within_.refuse(right, "FULL JOIN", "run a LEFT JOIN each way");
    if (join["isNatural"])
      within_.refuse(right, "NATURAL JOIN", "name the members with USING or ON");
    if (right.kind() == "JoinExpr" || join["alias"] || join["join_using_alias"])
      within_.refuse(right, "a join in brackets", "join the tables one after another");
    add(join["larg"]);
    add(right);
    if (type == "JOIN_INNER") return add_conditions(join, conjuncts_);

    std::vector<expr> conditions;
    add_conditions(join, conditions);
    const auto& at = within_.text.at(right);
    auto& row = select_.tables.back().row;
    auto& loop = clauses_.fors.back();
    loop.source = within_.make(query::phrase{.fors = {loop},
                                             .where = conjunction(within_, std::move(conditions)),
                                             .result = within_.make(row, at)},
                               at);
    loop.allowing_empty = true;
    loop.slot = row.slot = within_.context.compiled.new_slot();
    row.count = cardinality::optional;
  }

  void add_conditions(ast join, std::vector<expr>& into) {
    if (join["quals"])
      add_flat(builtin("$and"), as_condition(within_, lower(within_, join["quals"]).tree), into);
    const auto names = join["usingClause"].items();
    if (names.empty()) return;
    auto& right = select_.tables.back();
    const auto* next = &within_.text.using_after(join["rarg"]);
    for (const auto name : names) {
      next = &within_.text.find_name(next[1], name.text());
      const auto& left = table_with(within_, *next, select_.tables.size() - 1);
      into.push_back(equality(within_, member_of(within_, left, next->name(), *next),
                              member_of(within_, right, next->name(), *next), *next));
      right.merged.insert(next->name());
    }
  }

  static constexpr std::size_t max_tables = 64;

  lowering& within_;
  level& select_;
  query::phrase& clauses_;
  std::vector<expr> conjuncts_;
};

}  // namespace

bool has_row(const level& select, query::slot_id slot) {
  return std::ranges::any_of(select.tables,
                             [&](const table& each) { return each.row.slot == slot; });
}

expr conjunction(lowering& within, std::vector<expr> conjuncts) {
  if (conjuncts.size() < 2) return conjuncts.empty() ? nullptr : conjuncts.front();
  const auto at = conjuncts.front()->doc_path;
  return within.context.apply(builtin("$and"), std::move(conjuncts), at);
}

void lower_from(lowering& within, ast node, query::phrase& clauses) {
  from_compiler{within, clauses}.run(node);
}

}  // namespace millrace::select
