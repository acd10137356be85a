// GROUP BY, with its grouping sets, and the rule that what follows it reads only keys and
// aggregates.
#include "engine/documents/keys.hpp"
#include "engine/query/binder/binder.hpp"

namespace millrace::relational {
namespace {

constexpr std::size_t max_grouping_sets = 4096;

class group_by_binder {
public:
  group_by_binder(binder& in, function_ref<term(ast)> bind_key) : in_{in}, bind_key_{bind_key} {}

  grouping_sets product(std::span<const ast> items) {
    grouping_sets all(1);
    for (const auto item : items) all = crossed(all, sets_of(item), item);
    return all;
  }

private:
  grouping_sets crossed(const grouping_sets& a, const grouping_sets& b, ast item) const {
    if (a.size() * b.size() > max_grouping_sets)
      in_.at(item).fail(fmt::format("GROUP BY may make {} grouping sets", max_grouping_sets),
                        errc::query_too_deep);
    grouping_sets all;
    for (const auto& left : a)
      for (const auto& right : b) all.emplace_back(left).insert(right.begin(), right.end());
    in_.spend(all.size() * (all.back().size() + 1), item);
    return all;
  }

  grouping_sets sets_of(ast item) {
    if (item.kind() == "RowExpr") return product(item["args"].items());
    if (item.kind() != "GroupingSet") return {{key_for(item)}};
    const auto kind = item["kind"].text();
    grouping_sets all(kind == "GROUPING_SET_SETS" ? 0 : 1);
    for (const auto part : item["content"].items()) {
      auto own = sets_of(part);
      if (kind == "GROUPING_SET_CUBE") {
        own.emplace_back();
        all = crossed(all, own, item);
      } else if (kind == "GROUPING_SET_ROLLUP") {
        all.insert(all.begin(), crossed({all.front()}, own, item).front());
      } else {
        all.insert(all.end(), own.begin(), own.end());
      }
    }
    return all;
  }

  std::size_t key_for(ast item) {
    auto& keys = in_.current->group_keys;
    const auto key = bind_key_(item);
    in_.spend(keys.size() / 8, item);
    auto found =
        std::ranges::find_if(keys, [&](const term& other) { return same(other.tree, key.tree); });
    if (found == keys.end()) found = keys.insert(found, key);
    return static_cast<std::size_t>(found - keys.begin());
  }

  binder& in_;
  function_ref<term(ast)> bind_key_;
};

class grouper {
public:
  grouper(binder& in, const grouping_sets& sets, const node& rows)
      : in_{in}, select_{*in.current}, sets_{sets}, ungrouped_{columns_given(in.made, rows)} {
    for (const auto& key : select_.group_keys) results_.push_back(in.new_column(key.tree));
  }

  expr per_group(const expr& tree) {
    return rewrite(tree, [&](const expr& part) -> expr {
      if (!reads_any(part, ungrouped_) && sets_.size() == 1) return part;
      for (std::size_t i = 0; i < results_.size(); ++i)
        if (same(select_.group_keys[i].tree, part) && part->is != expression::form::constant)
          return results_[i];
      if (const auto shorter = with_key_in_run(part)) return per_group(shorter);
      return as_column(part) && ungrouped_.contains(part->index) ? implied(part) : nullptr;
    });
  }

  void add_to(node& rows) {
    if (sets_.size() == 1) {
      stack(rows, aggregate{keys_as(select_.group_keys), std::move(select_.aggregates)});
      return add_grouping_calls(rows, constant_expr(value::integer(0)));
    }
    expand copies;
    std::vector<term> keys;
    keys.reserve(select_.group_keys.size());
    for (const auto& key : select_.group_keys) keys.push_back({in_.new_column(key.tree)});
    const auto own_number = column_expr(in_.made.new_column());
    for (const auto& key : keys) copies.columns.push_back(key.tree->index);
    copies.columns.push_back(own_number->index);
    for (std::size_t number = 0; number < sets_.size(); ++number) {
      auto& variant = copies.variants.emplace_back();
      for (std::size_t i = 0; i < keys.size(); ++i)
        variant.push_back(sets_[number].contains(i) ? select_.group_keys[i].tree
                                                    : constant_expr({}));
      variant.push_back(set_number(number));
    }
    aggregate groups{keys_as(keys), std::move(select_.aggregates)};
    const auto number = in_.new_column(own_number);
    groups.keys.push_back({number->index, own_number});
    stack(rows, std::move(copies));
    add_empty_sets(rows, groups, own_number);
    stack(rows, std::move(groups));
    add_grouping_calls(rows, number);
  }

private:
  static expr set_number(std::size_t number) {
    return constant_expr(value::integer(static_cast<std::int64_t>(number)));
  }

  // AND and OR are flat, so a key that is one, such as a BETWEEN, may be a run of their operands.
  expr with_key_in_run(const expr& part) const {
    if (part->is != expression::form::all && part->is != expression::form::any) return nullptr;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const auto& key = *select_.group_keys[i].tree;
      if (key.is != part->is) continue;
      auto operands = part->args;
      const auto run = std::ranges::search(operands, key.args, same);
      if (run.empty()) continue;
      operands.insert(operands.erase(run.begin(), run.end()), results_[i]);
      return connect(part->is, operands);
    }
    return nullptr;
  }

  std::vector<definition> keys_as(std::span<const term> keys) const {
    std::vector<definition> defined;
    defined.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i)
      defined.push_back({results_[i]->index, keys[i].tree});
    return defined;
  }

  // The grand total has a row even if nothing is grouped. A full join supplies one for it, which no
  // aggregate counts.
  void add_empty_sets(node& rows, aggregate& groups, const expr& own_number) {
    const auto wanted = column_expr(in_.made.new_column());
    expand totals{{wanted->index}};
    for (std::size_t number = 0; number < sets_.size(); ++number)
      if (sets_[number].empty()) totals.variants.push_back({set_number(number)});
    if (totals.variants.empty()) return;
    node numbers;
    stack(numbers, std::move(totals));
    rows = joined({join::form::full, {call_expr("=", {own_number, wanted})}}, std::move(rows),
                  std::move(numbers));
    groups.keys.back().tree = coalesce_expr({own_number, wanted});
    const auto is_real = call_expr("is not null", {own_number});
    for (auto& call : groups.calls)
      call.only_if = call.only_if
                         ? connect(expression::form::all, std::array{is_real, call.only_if})
                         : is_real;
  }

  void add_grouping_calls(node& rows, const expr& number) {
    project calls;
    for (std::size_t i = 0; i < select_.grouping_calls.size(); ++i) {
      std::vector<expr> branches;
      for (std::size_t set = 0; set < sets_.size(); ++set) {
        std::int64_t bits = 0;
        for (const auto& argument : select_.grouping_calls[i])
          bits = 2 * bits + (is_key_of(sets_[set], argument) ? 0 : 1);
        branches.insert(branches.end(), {call_expr("=", {number, set_number(set)}),
                                         constant_expr(value::integer(bits))});
      }
      calls.columns.push_back({select_.grouping_results[i], choice_expr(std::move(branches))});
    }
    if (!calls.columns.empty()) stack(rows, std::move(calls));
  }

  bool is_key_of(const std::set<std::size_t>& set, const expr& tree) const {
    return std::ranges::any_of(
        set, [&](std::size_t i) { return same(select_.group_keys[i].tree, tree); });
  }

  // A column that is no key, but that the keys decide.
  expr implied(const expr& column) {
    const auto owner = std::ranges::find_if(
        in_.made.sources, [&](const source& one) { return one.find(column->index) != nullptr; });
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const auto& key = select_.group_keys[i];
      if (same(key.spelling, column))
        return choice_expr({call_expr("is not null", {results_[i]}), any_value(column)});
      const auto* outer = owner != in_.made.sources.end() && as_column(key.tree)
                              ? owner->find(key.tree->index)
                              : nullptr;
      if (outer == nullptr) continue;
      if (auto inside = within(*outer, *owner->find(column->index), results_[i])) return inside;
      if (sets_.size() == 1 && is_primary_key(*owner->model, *outer)) return any_value(column);
    }
    if (column->name == "*" && is_spare(column)) return constant_expr({});
    query::fail(errc::bad_sql,
                fmt::format("{} differs within a group; add it to GROUP BY, or put it in an "
                            "aggregate such as max(...)",
                            column->name),
                column->place);
  }

  // In a group, * stands for the declared members alone.
  bool is_spare(const expr& rest) const {
    return std::ranges::none_of(select_.tables, [&](const table& each) {
      return each.takes_any_name() &&
             (!each.source || in_.made.sources[*each.source].find(rest->index) != nullptr);
    });
  }

  static bool is_primary_key(const collection_model& model, const stored_column& column) {
    if (column.how != stored_column::reading::member)
      return column.how == stored_column::reading::key;
    if (!holds_key(model)) return false;
    const auto names = model.is_collection() ? model.key_path : key_members(model);
    return (model.is_collection() || names.size() == 1) &&
           column.path == member_path{names.begin(), names.end()};
  }

  static expr within(const stored_column& outer, const stored_column& inner, expr reached) {
    if (outer.how != stored_column::reading::member || outer.path.size() >= inner.path.size() ||
        !std::equal(outer.path.begin(), outer.path.end(), inner.path.begin()))
      return nullptr;
    for (const auto& step : std::span{inner.path}.subspan(outer.path.size())) {
      const auto* name = std::get_if<std::string>(&step);
      reached = call_expr(
          "->", {reached, constant_expr(name != nullptr ? value::text(*name)
                                                        : value::integer(std::get<1>(step)))});
    }
    return inner.how == stored_column::reading::time ? call_expr("#time if spelled", {reached})
                                                     : reached;
  }

  expr any_value(const expr& column) {
    auto& result = any_values_[column->index];
    if (result) return result;
    result = in_.new_column(column);
    select_.aggregates.push_back(
        {.callee = find_aggregate("any_value"), .args = {column}, .id = result->index});
    return result;
  }

  binder& in_;
  scope& select_;
  const grouping_sets& sets_;
  column_set ungrouped_;
  std::vector<expr> results_;  // For each key, the column that the groups have it in.
  std::map<column_id, expr> any_values_;
};

}  // namespace

grouping_sets bind_group_by(binder& in, ast select, function_ref<term(ast)> bind_key) {
  auto sets = group_by_binder{in, bind_key}.product(select["groupClause"].items());
  if (select["groupDistinct"]) {
    std::ranges::sort(sets);
    sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  }
  return sets;
}

void add_grouping(binder& in, const grouping_sets& sets, node& rows,
                  std::span<expr* const> readers) {
  grouper groups{in, sets, rows};
  const auto rewrite_tree = [&](expr& tree) { tree = groups.per_group(tree); };
  for (auto* tree : readers) rewrite_tree(*tree);
  for (auto& pending : in.current->after_groups) {
    if (auto* having = pending.as<filter>())
      having->conditions =
          operands_of(expression::form::all,
                      groups.per_group(connect(expression::form::all, having->conditions)));
    else
      each_node(pending, [&](node& one) { each_expression(one, rewrite_tree); });
  }
  groups.add_to(rows);
}

}  // namespace millrace::relational
