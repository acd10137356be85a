#include "engine/query/planner/members.hpp"

#include <algorithm>
#include <ranges>

#include "engine/query/operators/operator.hpp"

namespace millrace::planner {
namespace {

using namespace query;

const member_set whole;
const member_set nothing{std::in_place};

// Past this, looking names up costs more than decoding everything.
constexpr std::size_t most_members = 64;

void add(member_set& to, const member_set& more) {
  if (!more) to.reset();
  if (!to) return;
  for (const auto& name : *more)
    if (std::ranges::find(*to, name) == to->end()) to->push_back(name);
  if (to->size() > most_members) to.reset();
}

member_set selected_by(const segment& step) {
  if (step.descendants || step.selectors.size() > most_members) return whole;
  member_set names = nothing;
  for (const auto& choice : step.selectors) {
    if (!std::holds_alternative<std::string>(choice)) return whole;
    names->push_back(std::get<std::string>(choice));
  }
  return names;
}

// What `op` needs of the items of one operand, if `need` is needed of its results.
const member_set& passed_on(const operator_def& op, std::size_t operand, const member_set& need) {
  const auto name = op.name;
  if (name == "$count" || name == "$exists" || name == "$empty") return nothing;
  if (name == "$subsequence") return operand == 0 ? need : whole;
  if (name == "$if") return operand == 0 ? whole : need;
  return name == "$head" || name == "$tail" || name == "$seq" || name == "$reverse" ? need : whole;
}

// Follows items backwards, from where they are used to where they come from.
class demand {
public:
  explicit demand(const program& compiled)
      : slots_(compiled.slots, nothing), scans_(compiled.scans, nothing) {}

  std::vector<member_set> take() { return std::move(scans_); }

  void of(const node& what, const member_set& need) {
    if (const auto* used = what.as<variable>()) return add(slots_[used->slot], need);
    if (const auto* documents = what.as<scan>(); documents != nullptr && documents->id)
      return add(scans_[*documents->id], need);
    if (const auto* clauses = what.as<phrase>()) return of_phrase(*clauses, need);
    const auto* steps = what.as<path>();
    const auto* applied = what.as<call>();
    std::size_t index = 0;
    each_child(what, [&](const expr& child) {
      if (steps != nullptr && index == 0)
        of(*child, steps->segments.empty() ? need : selected_by(steps->segments.front()));
      else
        of(*child, applied != nullptr ? passed_on(*applied->op, index, need) : whole);
      ++index;
    });
  }

private:
  void of_phrase(const phrase& clauses, const member_set& need) {
    of(*clauses.result, clauses.fold ? whole : need);
    for (const auto& spec : clauses.order) of(*spec.key, whole);
    if (clauses.group) {
      for (const auto& key : clauses.group->keys) of(*key.value, whole);
      for (const auto& one : clauses.group->aggregates)
        of(*one.argument, passed_on(*one.function, 0, whole));
    }
    if (clauses.where) of(*clauses.where, whole);
    for (const auto& assertion : clauses.assertions) of(*assertion, whole);
    for (const auto& let : clauses.lets | std::views::reverse) of(*let.value, slots_[let.slot]);
    for (const auto& loop : clauses.fors | std::views::reverse) of(*loop.source, slots_[loop.slot]);
    if (clauses.fold) of(*clauses.fold->value, whole);
  }

  std::vector<member_set> slots_;
  std::vector<member_set> scans_;
};

}  // namespace

std::vector<member_set> members_read(const program& compiled) {
  demand needs{compiled};
  needs.of(*compiled.root, whole);
  return needs.take();
}

}  // namespace millrace::planner
