// What goes around plain SELECTs: WITH, set operations, VALUES, ORDER BY and LIMIT.
#include "engine/query/binder/binder.hpp"
#include "engine/query/plan/column_name.hpp"

namespace millrace::relational {
namespace {

std::vector<expr*> trees_of(relation& rows) {
  std::vector<expr*> trees;
  for (auto& column : rows.columns) {
    trees.push_back(&column.bound.tree);
    if (column.bound.spelling) trees.push_back(&column.bound.spelling);
  }
  for (auto& rest : rows.rests) trees.push_back(&rest.members);
  return trees;
}

// Two spellings of one instant are one value, so a row that stands for several has neither.
void forget_spellings(relation& rows) {
  for (auto& column : rows.columns) column.bound.spelling = nullptr;
}

// Gives each column a new number, and returns the old and the new.
std::vector<renaming> renumber(binder& in, relation& rows) {
  std::vector<renaming> renamed;
  for (auto* tree : trees_of(rows)) {
    const auto before = (*tree)->index;
    *tree = in.new_column(*tree);
    renamed.push_back({before, (*tree)->index});
  }
  return renamed;
}

std::vector<column_id> ids_of(relation& rows) {
  std::vector<column_id> ids;
  for (const auto* tree : trees_of(rows)) ids.push_back((*tree)->index);
  return ids;
}

// Makes the columns of two inputs of a set operation line up. The first then describes the result.
void match_columns(binder& in, std::array<relation, 2>& sides, ast node) {
  auto& [left, right] = sides;
  if (left.columns.size() != right.columns.size())
    in.at(node["rarg"])
        .fail(fmt::format("this SELECT has {} columns, and the one before it {}; give both as many",
                          right.columns.size(), left.columns.size()));
  std::vector<type> types;
  for (std::size_t i = 0; i < left.columns.size(); ++i) {
    std::array both{left.columns[i].bound, right.columns[i].bound};
    types.push_back(unify(both));
    if (!both[0].spelling || !both[1].spelling) both[0].spelling = both[1].spelling = nullptr;
    left.columns[i].bound = both[0];
    right.columns[i].bound = both[1];
  }
  for (auto& side : sides) {
    side.rests.resize(std::max(left.rests.size(), right.rests.size()),
                      {constant_expr({}), {}, false});
    materialise(in, side);
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    auto& tree = left.columns[i].bound.tree;
    tree = column_expr(tree->index, types[i], tree->name);
  }
}

relation concatenate(binder& in, std::array<relation, 2> sides, union_all how = {}) {
  how.of_inputs = {ids_of(sides[0]), ids_of(sides[1])};
  relation both{{}, sides[0].columns, sides[0].rests};
  renumber(in, both);
  how.columns = ids_of(both);
  both.rows = std::move(sides[0].rows);
  stack(both.rows, std::move(how));
  both.rows.inputs.push_back(std::move(sides[1].rows));
  return both;
}

// INTERSECT and EXCEPT count how often each side has a row.
relation compare_sides(binder& in, std::array<relation, 2> sides, ast node) {
  const auto integer = [](std::int64_t number) { return constant_expr(value::integer(number)); };
  for (std::int64_t is_right = 0; auto& side : sides) {
    side.columns.push_back({"", {integer(is_right++)}});
    materialise(in, side);
  }
  auto both = concatenate(in, std::move(sides));
  const auto is_right = both.columns.back().bound.tree;
  both.columns.pop_back();
  make_distinct(in, both);
  const auto count = [&](const expr& only_if) {
    return column_expr(both.rows.as<aggregate>()
                           ->calls
                           .emplace_back(aggregate_call{.callee = find_aggregate("count(*)"),
                                                        .only_if = only_if,
                                                        .id = in.made.new_column()})
                           .id,
                       type::integer);
  };
  const auto in_left = count(call_expr("#not", {is_right}));
  const auto in_right = count(is_right);
  const auto copies = node["op"].text() == "SETOP_INTERSECT"
                          ? call_expr("least", {in_left, in_right})
                      : node["all"] ? call_expr("-", {in_left, in_right})
                                    : call_expr("#not", {in_right});
  if (node["all"])
    stack(both.rows, unnest{{{in.made.new_column(), true, {integer(1), copies}}}});
  else
    stack_filter(both.rows, {copies});
  return both;
}

relation bind_set_operation(binder& in, ast node) {
  // A long chain of UNIONs is no deeper, to whoever wrote it, than one.
  const setting flat{in.depth, in.depth - 1};
  std::array sides{bind_statement(in, node["larg"]), bind_statement(in, node["rarg"])};
  const bool is_union = node["op"].text() == "SETOP_UNION";
  if (!is_union || !node["all"]) forget_spellings(sides[0]);
  match_columns(in, sides, node);
  if (!is_union) return compare_sides(in, std::move(sides), node);
  auto both = concatenate(in, std::move(sides));
  if (!node["all"]) make_distinct(in, both);
  return both;
}

relation bind_values(binder& in, ast node) {
  in.current->forbids_aggregates = in.current->forbids_windows = "VALUES";
  std::vector<std::vector<term>> columns;
  const auto lists = node["valuesLists"].items();
  for (const auto list : lists) {
    const auto row = bind_all(in, list.items());
    if (columns.empty()) columns.resize(row.size());
    if (row.size() != columns.size()) in.at(list).fail("give every row of VALUES as many values");
    for (std::size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  relation made;
  expand rows{{}, std::vector<std::vector<expr>>(lists.size())};
  for (auto& column : columns) {
    const auto name = fmt::format("column{}", made.columns.size() + 1);
    const auto tree =
        column_expr(rows.columns.emplace_back(in.made.new_column()), unify(column), name);
    made.columns.push_back({name, {tree, nullptr, false, column[0].element}});
    for (std::size_t i = 0; i < column.size(); ++i) rows.variants[i].push_back(column[i].tree);
  }
  satisfy(in.current->before_groups, made.rows);
  stack(made.rows, std::move(rows));
  return made;
}

// The ORDER BY of a set operation or of VALUES, which sees only the result's columns.
void order_result(binder& in, ast node, relation& rows) {
  auto& select = *in.current;
  select.forbids_aggregates = select.forbids_windows = "this ORDER BY";
  select.tables.push_back({.columns = rows.columns, .rests = rows.rests});
  for (const auto& column : rows.columns)
    select.items.push_back({column.name, ast{}, column.bound, true});
  std::vector<sort_key> keys;
  for (const auto spec : node["sortClause"].items()) {
    const auto key = spec["node"];
    const auto* item = numbered_item(in, key, "ORDER BY");
    if (key.kind() == "ColumnRef" && key["fields"].items().size() == 1)
      item = item_named(select, in.at(key).name());
    keys.push_back(
        ordered_as(in, spec, item != nullptr ? item->bound.tree : bind_value(in, key).tree));
  }
  satisfy(select.before_groups, rows.rows);
  add_order(in, node, std::move(keys), rows.rows);
}

std::size_t count_mentions(ast within, std::string_view name) {
  std::size_t count = 0;
  within.each([&](ast node) {
    count += node.kind() == "RangeVar" && node["relname"].text() == name ? 1 : 0;
  });
  return count;
}

relation read_shared(binder& in, const common_table& common) {
  auto rows = common.header;
  rows.rows = {reference{*common.shared, renumber(in, rows)}};
  return rows;
}

void name_columns(binder& in, const common_table& common, relation& rows) {
  rename_columns(in, rows.columns, common.written["aliascolnames"], in.at(common.written),
                 common.written["ctename"].text());
}

relation bind_recursion(binder& in, common_table& common) {
  const auto query = common.written["ctequery"];
  if (query["op"].text() != "SETOP_UNION" || query["sortClause"] || query["limitCount"] ||
      query["limitOffset"] || query["withClause"] ||
      count_mentions(query["larg"], common.written["ctename"].text()) > 0)
    in.refuse(common.written, "this form of recursion",
              "write a first SELECT, UNION or UNION ALL, and a SELECT that reads the rows so far");
  auto first = bind_statement(in, query["larg"]);
  forget_spellings(first);
  name_columns(in, common, first);
  common.header = {{}, first.columns, first.rests};
  renumber(in, common.header);
  const auto working = in.made.share({working_rows{ids_of(common.header)}});
  const setting reads_last_round{common.shared, working};
  const auto earlier = in.made.shared.size();
  std::array sides{std::move(first), bind_statement(in, query["rarg"])};
  for (auto i = earlier; i < in.made.shared.size(); ++i)
    if (in.made.shared[i].value && reads_shared(in.made, in.made.shared[i].root, working))
      in.refuse(common.written, "a recursion that reads itself in a subquery", "join it in FROM");
  sides[1].rests.resize(std::min(sides[0].rests.size(), sides[1].rests.size()));
  match_columns(in, sides, query);
  auto all =
      concatenate(in, std::move(sides), {.working = working, .drops_repeats = !query["all"]});
  if (!outer_columns(in.made, all.rows).empty())
    in.refuse(common.written, "a recursion that reads an outer query's row",
              "start it from all the rows, and join its result");
  return all;
}

// It is bound where it was written, and so sees only the earlier queries of its WITH.
relation bind_common_table(binder& in, scope& owner, common_table& common) {
  const setting where_written{in.current, &owner};
  const setting no_tables{owner.hides_tables, true};
  const auto query = common.written["ctequery"];
  const auto place = static_cast<std::size_t>(
      std::ranges::find(owner.with, common.written, &common_table::written) - owner.with.begin());
  const setting only_earlier{owner.visible_with, common.is_recursive ? SIZE_MAX : place};
  if (common.is_being_bound)
    in.refuse(common.written, "recursion through another query", "let one query read itself");
  const setting being_bound{common.is_being_bound, true};
  if (common.is_recursive && count_mentions(query, common.written["ctename"].text()) > 0)
    return bind_recursion(in, common);
  auto rows = bind_statement(in, query);
  name_columns(in, common, rows);
  return rows;
}

expr bind_count(binder& in, ast count) {
  if (!count || count["isnull"]) return nullptr;
  scope constants{.outer = in.current, .forbids_aggregates = "LIMIT", .forbids_windows = "LIMIT"};
  const setting alone{in.current, &constants};
  auto tree = bind_value(in, count).tree;
  if (tree->varies)
    in.refuse(count, "a LIMIT or an OFFSET that differs from row to row", "filter by row_number()");
  if (tree->is == expression::form::constant && tree->result == type::integer &&
      tree->constant.bits() >= 0)
    return tree;
  return call_expr("#row count", {tree}, in.at(count).place());
}

}  // namespace

relation bind_statement(binder& in, ast node) {
  constexpr std::size_t cost = 100;
  const auto nested = in.descend(node);
  in.spend(cost, node);
  if (node["intoClause"]) in.refuse(node["intoClause"], "INTO", "define a view to keep a result");
  if (node["lockingClause"])
    in.refuse(node, "FOR UPDATE or FOR SHARE", "read inside a transaction");
  scope select{.outer = in.current};
  const setting entered{in.current, &select};
  for (const auto written : node["withClause"]["ctes"].items()) {
    // Checked here, since a query that nothing reads is never bound.
    if (written["ctequery"].kind() != "SelectStmt" || written["search_clause"] ||
        written["cycle_clause"])
      in.refuse(written, "this query in WITH",
                "write a SELECT, with no SEARCH or CYCLE; UNION ends a cycle");
    const auto name = written["ctename"].text();
    if (std::ranges::any_of(select.with, [&](const common_table& other) {
          return other.written["ctename"].text() == name;
        }))
      in.at(written).fail(fmt::format("WITH names {} twice; rename one", name));
    select.with.push_back({written, static_cast<bool>(node["withClause"]["recursive"]),
                           count_mentions(node, name) > count_mentions(written, name) + 1});
  }
  if (node["op"].text() == "SETOP_NONE" && !node["valuesLists"]) return bind_plain_select(in, node);
  auto rows = node["valuesLists"] ? bind_values(in, node) : bind_set_operation(in, node);
  order_result(in, node, rows);
  return rows;
}

std::optional<relation> read_common_table(binder& in, const token& name) {
  for (auto* owner = in.current; owner != nullptr; owner = owner->outer)
    for (std::size_t i = 0; i < std::min(owner->with.size(), owner->visible_with); ++i) {
      auto& common = owner->with[i];
      if (!name.folds_to(common.written["ctename"].text())) continue;
      if (common.shared) return read_shared(in, common);
      auto rows = bind_common_table(in, *owner, common);
      if (!common.has_several_readers || !outer_columns(in.made, rows.rows).empty()) return rows;
      common.shared = in.made.share(std::exchange(rows.rows, {}));
      common.header = std::move(rows);
      return read_shared(in, common);
    }
  return std::nullopt;
}

void rename_columns(binder& in, std::vector<attribute>& columns, ast names, const token& from,
                    std::string_view before) {
  const auto given = in.text.names_after(from, before, names);
  if (given.size() > columns.size())
    from.fail(fmt::format("{} has {} columns, but {} names for them", before, columns.size(),
                          given.size()));
  std::set<std::string> taken;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    columns[i].name = unused_name(i < given.size() ? given[i] : columns[i].name, taken);
    taken.insert(columns[i].name);
  }
}

sort_key ordered_as(const binder& in, ast spec, expr key) {
  if (spec["useOp"]) in.refuse(spec["node"], "ORDER BY with USING", "write ASC or DESC");
  const bool descending = spec["sortby_dir"].text() == "SORTBY_DESC";
  const auto nulls = spec["sortby_nulls"].text();
  return {std::move(key), descending,
          nulls == "SORTBY_NULLS_DEFAULT" ? !descending : nulls == "SORTBY_NULLS_FIRST"};
}

void add_order(binder& in, ast node, std::vector<sort_key> keys, relational::node& rows) {
  sort order{std::move(keys), bind_count(in, node["limitCount"]),
             bind_count(in, node["limitOffset"])};
  if (node["limitOption"].text() == "LIMIT_OPTION_WITH_TIES" && order.limit) {
    const auto rank = in.made.new_column();
    const auto last = order.offset ? call_expr("+", {order.limit, order.offset}) : order.limit;
    stack(rows, window{{}, order.keys, {{window_call::form::rank, {.id = rank}}}});
    stack_filter(rows, {call_expr("<=", {column_expr(rank), last})});
    order.limit = nullptr;
  }
  if (!order.keys.empty() || order.cuts()) stack(rows, std::move(order));
}

void make_distinct(binder& in, relation& rows) {
  forget_spellings(rows);
  aggregate groups;
  for (auto* tree : trees_of(rows)) {
    const auto key = std::exchange(*tree, in.new_column(*tree));
    groups.keys.push_back({(*tree)->index, key});
  }
  stack(rows.rows, std::move(groups));
}

void materialise(binder& in, relation& rows) {
  const auto own = columns_given(in.made, rows.rows);
  project computed;
  for (auto* tree : trees_of(rows)) {
    if (as_column(*tree) && own.contains((*tree)->index)) continue;
    const auto written = std::exchange(*tree, in.new_column(*tree));
    computed.columns.push_back({(*tree)->index, written});
  }
  if (!computed.columns.empty()) stack(rows.rows, std::move(computed));
}

}  // namespace millrace::relational
