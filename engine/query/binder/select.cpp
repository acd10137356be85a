// One plain SELECT, clause by clause.
#include "engine/query/binder/binder.hpp"
#include "engine/query/plan/column_name.hpp"

namespace millrace::relational {
namespace {

constexpr std::size_t max_columns = 2000;

class select_binder {
public:
  select_binder(binder& in, ast node) : in_{in}, node_{node}, select_{*in.current} {}

  relation run() {
    select_.windows = node_["windowClause"];
    made_.rows = bind_from(in_, node_["fromClause"]);
    for (const auto target : node_["targetList"].items()) add_items(target);
    if (!node_["targetList"] && (node_ != in_.under_exists || node_["distinctClause"]))
      in_.at(node_).fail("SELECT needs at least one column, or *");
    select_.sees_aliases = true;
    select_.forbids_aggregates = select_.forbids_windows = "WHERE";
    auto conditions = bind_condition(in_, node_["whereClause"]);
    satisfy(select_.before_groups, made_.rows);
    stack_filter(made_.rows, std::move(conditions));
    select_.forbids_aggregates = select_.forbids_windows = "GROUP BY";
    const auto sets = bind_group_by(in_, node_, [&](ast item) { return group_key(item); });
    bind_outputs();
    satisfy(select_.before_groups, made_.rows);
    if (is_grouped()) group(sets);
    satisfy(select_.after_groups, made_.rows);
    if (!select_.set_functions.lists.empty()) stack(made_.rows, std::move(select_.set_functions));
    finish_rows();
    return std::move(made_);
  }

private:
  void add_items(ast target) {
    const auto written = target["val"];
    const auto tokens = in_.text.item_at(target);
    if (written.kind() != "ColumnRef" || written["fields"].items().back().kind() != "A_Star") {
      const bool aliased = static_cast<bool>(target["name"]);
      return add_item(
          {aliased ? tokens.back().name() : name_for(written, tokens), written, {}, aliased});
    }
    const auto names = in_.text.names_in(written);
    if (names.size() > 2) in_.refuse(written, "* after a member", "select the member itself");
    if (names.size() == 2) return add_star(table_named(in_, *names[0]), {}, *names[0]);
    if (select_.tables.empty()) names[0]->fail("* needs a table; add FROM");
    for (const auto& each : select_.tables) add_star(each, each.merged, *names[0]);
  }

  void add_item(select_item item) {
    if (select_.items.size() == max_columns)
      in_.at(node_).fail(fmt::format("a SELECT may have {} columns; select fewer", max_columns),
                         errc::query_too_deep);
    in_.spend(1, node_);
    select_.items.push_back(std::move(item));
  }

  // A member keeps its name, and anything else is named by its text, as in SQLite.
  std::string name_for(ast written, std::span<const token> tokens) const {
    if (written.kind() == "ColumnRef") return in_.text.names_in(written).back()->name();
    if (written.kind() == "A_Indirection" && tokens.back().is != token::type::symbol)
      return tokens.back().name();
    return {tokens.front().text.begin(), tokens.back().text.end()};
  }

  void add_star(const table& from, const std::set<std::string>& hidden, const token& at) {
    for (const auto& name : from.column_names())
      if (!hidden.contains(name)) add_item({name, ast{}, column_of(in_, from, name, at)});
    for (auto rest : rests_of(in_, from)) {
      rest.hidden.insert(hidden.begin(), hidden.end());
      if (rest.takes_any_name) select_.numbered = std::min(select_.numbered, select_.items.size());
      made_.rests.push_back(std::move(rest));
    }
  }

  term group_key(ast key) {
    const auto* item = numbered_item(in_, key, "GROUP BY");
    if (item == nullptr && is_bare_name(key)) item = alias_for(in_, in_.at(key));
    if (item == nullptr) return bind_value(in_, key);
    auto& same_item = select_.items[static_cast<std::size_t>(item - select_.items.data())];
    same_item.bound = bind_item(in_, *item);
    return same_item.bound;
  }

  static bool is_bare_name(ast key) {
    return key.kind() == "ColumnRef" && key["fields"].items().size() == 1;
  }

  expr output_key(ast key, std::string_view clause) {
    const auto* item = numbered_item(in_, key, clause);
    if (is_bare_name(key)) item = item_named(select_, in_.at(key).name());
    return item != nullptr
               ? made_.columns[static_cast<std::size_t>(item - select_.items.data())].bound.tree
               : bind_value(in_, key).tree;
  }

  void bind_outputs() {
    select_.needs = &select_.after_groups;
    select_.forbids_aggregates = {};
    select_.forbids_windows = "HAVING";
    if (auto conditions = bind_condition(in_, node_["havingClause"]); !conditions.empty())
      select_.after_groups.push_back({filter{std::move(conditions)}});
    select_.forbids_windows = {};
    std::set<std::string> taken;
    for (const auto& item : select_.items) {
      made_.columns.push_back({unused_name(item.name, taken), bind_item(in_, item)});
      taken.insert(made_.columns.back().name);
    }
    for (const auto spec : node_["sortClause"].items())
      order_.push_back(ordered_as(in_, spec, output_key(spec["node"], "ORDER BY")));
    for (const auto key : node_["distinctClause"].items())
      if (!key.kind().empty()) distinct_on_.push_back(output_key(key, "DISTINCT ON"));
  }

  bool is_grouped() const {
    return node_["groupClause"] || node_["havingClause"] || !select_.aggregates.empty();
  }

  // Where their order shows, groups tie in the order of their keys, as they do in a view.
  void break_ties_by(const expr& key) {
    const bool is_cut = node_["limitCount"] || node_["limitOffset"];
    if ((select_.outer != nullptr && !is_cut) ||
        node_["limitOption"].text() == "LIMIT_OPTION_WITH_TIES")
      return;
    // True equals 1, but is a group of its own.
    if (key->result == type::any) order_.push_back({call_expr("#is not boolean", {key})});
    if (std::ranges::none_of(order_, [&](const sort_key& other) { return same(other.key, key); }))
      order_.push_back({key});
  }

  void group(const grouping_sets& sets) {
    if (!node_["distinctClause"] && sets.size() == 1)
      for (const auto& key : select_.group_keys) break_ties_by(key.tree);
    std::vector<expr*> readers;
    for (auto& column : made_.columns) {
      column.bound.spelling = nullptr;
      readers.push_back(&column.bound.tree);
    }
    for (auto& rest : made_.rests) readers.push_back(&rest.members);
    for (auto& key : order_) readers.push_back(&key.key);
    for (auto& key : distinct_on_) readers.push_back(&key);
    for (auto& list : select_.set_functions.lists)
      for (auto& argument : list.args) readers.push_back(&argument);
    add_grouping(in_, sets, made_.rows, readers);
  }

  void finish_rows() {
    if (!node_["distinctClause"] || !distinct_on_.empty()) {
      if (!distinct_on_.empty()) keep_first_of_each();
      add_order(in_, node_, std::move(order_), made_.rows);
      return materialise(in_, made_);
    }
    const auto selected = made_.columns;
    make_distinct(in_, made_);
    for (auto& key : order_) key.key = among_selected(key.key, selected);
    for (const auto& column : made_.columns) break_ties_by(column.bound.tree);
    add_order(in_, node_, std::move(order_), made_.rows);
  }

  expr among_selected(const expr& key, std::span<const attribute> selected) const {
    const auto before = columns_given(in_.made, made_.rows.inputs[0]);
    return rewrite(key, [&](const expr& part) -> expr {
      for (std::size_t i = 0; i < selected.size(); ++i)
        if (same(selected[i].bound.tree, part)) return made_.columns[i].bound.tree;
      if (!as_column(part) || !before.contains(part->index)) return nullptr;
      query::fail(errc::bad_sql,
                  fmt::format("with DISTINCT, ORDER BY can use only what is selected; select {}",
                              part->name),
                  part->place.empty() ? in_.at(node_["sortClause"]).place() : part->place);
    });
  }

  void keep_first_of_each() {
    const auto place = in_.made.new_column();
    stack(
        made_.rows,
        window{std::move(distinct_on_), order_, {{window_call::form::row_number, {.id = place}}}});
    stack_filter(made_.rows,
                 {call_expr("=", {column_expr(place), constant_expr(value::integer(1))})});
  }

  binder& in_;
  ast node_;
  scope& select_;
  relation made_;
  std::vector<sort_key> order_;
  std::vector<expr> distinct_on_;
};

}  // namespace

const select_item* numbered_item(binder& in, ast key, std::string_view clause) {
  if (key.kind() == "ParamRef" || (key.kind() == "A_Const" && key["sval"]))
    in.at(key).fail(
        fmt::format("{} does nothing with a string or a parameter; write the column's name, bare "
                    "or in double quotes",
                    clause));
  if (key.kind() != "A_Const" || !key["ival"]) return nullptr;
  const auto& select = *in.current;
  const auto number = bind_value(in, key).tree->constant.bits();
  const auto count = std::min(select.items.size(), select.numbered);
  if (number < 1 || std::cmp_greater(number, count))
    in.at(key).fail(
        fmt::format("there is no column {}, since {} can be numbered; use a name", number, count));
  return &select.items[static_cast<std::size_t>(number - 1)];
}

relation bind_plain_select(binder& in, ast node) {
  return select_binder{in, node}.run();
}

}  // namespace millrace::relational
