#include "cdc/plain/plan.hpp"

#include <algorithm>

#include "cdc/plain/plan_joins.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/hoist.hpp"
#include "engine/query/sql/forms.hpp"

namespace millrace {
namespace {

using namespace query;

// Stands for `$count` of `$distinct`. It is only ever planned, and never run.
const operator_def count_of_distinct = select::distinct_count;

view_aggregate aggregate_of(const operator_def& op, const expr& argument, slot_id slot) {
  using enum view_aggregate::function;
  static const std::map<const operator_def*, std::pair<view_aggregate::function, bool>> known{
      {&builtin("$count"), {count, false}},  {&select::distinct_count, {count, true}},
      {&builtin("$sum"), {sum, false}},      {&select::distinct_sum, {sum, true}},
      {&builtin("$avg"), {avg, false}},      {&select::distinct_avg, {avg, true}},
      {&builtin("$min"), {min, false}},      {&builtin("$max"), {max, false}},
      {&sample_variance, {variance, false}}, {&sample_deviation, {deviation, false}},
      {&count_of_distinct, {count, true}}};
  const auto found = known.find(&op);
  if (found == known.end()) not_incremental(op.name, *argument);
  return {found->second.first, found->second.second, argument, slot,
          &op == &select::distinct_count};
}

std::size_t add_aggregate(view_plan& plan, const operator_def& op, const expr& argument,
                          slot_id slot) {
  plan.aggregates.push_back(aggregate_of(op, argument, slot));
  return plan.aggregates.size() - 1;
}

// Spells `$count` of `$distinct`, and the pack's spreads, as aggregates that can be hoisted.
expr with_running_aggregates(const expr& what, program& compiled) {
  auto rewritten = map_children(
      what, [&](const expr& child) { return with_running_aggregates(child, compiled); });
  if (const auto* clauses = rewritten->as<phrase>(); clauses != nullptr && clauses->group) {
    auto hoisted = *clauses;
    hoist_aggregates(hoisted, compiled);
    return make_node(std::move(hoisted), what->doc_path);
  }
  const auto* applied = rewritten->as<call>();
  if (applied == nullptr) return rewritten;
  if (const auto* running = running_form(*applied->op))
    return make_call(*running, applied->args, what->doc_path);
  const auto* inner = applied->op == &builtin("$count") ? applied->args[0]->as<call>() : nullptr;
  if (inner == nullptr || inner->op != &builtin("$distinct")) return rewritten;
  return make_call(count_of_distinct, inner->args, what->doc_path);
}

// The phrase that binds `slot` to each item of `items` in turn, and returns it.
expr for_each_of(const expr& items, slot_id slot) {
  return make_node(phrase{.fors = {{.slot = slot, .source = items, .unpacks = false}},
                          .result = make_node(variable{slot, "", cardinality::one}, "")},
                   items->doc_path);
}

// Peels a constant `$subsequence` off the query.
expr take_window(view_plan& plan, const expr& root, const json::object& externals) {
  const auto* applied = root->as<call>();
  if (applied == nullptr || applied->op != &builtin("$subsequence")) return root;
  if (std::any_of(applied->args.begin() + 1, applied->args.end(),
                  [](const expr& bound) { return reads_input(*bound); }))
    not_incremental("a window whose bounds depend on the data", *root);
  frame run{plan.program, {.externals = &externals}};
  const auto window = selected_positions({*root, *applied, run});
  plan.first = window.first;
  plan.end = window.end;
  return applied->args.front();
}

std::size_t count_reads(const node& root) {
  std::size_t reads = 0;
  each_node(root, [&](const node& each) { reads += each.as<scan>() || each.as<input>() ? 1 : 0; });
  return reads;
}

void plan_phrase(view_plan& plan, const expr& root) {
  auto clauses = *root->as<phrase>();
  if (clauses.counter)
    not_incremental("row numbers, since one change can renumber every row", *root);
  if (clauses.group && !clauses.group->collected.empty())
    not_incremental("a group's documents, other than through its aggregates", *root);
  for (const auto& spec : clauses.order)
    if (spec.collation) not_incremental("an order by a collation", *spec.key);

  if (count_reads(*root) == 1)
    plan.inputs.push_back(input_of(plan, root));
  else
    clauses = plan_joins(plan, *root);
  if (clauses.group) {
    plan.grouped = true;
    plan.keys = clauses.group->keys;
    for (const auto& one : clauses.group->aggregates)
      plan.inputs[0].aggregates.push_back(
          add_aggregate(plan, *one.function, one.argument, one.slot));
  }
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
      input = plan.inputs.insert(
          input, input_of(plan, for_each_of(make_node(one.scanned, ""), one.document)));
    input->aggregates.push_back(add_aggregate(plan, *one.function, one.argument, one.slot));
  }
}

// One input may stand for several scans of its collection, so it takes what any of them reads.
void choose_members(view_plan& plan) {
  const auto by_scan = planner::members_read(plan.original);
  for (auto& input : plan.inputs) {
    auto& wanted = input.members.emplace();
    bool whole = false;
    each_node(*plan.original.root, [&](const node& each) {
      const auto* documents = each.as<scan>();
      if (documents == nullptr || documents->collection != input.collection) return;
      whole = whole || !documents->id || !by_scan[*documents->id];
      if (!whole) std::ranges::copy(*by_scan[*documents->id], back_inserter(wanted));
    });
    if (whole) input.members.reset();
  }
}

planner::member_set members_of(const relational::source& from) {
  using enum relational::stored_column::reading;
  planner::member_set names{std::in_place};
  for (const auto& column : from.columns) {
    if (column.how == key || column.how == rowid) continue;
    const auto* name = column.path.empty() ? nullptr : std::get_if<std::string>(column.path.data());
    if (name == nullptr) return std::nullopt;
    names->push_back(*name);
  }
  return names;
}

void plan_incremental(view_plan& plan, const json::object& externals) {
  plan.program = plan.original;
  const auto root =
      take_window(plan, with_running_aggregates(plan.original.root, plan.program), externals);
  plan.program.root = root;
  const auto tuples =
      root->as<phrase>() != nullptr ? root : for_each_of(root, plan.program.new_slot());
  if (driving_scan(*tuples->as<phrase>()) != nullptr)
    plan_phrase(plan, tuples);
  else if (const auto totals = hoist_over_input(plan.program))
    plan_totals(plan, *totals);
  else
    not_incremental("a query that neither loops over a collection nor aggregates one", *root);
  choose_members(plan);
}

}  // namespace

view_plan plan_view(program compiled, const json::object& externals) {
  view_plan plan{std::move(compiled)};
  try {
    plan_incremental(plan, externals);
    return plan;
  } catch (const error& reason) {
    if (reason.code() != errc::not_incremental) throw;
    return {.original = plan.original, .rerun_reason = reason};
  }
}

view_plan plan_view(relational::plan bound) {
  view_plan plan{.circuit = relational::dataflow::plan_circuit(std::move(bound))};
  const auto& sources = plan.circuit->tree.sources;
  plan.original.collections = collections_in(plan.circuit->tree);
  for (const auto& each : plan.circuit->inputs)
    plan.inputs.push_back({.collection = sources[each.source].model->name,
                           .members = members_of(sources[each.source])});
  return plan;
}

}  // namespace millrace
