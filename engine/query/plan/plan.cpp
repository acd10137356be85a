#include "engine/query/plan/plan.hpp"

#include "engine/overloaded.hpp"

namespace millrace::relational {

const stored_column* source::find(column_id id) const {
  const auto found = std::ranges::find(columns, id, &stored_column::id);
  return found == columns.end() ? nullptr : &*found;
}

double sort::rows_wanted() const {
  constexpr double unknown = 100;
  double rows = 0;
  for (const auto& count : {limit, offset})
    if (count)
      rows += count->is == expression::form::constant ? static_cast<double>(count->constant.bits())
                                                      : unknown;
  return rows;
}

std::size_t plan::share(node rows, std::optional<column_id> value) {
  shared.push_back({std::move(rows), value});
  return shared.size() - 1;
}

std::set<std::string> collections_in(const plan& whole) {
  std::set<std::string> names;
  for (const auto& each : whole.sources) names.insert(each.model->name);
  return names;
}

node joined(join how, node left, node right) {
  stack(left, std::move(how));
  left.inputs.push_back(std::move(right));
  return left;
}

void lift_input(node& parent, std::size_t which) {
  auto input = std::move(parent.inputs[which]);
  parent = std::move(input);
}

void stack_filter(node& input, std::vector<expr> conditions) {
  if (!conditions.empty()) stack(input, filter{std::move(conditions)});
}

void each_expression(node& one, function_ref<void(expr&)> visit) {
  const auto optional = [&](expr& tree) {
    if (tree) visit(tree);
  };
  const auto all = [&](std::vector<expr>& trees) { std::ranges::for_each(trees, visit); };
  const auto keys = [&](std::vector<sort_key>& order) {
    std::ranges::for_each(order, visit, &sort_key::key);
  };
  const auto defined = [&](std::vector<definition>& columns) {
    std::ranges::for_each(columns, visit, &definition::tree);
  };
  const auto called = [&](aggregate_call& call) {
    all(call.args);
    optional(call.only_if);
    keys(call.order);
  };
  std::visit(overloaded{
                 [&](scan& form) { all(form.filters); },
                 [&](filter& form) { all(form.conditions); },
                 [&](project& form) { defined(form.columns); },
                 [&](expand& form) { std::ranges::for_each(form.variants, all); },
                 [&](unnest& form) { std::ranges::for_each(form.lists, all, &unnest::list::args); },
                 [&](join& form) {
                   all(form.conditions);
                   std::ranges::for_each(form.keys, visit, &join::key::left);
                   std::ranges::for_each(form.keys, visit, &join::key::right);
                 },
                 [&](aggregate& form) {
                   defined(form.keys);
                   std::ranges::for_each(form.calls, called);
                 },
                 [&](window& form) {
                   all(form.partition);
                   keys(form.order);
                   keys(form.ties);
                   for (auto& each : form.calls) {
                     called(each.call);
                     optional(each.frame.start.offset);
                     optional(each.frame.end.offset);
                   }
                 },
                 [&](sort& form) {
                   keys(form.keys);
                   optional(form.limit);
                   optional(form.offset);
                 },
                 [](auto&) {},
             },
             one.form);
}

void each_expression(const node& one, function_ref<void(const expr&)> visit) {
  // NOLINTNEXTLINE(*-const-cast): the visitor changes nothing.
  each_expression(const_cast<node&>(one), [&](expr& tree) { visit(tree); });
}

void each_node(node& root, function_ref<void(node&)> visit) {
  visit(root);
  for (auto& input : root.inputs) each_node(input, visit);
}

void each_node(const node& root, function_ref<void(const node&)> visit) {
  visit(root);
  for (const auto& input : root.inputs) each_node(input, visit);
}

column_set columns_made(const plan& within, const node& one) {
  column_set made;
  const auto add = [&](const auto& items, const auto& id_of) {
    for (const auto& item : items) made.insert(std::invoke(id_of, item));
  };
  std::visit(
      overloaded{
          [&](const scan& form) { add(within.sources[form.source].columns, &stored_column::id); },
          [&](const reference& form) { add(form.columns, &renaming::to); },
          [&](const working_rows& form) { add(form.columns, std::identity{}); },
          [&](const project& form) { add(form.columns, &definition::id); },
          [&](const expand& form) { add(form.columns, std::identity{}); },
          [&](const union_all& form) { add(form.columns, std::identity{}); },
          [&](const unnest& form) {
            add(form.lists, &unnest::list::id);
            if (form.ordinal) made.insert(*form.ordinal);
          },
          [&](const join& form) {
            if (form.mark) made.insert(*form.mark);
          },
          [&](const aggregate& form) {
            add(form.keys, &definition::id);
            add(form.calls, &aggregate_call::id);
          },
          [&](const window& form) {
            add(form.calls, [](const window_call& each) { return each.call.id; });
          },
          [](const auto&) {},
      },
      one.form);
  return made;
}

column_set columns_given(const plan& within, const node& one) {
  auto given = columns_made(within, one);
  if (one.as<aggregate>() != nullptr || one.as<union_all>() != nullptr) return given;
  for (const auto& input : one.inputs) {
    given.merge(columns_given(within, input));
    if (const auto* how = one.as<join>(); how != nullptr && !how->gives_pairs()) break;
  }
  return given;
}

column_set outer_columns(const plan& within, const node& root) {
  column_set read;
  column_set made;
  each_node(root, [&](const node& one) {
    each_expression(one, [&](const expr& tree) { add_columns(tree, read); });
    made.merge(columns_made(within, one));
  });
  column_set outer;
  std::ranges::set_difference(read, made, std::inserter(outer, outer.end()));
  return outer;
}

bool gives_one_row(const node& rows) {
  if (const auto* grouped = rows.as<aggregate>()) return grouped->keys.empty();
  return rows.as<one_row>() != nullptr ||
         (rows.as<project>() != nullptr && gives_one_row(rows.inputs[0]));
}

bool gives_at_most_one_row(const node& rows) {
  const auto* cut = rows.as<sort>();
  return gives_one_row(rows) ||
         (cut != nullptr && same(cut->limit, constant_expr(value::integer(1))));
}

bool reads_clock(const node& one) {
  bool reads = false;
  each_expression(one, [&](const expr& tree) { reads |= reads_clock(tree); });
  return reads;
}

bool reads_shared(const plan& within, const node& root, std::size_t shared) {
  std::vector<const node*> pending{&root};
  std::set<std::size_t> seen;
  while (!pending.empty() && !seen.contains(shared)) {
    const auto* next = pending.back();
    pending.pop_back();
    each_node(*next, [&](const node& one) {
      const auto* read = one.as<reference>();
      if (read != nullptr && seen.insert(read->shared).second)
        pending.push_back(&within.shared[read->shared].root);
    });
  }
  return seen.contains(shared);
}

}  // namespace millrace::relational
