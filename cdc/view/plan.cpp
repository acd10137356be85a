#include "cdc/view/plan.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/query/hoist.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace {
namespace {

using namespace query;

[[noreturn]] void refuse(std::string_view why, const node& at) {
  fail(errc::not_incremental, fmt::format("a view cannot maintain {}", why), at.doc_path);
}

view_aggregate::function function_of(const operator_def& op, const node& argument) {
  constexpr std::array<std::string_view, 5> names{"$count", "$sum", "$avg", "$min", "$max"};
  const auto* found = std::ranges::find(names, op.name);
  if (found == names.end()) refuse(op.name, argument);
  return static_cast<view_aggregate::function>(found - names.begin());
}

std::size_t add_aggregate(view_plan& plan, const operator_def& op, const expr& argument,
                          slot_id slot) {
  plan.aggregates.push_back({function_of(op, *argument), argument, slot});
  return plan.aggregates.size() - 1;
}

// The phrase that binds `slot` to each item of `items` in turn, and returns it.
expr for_each_of(const expr& items, slot_id slot) {
  return make_node(phrase{.fors = {{.slot = slot, .source = items, .unpacks = false}},
                          .result = make_node(variable{slot, "", cardinality::one}, "")},
                   items->doc_path);
}

view_input input_of(const expr& tuples) {
  const auto* driver = driving_scan(*tuples->as<phrase>());
  return {driver->collection, tuples, driver, {}};
}

// Peels a constant `$subsequence` off the query.
expr take_window(view_plan& plan, const expr& root) {
  const auto* applied = root->as<call>();
  if (applied == nullptr || applied->op != &builtin("$subsequence")) return root;
  if (std::any_of(applied->args.begin() + 1, applied->args.end(),
                  [](const expr& bound) { return reads_input(*bound); }))
    refuse("a window whose bounds depend on the data", *root);
  frame run{plan.program};
  const auto window = selected_positions({*root, *applied, run});
  plan.first = window.first;
  plan.end = window.end;
  return applied->args.front();
}

void plan_phrase(view_plan& plan, const expr& root) {
  const auto& clauses = *root->as<phrase>();
  auto input = input_of(root);
  each_node(*root, [&](const node& each) {
    const auto* other = each.as<scan>();
    if ((other != nullptr && other != input.driver) || each.as<query::input>() != nullptr)
      refuse("a join, or a second read of a collection", each);
  });
  if (clauses.counter) refuse("row numbers, since one change can renumber every row", *root);
  if (clauses.group) {
    if (!clauses.group->collected.empty())
      refuse("a group's documents, other than through $count, $sum, $avg, $min or $max", *root);
    plan.grouped = true;
    plan.keys = clauses.group->keys;
    for (const auto& one : clauses.group->aggregates)
      input.aggregates.push_back(add_aggregate(plan, *one.function, one.argument, one.slot));
  }
  plan.inputs.push_back(std::move(input));
  plan.order = clauses.order;
  plan.result = clauses.result;
}

// Aggregates over whole collections are one group with no keys.
void plan_totals(view_plan& plan, const aggregated_input& totals) {
  plan.program = totals.rest;
  plan.grouped = true;
  plan.result = totals.rest.root;
  for (const auto& one : totals.aggregates) {
    auto input = std::ranges::find(plan.inputs, one.scanned.collection, &view_input::collection);
    if (input == plan.inputs.end())
      input = plan.inputs.insert(input,
                                 input_of(for_each_of(make_node(one.scanned, ""), one.document)));
    input->aggregates.push_back(add_aggregate(plan, *one.function, one.argument, one.slot));
  }
}

}  // namespace

std::vector<std::string> view_plan::collections() const {
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const auto& input : inputs) names.push_back(input.collection);
  return names;
}

view_plan plan_view(program compiled) {
  view_plan plan{.original = compiled, .program = std::move(compiled)};
  const auto root = plan.program.root = take_window(plan, plan.program.root);
  const auto tuples =
      root->as<phrase>() != nullptr ? root : for_each_of(root, plan.program.new_slot());
  if (driving_scan(*tuples->as<phrase>()) != nullptr)
    plan_phrase(plan, tuples);
  else if (const auto totals = hoist_over_input(plan.program))
    plan_totals(plan, *totals);
  else
    refuse(R"(this query. Start with {"$for": {"x": "$.collection[*]"}}, or aggregate collections)",
           *root);
  return plan;
}

}  // namespace millrace
