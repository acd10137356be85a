#include "engine/query/tree.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "engine/overloaded.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

// These walks serve const and mutable forms alike.
void visit_filters(auto& steps, const auto& visit) {
  for (auto& step : steps.segments)
    for (auto& choice : step.selectors)
      if (auto* chosen = std::get_if<filter>(&choice)) visit(chosen->test);
}

void visit_clauses(auto& clauses, const auto& visit) {
  if (clauses.fold) visit(clauses.fold->value);
  for (auto& loop : clauses.fors) visit(loop.source);
  for (auto& let : clauses.lets) visit(let.value);
  for (auto& assertion : clauses.assertions) visit(assertion);
  if (clauses.where) visit(clauses.where);
  if (clauses.group) {
    for (auto& key : clauses.group->keys) visit(key.value);
    for (auto& aggregate : clauses.group->aggregates) visit(aggregate.argument);
  }
  for (auto& spec : clauses.order) visit(spec.key);
  visit(clauses.result);
}

void visit_children(auto& form, const auto& visit) {
  if (auto* steps = std::get_if<path>(&form)) {
    visit(steps->root);
    visit_filters(*steps, visit);
  } else if (auto* array = std::get_if<array_of>(&form)) {
    for (auto& element : array->elements) visit(element);
  } else if (auto* object = std::get_if<object_of>(&form)) {
    for (auto& member : object->members) visit(member.second);
  } else if (auto* applied = std::get_if<call>(&form)) {
    for (auto& argument : applied->args) visit(argument);
  } else if (auto* clauses = std::get_if<phrase>(&form)) {
    visit_clauses(*clauses, visit);
  }
}

void derive_kept_slots(phrase& clauses) {
  clauses.carried.clear();
  if (!clauses.group && clauses.order.empty()) return;
  std::set<slot_id> read;
  const auto note = [&](const node& each) {
    if (const auto* used = each.as<variable>()) read.insert(used->slot);
  };
  const auto those_read = [&](std::vector<slot_id> slots) {
    std::erase_if(slots, [&](slot_id slot) { return !read.contains(slot); });
    return slots;
  };

  auto bound = tuple_slots(clauses);
  if (clauses.group) {
    for (const auto& key : clauses.group->keys) bound.push_back(key.slot);
    for (const auto& aggregate : clauses.group->aggregates) bound.push_back(aggregate.slot);
  }
  each_node(*clauses.result, note);
  clauses.carried = those_read(bound);
  for (const auto& spec : clauses.order) each_node(*spec.key, note);
  if (clauses.group) clauses.group->collected = those_read(tuple_slots(clauses));
}

cardinality count_of(const node_form& form) {
  using enum cardinality;
  return std::visit(overloaded{
                        [](const variable& used) { return used.count; },
                        [](const scan&) { return many; },
                        [](const path& steps) {
                          return steps.singular ? std::max(optional, steps.root->count) : many;
                        },
                        [](const call& applied) {
                          auto count = applied.op->count;
                          if (applied.op->forwards)
                            for (const auto& argument : applied.args)
                              count = std::max(count, argument->count);
                          return count;
                        },
                        [](const phrase& clauses) {
                          if (clauses.fold || !clauses.fors.empty()) return many;
                          return std::max(clauses.where ? optional : one, clauses.result->count);
                        },
                        [](const auto&) { return one; },
                    },
                    form);
}

// A source of items stays on the stack while its consumer runs, so those heights add up.
std::size_t height_of(const node_form& form) {
  std::size_t highest = 0;
  visit_children(form, [&](const expr& child) { highest = std::max(highest, child->height); });
  if (const auto* steps = std::get_if<path>(&form); steps != nullptr && !steps->singular)
    return 1 + highest + steps->segments.size();
  const auto* clauses = std::get_if<phrase>(&form);
  if (clauses == nullptr) return 1 + highest;
  std::size_t sources = 0;
  for (const auto& loop : clauses->fors) sources += 1 + loop.source->height;
  std::size_t body = 0;
  std::size_t index = 0;
  const std::size_t first = clauses->fold ? 1 : 0;
  visit_clauses(*clauses, [&](const expr& child) {
    if (index < first || index >= first + clauses->fors.size())
      body = std::max(body, child->height);
    ++index;
  });
  return 1 + sources + body;
}

}  // namespace

bool is_singular(const segment& step) {
  return !step.descendants && step.selectors.size() == 1 &&
         (std::holds_alternative<std::string>(step.selectors[0]) ||
          std::holds_alternative<std::int64_t>(step.selectors[0]));
}

expr make_node(node_form form, std::string doc_path) {
  if (auto* steps = std::get_if<path>(&form))
    steps->singular = std::ranges::all_of(steps->segments, is_singular);
  if (auto* clauses = std::get_if<phrase>(&form)) derive_kept_slots(*clauses);
  const auto count = count_of(form);
  const auto height = height_of(form);
  if (height > max_height)
    fail(errc::query_too_deep,
         fmt::format("expressions, $for bindings and path segments may nest {} deep in all; "
                     "split the query",
                     max_height),
         doc_path);
  return std::make_shared<const node>(node{std::move(form), std::move(doc_path), count, height});
}

void each_child(const node& parent, function_ref<void(const expr&)> visit) {
  visit_children(parent.form, visit);
}

expr map_children(const expr& parent, function_ref<expr(const expr&)> change) {
  std::vector<expr> children;
  bool changed = false;
  each_child(*parent,
             [&](const expr& child) { changed |= children.emplace_back(change(child)) != child; });
  if (!changed) return parent;
  auto form = parent->form;
  auto next = children.begin();
  visit_children(form, [&](expr& child) { child = std::move(*next++); });
  return make_node(std::move(form), parent->doc_path);
}

void each_node(const node& root, function_ref<void(const node&)> visit) {
  visit(root);
  each_child(root, [&](const expr& child) { each_node(*child, visit); });
}

bool reads_input(const node& root) {
  bool found = false;
  each_node(root, [&](const node& each) { found = found || each.as<scan>() || each.as<input>(); });
  return found;
}

std::vector<slot_id> tuple_slots(const phrase& clauses) {
  std::vector<slot_id> slots;
  for (const auto& loop : clauses.fors) {
    slots.push_back(loop.slot);
    if (loop.position) slots.push_back(*loop.position);
  }
  for (const auto& let : clauses.lets) slots.push_back(let.slot);
  return slots;
}

void fail(errc code, std::string reason, std::string_view doc_path) {
  throw error{code, std::move(reason), {.doc_path = std::string{doc_path}}};
}

}  // namespace millrace::query
