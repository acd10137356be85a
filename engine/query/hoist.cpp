#include "engine/query/hoist.hpp"

#include <algorithm>
#include <set>

#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

using slot_set = std::set<slot_id>;

bool starts_plainly(const phrase& clauses) {
  if (clauses.fold || clauses.fors.empty()) return false;
  const auto& first = clauses.fors.front();
  return !first.position && !first.windows && !first.allowing_empty;
}

// The innermost node that `what` may be a concatenation over.
const node* root_of(const expr& what) {
  if (const auto* steps = what->as<path>()) return root_of(steps->root);
  const auto* clauses = what->as<phrase>();
  if (clauses == nullptr || !starts_plainly(*clauses) || clauses->group || clauses->counter ||
      !clauses->order.empty())
    return what.get();
  return root_of(clauses->fors.front().source);
}

void add_own_slots(const phrase& clauses, slot_set& slots) {
  for (const auto slot : tuple_slots(clauses)) slots.insert(slot);
  if (clauses.fold) slots.insert(clauses.fold->slot);
  if (clauses.counter) slots.insert(*clauses.counter);
  if (!clauses.group) return;
  for (const auto& key : clauses.group->keys) slots.insert(key.slot);
  for (const auto& aggregate : clauses.group->aggregates) slots.insert(aggregate.slot);
}

void add_bound_slots(const node& root, slot_set& slots) {
  each_node(root, [&](const node& each) {
    if (const auto* clauses = each.as<phrase>()) add_own_slots(*clauses, slots);
  });
}

// How often `what` reads one of `slots` that it does not bind itself.
std::size_t reads_of(const node& what, const slot_set& slots) {
  slot_set own;
  add_bound_slots(what, own);
  std::size_t reads = 0;
  each_node(what, [&](const node& each) {
    const auto* used = each.as<variable>();
    if (used != nullptr && slots.contains(used->slot) && !own.contains(used->slot)) ++reads;
  });
  return reads;
}

// Replaces each aggregate for which `hoist` returns a slot with a read of that slot.
expr replace_aggregates(const expr& what, function_ref<std::optional<slot_id>(const call&)> hoist) {
  if (const auto* applied = what->as<call>(); applied != nullptr && applied->op->start != nullptr)
    if (const auto slot = hoist(*applied))
      return make_node(variable{*slot, "", applied->op->count}, what->doc_path);
  return map_children(what, [&](const expr& child) { return replace_aggregates(child, hoist); });
}

expr replace_node(const expr& within, const node& old, const expr& fresh) {
  if (within.get() == &old) return fresh;
  return map_children(within, [&](const expr& child) { return replace_node(child, old, fresh); });
}

}  // namespace

void hoist_aggregates(phrase& clauses, program& compiled) {
  const auto tuple = tuple_slots(clauses);
  const slot_set grouped{tuple.begin(), tuple.end()};
  std::vector<expr*> later;
  later.reserve(clauses.order.size() + 1);
  for (auto& spec : clauses.order) later.push_back(&spec.key);
  later.push_back(&clauses.result);

  slot_set varying;
  add_own_slots(clauses, varying);
  for (const auto* clause : later) add_bound_slots(**clause, varying);

  const auto hoist = [&](const call& applied) -> std::optional<slot_id> {
    const auto& argument = applied.args.front();
    const auto* root = root_of(argument)->as<variable>();
    if (root == nullptr || !grouped.contains(root->slot) || reads_of(*argument, varying) != 1)
      return std::nullopt;
    clauses.group->aggregates.push_back({applied.op, argument, compiled.new_slot()});
    return clauses.group->aggregates.back().slot;
  };
  for (auto* clause : later) *clause = replace_aggregates(*clause, hoist);
}

const scan* driving_scan(const phrase& clauses) {
  return starts_plainly(clauses) ? root_of(clauses.fors.front().source)->as<scan>() : nullptr;
}

std::optional<aggregated_input> hoist_over_input(const program& compiled) {
  aggregated_input split{.rest = compiled};
  const auto document = split.rest.new_slot();
  slot_set varying;
  add_bound_slots(*compiled.root, varying);

  const auto hoist = [&](const call& applied) -> std::optional<slot_id> {
    const auto& argument = applied.args.front();
    const auto& root = *root_of(argument);
    if (root.as<scan>() == nullptr || reads_of(*argument, varying) != 0) return std::nullopt;
    auto share = replace_node(argument, root,
                              make_node(variable{document, "", cardinality::one}, root.doc_path));
    if (reads_input(*share)) return std::nullopt;
    split.aggregates.push_back(
        {applied.op, *root.as<scan>(), document, std::move(share), split.rest.new_slot()});
    return split.aggregates.back().slot;
  };
  split.rest.root = replace_aggregates(compiled.root, hoist);
  if (split.aggregates.empty() || reads_input(*split.rest.root)) return std::nullopt;
  return split;
}

}  // namespace millrace::query
