// Moves filters down the plan.
#include "engine/query/optimiser/conditions.hpp"
#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

using condition_list = std::vector<expr>;

substitution definitions_of(std::span<const definition> columns) {
  substitution defined;
  for (const auto& [id, tree] : columns) defined[id] = tree;
  return defined;
}

// Takes the conditions that stay small once `columns` are written out in them.
condition_list take_substituted(condition_list& conditions, const substitution& columns) {
  constexpr std::size_t most_growth = 100;
  auto taken = take_if(conditions, [&](const expr& one) {
    return substitute(one, columns)->size <= one->size + most_growth;
  });
  for (auto& one : taken) one = substitute(one, columns);
  return taken;
}

condition_list take_without(condition_list& conditions, const column_set& columns) {
  return take_if(conditions, [&](const expr& one) { return !reads_any(one, columns); });
}

// A column of an outer query is a constant here, so a condition may go to any input unless it reads
// a column that is made beside or above that input.
class filter_pusher {
public:
  explicit filter_pusher(const plan& within) : plan_{within} {}

  void push(node& at, const condition_list& given) {
    condition_list conditions;
    for (; const auto* own = at.as<filter>(); lift_input(at))
      conditions.insert(conditions.begin(), own->conditions.begin(), own->conditions.end());
    conditions.insert(conditions.end(), given.begin(), given.end());
    conditions = as_conjuncts(conditions);
    std::visit([&](auto& form) { pass(form, at, conditions); }, at.form);
    if (const auto* how = at.as<join>(); how != nullptr && how->is != join::form::mark && how->mark)
      restore_mark(at);
    stack_filter(at, std::move(conditions));
  }

private:
  static condition_list as_conjuncts(const condition_list& conditions) {
    condition_list conjuncts;
    for (const auto& one : conditions) add_conjuncts(conjuncts, one);
    return conjuncts;
  }

  // Each of these leaves in `conditions` those that must stay above the operator.

  void pass(const auto& /*form*/, node& at, condition_list& conditions) {
    if (!at.inputs.empty()) push(at.inputs[0], take_without(conditions, columns_made(plan_, at)));
  }

  void pass(const project& form, node& at, condition_list& conditions) {
    push(at.inputs[0], take_substituted(conditions, definitions_of(form.columns)));
  }

  void pass(const sort& form, node& at, condition_list& conditions) {
    push(at.inputs[0], form.cuts() ? condition_list{} : std::exchange(conditions, {}));
  }

  void pass(const aggregate& form, node& at, condition_list& conditions) {
    column_set results;
    for (const auto& call : form.calls) results.insert(call.id);
    auto of_keys = form.keys.empty() ? condition_list{} : take_without(conditions, results);
    push(at.inputs[0], take_substituted(of_keys, definitions_of(form.keys)));
    conditions.insert(conditions.begin(), of_keys.begin(), of_keys.end());
  }

  void pass(const window& form, node& at, condition_list& conditions) {
    auto within_partition = columns_given(plan_, at);
    for (const auto& key : form.partition)
      if (const auto column = as_column(key)) within_partition.erase(*column);
    push(at.inputs[0], take_without(conditions, within_partition));
  }

  void pass(const union_all& form, node& at, condition_list& conditions) {
    const auto taken = form.working ? condition_list{} : std::exchange(conditions, {});
    for (std::size_t i = 0; i < at.inputs.size(); ++i) {
      substitution renamed;
      for (std::size_t c = 0; c < form.columns.size(); ++c)
        renamed[form.columns[c]] = column_expr(form.of_inputs[i][c]);
      auto own = taken;
      push(at.inputs[i], take_substituted(own, renamed));
    }
  }

  void pass(join& how, node& at, condition_list& conditions) {
    using enum join::form;
    std::array columns{columns_given(plan_, at.inputs[0]), columns_given(plan_, at.inputs[1])};
    if (how.is == mark) use_mark(how, conditions);
    if (how.is == full || how.is == left) use_rejections(how, at, columns, conditions);
    if (how.is == inner)
      std::ranges::copy(std::exchange(conditions, {}), std::back_inserter(how.conditions));
    how.conditions = as_conjuncts(how.conditions);

    std::array<condition_list, 2> pushed;
    if (how.is == inner || how.is == semi) pushed[0] = take_for(how.conditions, columns[1]);
    if (how.is != full) pushed[1] = take_for(how.conditions, columns[0]);
    if (how.mark) columns[1].insert(*how.mark);
    if (how.is != full)
      std::ranges::copy(take_for(conditions, columns[1]), std::back_inserter(pushed[0]));
    push(at.inputs[0], pushed[0]);
    push(at.inputs[1], pushed[1]);
  }

  // Takes those that read nothing of the other side, and adds what the rest imply.
  static condition_list take_for(condition_list& conditions, const column_set& other_side) {
    auto taken = take_without(conditions, other_side);
    for (const auto& one : conditions)
      if (auto implied = implied_without(one, other_side)) taken.push_back(std::move(implied));
    return taken;
  }

  static void use_mark(join& how, condition_list& conditions) {
    const auto found = std::ranges::find_if(conditions, [&](const expr& one) {
      return as_column(one->calls("#not") ? one->args.front() : one) == how.mark;
    });
    if (found == conditions.end()) return;
    how.is = as_column(*found) ? join::form::semi : join::form::anti;
    conditions.erase(found);
  }

  // The mark of a join that now filters is the same in every row.
  static void restore_mark(node& at) {
    auto& how = *at.as<join>();
    const auto mark = std::exchange(how.mark, std::nullopt);
    stack(at, project{{{*mark, constant_expr(value::boolean(how.is == join::form::semi))}}});
  }

  // The rows that an outer join pads with NULL may all be thrown away above it.
  static void use_rejections(join& how, node& at, std::array<column_set, 2>& columns,
                             const condition_list& conditions) {
    const auto is_needed = [&](const column_set& side) {
      return std::ranges::any_of(conditions,
                                 [&](const expr& one) { return rejects_nulls(one, side); });
    };
    if (how.is == join::form::full && !is_needed(columns[0])) {
      if (!is_needed(columns[1])) return;
      std::swap(at.inputs[0], at.inputs[1]);
      std::swap(columns[0], columns[1]);
    }
    how.is = is_needed(columns[1]) ? join::form::inner : join::form::left;
  }

  const plan& plan_;
};

}  // namespace

void push_filters(const plan& within, node& root) {
  filter_pusher{within}.push(root, {});
}

void fuse_filters(node& root) {
  each_node(root, [](node& at) {
    auto* above = at.as<filter>();
    auto* below = above != nullptr ? at.inputs[0].as<scan>() : nullptr;
    if (below == nullptr) return;
    below->filters = std::move(above->conditions);
    lift_input(at);
  });
}

}  // namespace millrace::relational
