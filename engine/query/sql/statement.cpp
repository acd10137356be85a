#include <algorithm>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/query/plan/column_name.hpp"
#include "engine/query/sql/lowering.hpp"
#include "engine/text.hpp"

namespace millrace::select {
namespace {

using query::builtin;

constexpr std::size_t max_columns = 2000;

void check_clauses(const lowering& within, ast node) {
  if (const auto op = node["op"].text(); op != "SETOP_NONE")
    within.refuse(node["rarg"], op.substr(op.find('_') + 1),
                  "run each SELECT by itself, or use OR, IN or EXISTS");
  struct refusal {
    std::string_view field, what, remedy;
  };
  for (const auto& [field, what, remedy] : std::to_array<refusal>({
           {"withClause", "WITH", "put the subquery in FROM"},
           {"intoClause", "INTO", "define a view to keep a result"},
           {"windowClause", "WINDOW", "use GROUP BY, or a subquery"},
           {"valuesLists", "VALUES", "list the values after IN"},
           {"lockingClause", "FOR UPDATE or FOR SHARE", "read inside a transaction"},
       }))
    if (node[field]) within.refuse(node[field].location() ? node[field] : node, what, remedy);
  if (node["limitOption"].text() == "LIMIT_OPTION_WITH_TIES")
    within.refuse(node["limitCount"], "WITH TIES", "use LIMIT");
  if (const auto on = node["distinctClause"].items(); !on.empty() && !on[0].kind().empty())
    within.refuse(on[0], "DISTINCT ON", "use GROUP BY");
}

bool is_star(ast value) {
  return value.kind() == "ColumnRef" && value["fields"].items().back().kind() == "A_Star";
}

class select_compiler {
public:
  select_compiler(lowering& within, ast node, wanted yields)
      : within_{within},
        node_{node},
        yields_{yields},
        at_{within.text.at(node)},
        select_{.outer = within.current},
        entered_{within.current, &select_} {}

  statement run() {
    lower_from(within_, node_, clauses_);
    for (const auto target : node_["targetList"].items()) add_columns(target);
    check_columns();
    select_.sees_aliases = true;
    filter();
    group();
    select_.forbids_aggregates = {};
    clauses_.result = result();
    if (const auto having = node_["havingClause"]) {
      const auto holds = as_condition(within_, per_group(lower(within_, having).tree));
      clauses_.result = within_.apply(builtin("$if"), {holds, clauses_.result}, at_);
    }
    for (const auto spec : node_["sortClause"].items()) add_order(spec);
    clauses_.group = std::move(select_.group);
    auto rows = within_.make(std::move(clauses_), at_);
    if (node_["distinctClause"] && !groups_distinct_)
      rows = within_.wrap(builtin("$distinct"), rows);
    made_.tree = windowed(rows);
    made_.has_rest = !rests_.empty();
    made_.takes_any_name = numbered_ != SIZE_MAX;
    made_.reads_outer = select_.reads_outer;
    return std::move(made_);
  }

private:
  void add_columns(ast target) {
    const auto value = target["val"];
    const auto tokens = within_.text.item_at(target);
    if (!is_star(value)) {
      const bool aliased = static_cast<bool>(target["name"]);
      select_.columns.push_back({aliased ? tokens.back().name() : name_for(value, tokens), value,
                                 nullptr, tokens.data(), aliased});
      return;
    }
    const auto names = within_.text.names_in(value);
    if (names.size() > 2) within_.refuse(value, "* after a member", "select the member itself");
    if (names.size() == 2) return add_star(table_named(within_, *names[0]), {}, *names[0]);
    if (select_.tables.empty()) names[0]->fail("* needs a table; add FROM");
    for (const auto& each : select_.tables) add_star(each, each.merged, *names[0]);
  }

  // A member keeps its name, and anything else is named by its text, as in SQLite.
  std::string name_for(ast value, std::span<const token> tokens) const {
    if (value.kind() == "ColumnRef") return within_.text.names_in(value).back()->name();
    if (value.kind() == "A_Indirection" && tokens.back().is != token::type::symbol)
      return tokens.back().name();
    return {tokens.front().text.begin(), tokens.back().text.end()};
  }

  void add_star(const table& from, const std::set<std::string>& hidden, const token& at) {
    if (yields_ == wanted::presence && !node_["distinctClause"]) return;
    json::object shown;
    for (const auto& name : hidden) shown[name] = true;
    for (const auto& name : from.schema.member_names())
      if (shown.emplace(name, true).second) select_.columns.push_back({name, ast{}, &from, &at});
    check_width();
    if (from.schema.is_closed()) return;
    if (from.schema.takes_any_name()) numbered_ = std::min(numbered_, select_.columns.size());
    rests_.push_back(within_.make(from.row, at));
    rests_.push_back(within_.constant(std::move(shown), at));
  }

  void check_width() const {
    if (select_.columns.size() > max_columns)
      at_.fail(fmt::format("a SELECT may have {} columns; select fewer", max_columns),
               errc::query_too_deep);
  }

  void check_columns() const {
    check_width();
    if (!node_["targetList"]) at_.fail("SELECT needs at least one column, or *");
    if (yields_ == wanted::values && (select_.columns.size() != 1 || numbered_ != SIZE_MAX))
      at_.fail("a subquery that stands for a value selects exactly one column");
  }

  void filter() {
    std::vector<expr> conjuncts;
    if (clauses_.where) add_flat(builtin("$and"), clauses_.where, conjuncts);
    select_.forbids_aggregates = "WHERE";
    if (const auto where = node_["whereClause"])
      add_flat(builtin("$and"), as_condition(within_, lower(within_, where).tree), conjuncts);
    clauses_.where = conjunction(within_, std::move(conjuncts));
  }

  // The column that an item of GROUP BY or ORDER BY gives the number of, if it is a number.
  const column* numbered(ast item) {
    if (item.kind() != "A_Const" || !item["ival"]) return nullptr;
    const auto number = lower(within_, item).tree->as<query::literal>()->value.as_int64();
    const auto count = std::min(select_.columns.size(), numbered_);
    if (number < 1 || std::cmp_greater(number, count))
      within_.text.at(item).fail(fmt::format(
          "there is no column {}, since {} can be numbered; use a name", number, count));
    return &select_.columns[static_cast<std::size_t>(number - 1)];
  }

  // It would be the same for every row, whatever column it spells.
  void require_not_text(ast item, std::string_view clause) const {
    if (item.kind() == "ParamRef" || (item.kind() == "A_Const" && item["sval"]))
      within_.text.at(item).fail(fmt::format(
          "{} does nothing with a string or a parameter; write the column's name, bare or in "
          "double quotes",
          clause));
  }

  void group() {
    const auto aggregates = [&](std::string_view clause) {
      return node_[clause].contains(is_aggregate_call);
    };
    const bool grouped = node_["groupClause"] || node_["havingClause"] ||
                         aggregates("targetList") || aggregates("sortClause");
    // As a grouping, DISTINCT can be pushed down and maintained.
    groups_distinct_ = node_["distinctClause"] && !grouped && rests_.empty();
    if (!grouped && !groups_distinct_) return;
    select_.group.emplace();
    select_.forbids_aggregates = "GROUP BY";
    if (groups_distinct_)
      for (const auto& each : select_.columns) add_key(lower_column(within_, each));
    for (const auto item : node_["groupClause"].items()) {
      require_not_text(item, "GROUP BY");
      const auto* which = numbered(item);
      add_key(which != nullptr ? lower_column(within_, *which) : lower(within_, item));
      if (select_.group->keys.size() > max_columns) within_.refuse(item, "so long a GROUP BY");
    }
  }

  void add_key(const term& value) {
    const query::variable key{within_.context.compiled.new_slot(), "", query::cardinality::one};
    select_.group->keys.push_back({key.slot, within_.wrap(or_null, value.tree)});
    const auto read = within_.context.make(key, value.tree->doc_path);
    keys_.emplace_back(value.tree, read);
  }

  // `tree` in terms of the group's keys and aggregates.
  expr per_group(const expr& tree) {
    if (!select_.group || tree->as<query::literal>() != nullptr) return tree;
    for (const auto& [value, read] : keys_)
      if (same_tree(*value, *tree)) return read;
    const auto* steps = tree->as<query::path>();
    const auto* used = (steps != nullptr ? steps->root : tree)->as<query::variable>();
    if (used == nullptr || !has_row(select_, used->slot))
      return map_children(tree, [&](const expr& child) { return per_group(child); });
    if (auto inside = within_key(*tree)) return inside;
    // A function of text reads the spelling of a time, and a group has only the one that it leaves
    // in.
    for (const auto& [value, read] : keys_)
      if (const auto* time = value->as<query::call>();
          time != nullptr && time->op == &member_time && same_tree(*time->args[0], *tree))
        return read;
    query::fail(
        errc::bad_sql,
        fmt::format(
            fmt::runtime(groups_distinct_
                             ? "with DISTINCT, ORDER BY can use only what is selected; select {}"
                             : "{} differs within a group; add it to GROUP BY, or put it in an "
                               "aggregate such as max(...)"),
            steps != nullptr ? steps->text : "*"),
        tree->doc_path);
  }

  // `member` as a path into a key, if one holds it.
  expr within_key(const query::node& member) {
    const auto* steps = member.as<query::path>();
    for (const auto& [value, read] : keys_) {
      const auto* key = value->as<query::path>();
      if (steps == nullptr || key == nullptr || key->segments.size() >= steps->segments.size())
        continue;
      const auto split = steps->segments.begin() + std::ssize(key->segments);
      const query::path start{steps->root, {steps->segments.begin(), split}};
      if (same_tree(*value, *within_.make(start, at_)))
        return within_.context.make(query::path{read, {split, steps->segments.end()}, steps->text},
                                    member.doc_path);
    }
    return nullptr;
  }

  term value_of(const column& which) {
    const auto value = lower_column(within_, which);
    return {per_group(value.tree), value.kind, false,
            select_.group || node_["distinctClause"] ? nullptr : value.spelling};
  }

  expr result() {
    query::object_of row;
    json::object taken;
    for (const auto& each : select_.columns) {
      const auto value = value_of(each);
      const auto name = relational::unused_name(each.name, taken);
      taken[name] = true;
      made_.columns.emplace_back(name, value.kind);
      row.members.emplace_back(name,
                               within_.wrap(or_null, value.spelling ? value.spelling : value.tree));
    }
    if (yields_ == wanted::values) return row.members.front().second;
    if (yields_ == wanted::presence && !node_["distinctClause"]) return within_.constant(true, at_);
    std::vector<expr> parts{within_.make(std::move(row), at_)};
    // In a group, * stands for the declared members alone.
    if (rests_.empty() || (select_.group && numbered_ == SIZE_MAX)) return parts.front();
    for (const auto& rest : rests_) parts.push_back(per_group(rest));
    return within_.apply(with_rest, std::move(parts), at_);
  }

  void add_order(ast spec) {
    const auto item = spec["node"];
    const auto& at = within_.text.at(item);
    if (spec["useOp"]) within_.refuse(item, "ORDER BY with USING", "write ASC or DESC");
    require_not_text(item, "ORDER BY");
    const auto* which = numbered(item);
    if (item.kind() == "ColumnRef" && item["fields"].items().size() == 1)
      which = column_named(select_, at.name());
    const bool descending = spec["sortby_dir"].text() == "SORTBY_DESC";
    const auto nulls = spec["sortby_nulls"].text();
    const auto key = which != nullptr ? lower_column(within_, *which) : lower(within_, item);
    clauses_.order.push_back(
        {.key = comparable(within_, {per_group(key.tree), key.kind}),
         .doc_path = at.place(),
         .descending = descending,
         .empty_greatest = nulls == (descending ? "SORTBY_NULLS_FIRST" : "SORTBY_NULLS_LAST"),
         .mode = query::order_mode::sql});
  }

  expr windowed(const expr& rows) {
    const auto bound = [&](ast count, const operator_def& op) {
      level constants{.forbids_aggregates = op.name};
      const setting alone{within_.current, &constants};
      auto value = lower(within_, count).tree;
      const auto* given = value->as<query::literal>();
      return given != nullptr && to_int64(given->value) >= 0 ? value : within_.wrap(op, value);
    };
    const auto offset = node_["limitOffset"];
    const auto limit = node_["limitCount"];
    const bool limited = limit && !limit["isnull"];
    if (!offset && !limited) return rows;
    std::vector<expr> args{rows, offset ? bound(offset, row_offset) : within_.constant(0, at_)};
    if (limited) args.push_back(bound(limit, row_limit));
    return within_.apply(builtin("$subsequence"), std::move(args), at_);
  }

  lowering& within_;
  ast node_;
  wanted yields_;
  const token& at_;
  level select_;
  setting<level*> entered_;
  query::phrase clauses_;
  statement made_;
  std::vector<expr> rests_;          // The later operands of `with_rest`.
  std::size_t numbered_ = SIZE_MAX;  // How many columns come before a * of unknown width.
  bool groups_distinct_ = false;
  std::vector<std::pair<expr, expr>> keys_;  // Each key's value, and a read of its slot.
};

bool same_step(const query::segment& a, const query::segment& b) {
  const auto same = [&]<class Choice>(const Choice* mine) {
    const auto* theirs = std::get_if<Choice>(b.selectors.data());
    return mine != nullptr && theirs != nullptr && *mine == *theirs;
  };
  return same(std::get_if<std::string>(a.selectors.data())) ||
         same(std::get_if<std::int64_t>(a.selectors.data()));
}

}  // namespace

bool same_tree(const query::node& a, const query::node& b) {
  if (a.form.index() != b.form.index() || a.height != b.height) return false;
  if (const auto* constant = a.as<query::literal>())
    return constant->value == b.as<query::literal>()->value;
  if (const auto* used = a.as<query::variable>())
    return used->slot == b.as<query::variable>()->slot;
  if (const auto* steps = a.as<query::path>())
    return same_tree(*steps->root, *b.as<query::path>()->root) &&
           std::ranges::equal(steps->segments, b.as<query::path>()->segments, same_step);
  if (const auto* object = a.as<query::object_of>())
    return std::ranges::equal(object->members, b.as<query::object_of>()->members,
                              [](const auto& x, const auto& y) {
                                return x.first == y.first && same_tree(*x.second, *y.second);
                              });
  // A subquery is known to be the same only if it is from one place.
  const auto* applied = a.as<query::call>();
  if (applied == nullptr) return a.doc_path == b.doc_path;
  const auto& other = *b.as<query::call>();
  return applied->op == other.op && same_function(*applied, other) &&
         std::ranges::equal(applied->args, other.args,
                            [](const expr& x, const expr& y) { return same_tree(*x, *y); });
}

void hint_at_parameters(std::span<query::external> parameters) {
  for (auto& one : parameters) one.hint = fmt::format("; pass a value for :{}", one.name);
}

statement lower_statement(lowering& within, ast node, wanted yields) {
  const query::context::scope nested{within.context, within.text.at(node).place(),
                                     within.context.options.limits.depth};
  check_clauses(within, node);
  return select_compiler{within, node, yields}.run();
}

query::program compile(std::string_view sql, const query::compile_options& options,
                       const schema_lookup& schema_of, const model_lookup& model_of) {
  const statement_text text{sql};
  lowering within{text, schema_of, model_of, query::context{options}};
  auto& compiled = within.context.compiled;
  compiled.root = lower_statement(within, text.root(), wanted::rows).tree;
  hint_at_parameters(compiled.externals);
  return std::move(compiled);
}

}  // namespace millrace::select
