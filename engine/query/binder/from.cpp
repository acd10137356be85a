// The tables of a SELECT, and their joins.
#include "engine/query/binder/binder.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

class from_binder {
public:
  explicit from_binder(binder& in) : in_{in}, select_{*in.current} {}

  node bind_item(ast item) {
    const auto kind = item.kind();
    if (kind == "JoinExpr") return bind_join(item);
    if (kind == "RangeSubselect") {
      const setting apart{select_.hides_tables, !item["lateral"]};
      return add_relation(bind_statement(in_, item["subquery"]), item, "");
    }
    if (kind == "RangeFunction") return bind_functions(item);
    if (kind != "RangeVar")
      in_.refuse(item, kind == "RangeTableSample" ? "TABLESAMPLE" : "this kind of table",
                 "name a collection, and use LIMIT");
    if (item["schemaname"])
      in_.refuse(item, "a name with a dot in FROM", "name the collection alone");
    return bind_named(item, in_.at(item));
  }

private:
  node bind_named(ast item, const token& name) {
    if (auto common = read_common_table(in_, name))
      return add_relation(*std::move(common), item, name.name());
    return bind_collection(item, name);
  }

  // The other arguments see only the first, which is the table.
  node bind_time_window(ast item, ast call) {
    const auto args = call["args"].items();
    const bool is_named =
        !args.empty() && args[0].kind() == "ColumnRef" && args[0]["fields"].items().size() == 1;
    if (!is_named && (args.empty() || args[0]["subLinkType"].text() != "EXPR_SUBLINK"))
      in_.at(call).fail("a window takes a table first: its name, or a SELECT in brackets");
    if (item["ordinality"] || item["alias"]["colnames"] || item["functions"].items().size() > 1)
      in_.refuse(item, "this form of a window", "put it in a subquery");
    const setting apart{select_.hides_tables, true};
    scope alone{.outer = &select_};
    const setting inside{in_.current, &alone};
    from_binder inner{in_};
    auto rows = is_named
                    ? inner.bind_named(args[0], in_.at(args[0]))
                    : inner.add_relation(bind_statement(in_, args[0]["subselect"]), args[0], "");
    add_time_windows(in_, call, rows);
    auto& windowed = alone.tables.back();
    windowed.name = alias_of(item, windowed.name);
    add_table(std::move(windowed), item);
    return rows;
  }

  std::string alias_of(ast item, std::string otherwise) const {
    // Aliases match in any case, so one that is found too early does as well as the right one.
    const auto alias = item["alias"];
    return alias ? in_.text.find_name(in_.at(item), alias["aliasname"].text()).name()
                 : std::move(otherwise);
  }

  void add_table(table added, ast item) {
    constexpr std::size_t max_tables = 64;
    for (const auto& other : select_.tables)
      if (!added.name.empty() && ascii_lower(other.name) == ascii_lower(added.name))
        in_.at(item).fail(
            fmt::format("FROM names {0} twice; give each an alias, as in {0} AS a", added.name));
    if (!added.name.empty() && ++named_ > max_tables)
      in_.at(item).fail(fmt::format("a SELECT may join {} tables; split it", max_tables),
                        errc::query_too_deep);
    select_.tables.push_back(std::move(added));
  }

  node add_relation(relation rows, ast item, std::string name) {
    const auto alias = item["alias"];
    rename_columns(in_, rows.columns, alias["colnames"], in_.at(item), alias["aliasname"].text());
    add_table({.name = alias_of(item, std::move(name)),
               .columns = std::move(rows.columns),
               .rests = std::move(rows.rests)},
              item);
    return std::move(rows.rows);
  }

  node bind_collection(ast item, const token& name) {
    constexpr std::size_t cost = 500;
    in_.spend(cost, item);
    in_.options.require_collection(name.name(), name.place());
    const auto* model = in_.model_of(name.name());
    const table stored{alias_of(item, name.name()), in_.made.sources.size(),
                       shape{model->schema()}};
    in_.made.sources.push_back({model, stored.name});
    relation rows{{scan{*stored.source}}};
    if (item["alias"]["colnames"]) {
      for (const auto& member : stored.column_names())
        rows.columns.push_back({member, column_of(in_, stored, member, name)});
      return add_relation(std::move(rows), item, "");
    }
    add_table(stored, item);
    return std::move(rows.rows);
  }

  node bind_functions(ast item) {
    if (const auto call = item["functions"].items().front().items().front(); is_time_window(call))
      return bind_time_window(item, call);
    if (item["coldeflist"])
      in_.refuse(item, "a list of columns' types", "cast each in the select list");
    prerequisites needs;
    const setting inside{select_.needs, &needs};
    relation rows;
    unnest lists;
    for (const auto call : item["functions"].items())
      add_function(call.items().front(), lists, rows.columns);
    const auto name = alias_of(item, std::string{in_.at(item).text});
    const bool is_scalar = rows.columns.size() == 1 && !item["alias"]["colnames"];
    if (is_scalar && rows.columns[0].name != "value") rows.columns[0].name = name;
    if (item["ordinality"]) {
      lists.ordinal = in_.made.new_column();
      rows.columns.push_back({"ordinality", {column_expr(*lists.ordinal, type::integer)}});
    }
    satisfy(needs, rows.rows);
    stack(rows.rows, std::move(lists));
    materialise(in_, rows);
    auto made = add_relation(std::move(rows), item, name);
    select_.tables.back().is_one_value = is_scalar;
    return made;
  }

  void add_function(ast call, unnest& lists, std::vector<attribute>& columns) {
    const auto& word = in_.at(call);
    if (call.kind() == "SQLValueFunction")
      word.fail(fmt::format("{} is a keyword; to name a collection, write it in double quotes: {}",
                            word.text, select::in_quotes(word.text)));
    const auto made = bind_set_function(in_, call, lists);
    if (made.empty())
      in_.refuse(call, fmt::format("{} in FROM", word.text),
                 "use unnest, generate_series or a subquery");
    columns.insert(columns.end(), made.begin(), made.end());
  }

  node bind_join(ast item) {
    if (item["alias"] || item["join_using_alias"])
      in_.refuse(item, "an alias for a join", "put the join in a subquery");
    const auto first = select_.tables.size();
    auto left = bind_item(item["larg"]);
    const auto middle = select_.tables.size();
    auto right = bind_item(item["rarg"]);
    const auto type = item["jointype"].text();
    if (type != "JOIN_INNER" && type != "JOIN_LEFT" &&
        overlap(outer_columns(in_.made, right), columns_given(in_.made, left)))
      in_.refuse(item["rarg"], "LATERAL in a right or full join", "use JOIN or LEFT JOIN");
    prerequisites needs;
    const setting inside{select_.needs, &needs};
    auto conditions =
        item["quals"] ? bind_condition(in_, item["quals"]) : merge_columns(item, first, middle);
    if (type == "JOIN_INNER") {
      auto rows = joined({}, std::move(left), std::move(right));
      satisfy(needs, rows);
      stack_filter(rows, std::move(conditions));
      return rows;
    }
    if (type == "JOIN_RIGHT") std::swap(left, right);
    if (type == "JOIN_FULL") satisfy_on_sides(needs, left, right, item);
    if (!needs.empty()) {
      satisfy(needs, right);
      stack_filter(right, std::exchange(conditions, {}));
    }
    return joined(
        {type == "JOIN_FULL" ? join::form::full : join::form::left, std::move(conditions)},
        std::move(left), std::move(right));
  }

  // A full join keeps the rows of both sides, so neither can be made to depend on the other.
  void satisfy_on_sides(prerequisites& needs, node& left, node& right, ast item) const {
    for (auto& pending : std::exchange(needs, {})) {
      const auto read = outer_columns(in_.made, pending);
      const bool reads_left = overlap(read, columns_given(in_.made, left));
      if (reads_left && overlap(read, columns_given(in_.made, right)))
        in_.refuse(item["quals"], "a subquery that reads both sides of a full join",
                   "write a LEFT JOIN, and add the other side's rows with UNION ALL");
      prerequisites one;
      one.push_back(std::move(pending));
      satisfy(one, reads_left ? left : right);
    }
  }

  std::vector<std::string> visible_columns(std::size_t first, std::size_t end, ast item) const {
    std::vector<std::string> names;
    for (auto i = first; i < end; ++i) {
      const auto& each = select_.tables[i];
      if (each.takes_any_name())
        in_.refuse(item["rarg"], "NATURAL JOIN of a table with no declared members",
                   "name them with USING");
      std::ranges::copy_if(each.column_names(), std::back_inserter(names),
                           [&](const std::string& name) { return !each.merged.contains(name); });
    }
    return names;
  }

  std::vector<std::string> merged_names(ast item, std::size_t first, std::size_t middle) const {
    if (!item["isNatural"])
      return in_.text.names_after(in_.at(item["rarg"]), "using", item["usingClause"]);
    auto names = visible_columns(first, middle, item);
    const auto others = visible_columns(middle, select_.tables.size(), item);
    std::erase_if(names,
                  [&](const std::string& name) { return std::ranges::count(others, name) == 0; });
    return names;
  }

  // The columns of USING move to a table of their own, ahead of both sides. Returns their
  // equalities.
  std::vector<expr> merge_columns(ast item, std::size_t first, std::size_t middle) {
    const auto type = item["jointype"].text();
    const auto end = select_.tables.size();
    std::vector<expr> equalities;
    table merged;
    for (const auto& name : merged_names(item, first, middle)) {
      const auto quoted = select::in_quotes(name);
      auto at = in_.at(item["rarg"]);
      at.is = token::type::quoted;
      at.text = quoted;
      const auto take = [&](std::size_t from, std::size_t to) {
        auto& owner = select_.tables[table_with(in_, at, from, to)];
        owner.merged.insert(name);
        return column_of(in_, owner, name, at);
      };
      std::array sides{take(first, middle), take(middle, end)};
      equalities.push_back(compare_terms("=", sides[0], sides[1], at));
      if (type == "JOIN_FULL") unify(sides);
      merged.columns.push_back({name, type == "JOIN_FULL"
                                          ? term{coalesce_expr({sides[0].tree, sides[1].tree})}
                                          : sides[type == "JOIN_RIGHT" ? 1 : 0]});
    }
    if (!merged.columns.empty())
      select_.tables.insert(select_.tables.begin() + static_cast<std::ptrdiff_t>(first),
                            std::move(merged));
    return equalities;
  }

  binder& in_;
  scope& select_;
  std::size_t named_ = 0;
};

}  // namespace

node bind_from(binder& in, ast from_clause) {
  from_binder from{in};
  std::optional<node> rows;
  for (const auto item : from_clause.items()) {
    auto next = from.bind_item(item);
    rows = rows ? joined({}, *std::move(rows), std::move(next)) : std::move(next);
  }
  return std::move(rows).value_or(node{});
}

}  // namespace millrace::relational
