#include "cdc/plain/plan_joins.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "engine/query/hoist.hpp"
#include "engine/query/planner/analysis.hpp"
#include "engine/query/sql/forms.hpp"

namespace millrace {
namespace {

using namespace query;
using planner::conjunction;
using planner::conjuncts;
using planner::slot_set;

// The variables that `what` reads, other than the query's parameters.
slot_set variables_in(const view_plan& plan, const node& what) {
  auto read = planner::free_slots(what);
  for (const auto& parameter : plan.original.externals) read.erase(parameter.slot);
  return read;
}

bool reads_only(const view_plan& plan, const node& what, const slot_set& slots) {
  return !reads_input(what) && std::ranges::includes(slots, variables_in(plan, what));
}

// Only such a test may be tried on rows that the query itself would never bring to it.
bool filters(const view_plan& plan, const node& test, slot_id row) {
  return reads_only(plan, test, {row}) && planner::cannot_fail(test);
}

bool is_plain(const for_binding& loop) {
  return !loop.position && !loop.windows;
}

// A phrase that does no more than pick rows out of one source.
const phrase* as_selection(const node& what) {
  const auto* clauses = what.as<phrase>();
  const bool picks = clauses != nullptr && clauses->fors.size() == 1 &&
                     is_plain(clauses->fors[0]) && !clauses->fors[0].allowing_empty &&
                     !clauses->fold && clauses->lets.empty() && clauses->assertions.empty() &&
                     !clauses->group && clauses->order.empty() && !clauses->counter;
  return picks ? clauses : nullptr;
}

expr phrase_of(for_binding loop, expr where) {
  const auto at = loop.source->doc_path;
  return make_node(
      phrase{
          .fors = {std::move(loop)}, .where = std::move(where), .result = make_node(literal{}, at)},
      at);
}

class join_planner {
public:
  explicit join_planner(view_plan& plan) : plan_{plan} {}

  phrase plan(const node& root) {
    auto clauses = *root.as<phrase>();
    filters_ = conjuncts(clauses.where);
    checks_all_ = !clauses.assertions.empty();
    const auto& first = clauses.fors.front();
    plan_.inputs.push_back(input_of(plan_, phrase_of(first, filter_of(first))));
    bound_.insert(first.slot);
    for (std::size_t i = 1; i < clauses.fors.size(); ++i) add_loop(clauses.fors[i]);

    const auto replace = [&](expr& clause) { clause = clause ? replace_exists(clause) : clause; };
    replace(clauses.where);
    for (auto& let : clauses.lets) replace(let.value);
    for (auto& assertion : clauses.assertions) replace(assertion);
    if (clauses.group) {
      for (auto& key : clauses.group->keys) replace(key.value);
      for (auto& aggregate : clauses.group->aggregates) replace(aggregate.argument);
      bound_.clear();  // What follows is evaluated for each group, and no longer for each tuple.
    }
    for (auto& spec : clauses.order) replace(spec.key);
    replace(clauses.result);
    plan_.finish = make_node(phrase{.lets = clauses.lets,
                                    .assertions = clauses.assertions,
                                    .where = clauses.where,
                                    .result = make_node(literal{}, "")},
                             root.doc_path);
    return clauses;
  }

private:
  // What `$where` asks of one loop's rows alone, so that a join need not keep the others.
  expr filter_of(const for_binding& loop) const {
    std::vector<expr> own;
    if (planner::can_narrow(loop) && !checks_all_)
      std::ranges::copy_if(filters_, back_inserter(own),
                           [&](const expr& test) { return filters(plan_, *test, loop.slot); });
    return conjunction(std::move(own));
  }

  void add_loop(const for_binding& loop) {
    if (loop.windows) not_incremental("a window of a later $for", *loop.source);
    if (!reads_input(*loop.source)) {
      plan_.steps.push_back(
          {.does = view_step::kind::unnest, .unnested = phrase_of(loop, nullptr)});
      if (loop.position) bound_.insert(*loop.position);
      bound_.insert(loop.slot);
      return;
    }
    if (loop.position) not_incremental("the positions of joined rows", *loop.source);
    view_step step{.does = loop.allowing_empty ? view_step::kind::left : view_step::kind::inner,
                   .slot = loop.slot};
    const auto* picked = as_selection(*loop.source);
    const auto* returned = picked != nullptr ? picked->result->as<variable>() : nullptr;
    if (returned != nullptr && returned->slot == picked->fors[0].slot)
      add_rows(step, picked->fors[0], picked->where);
    else
      add_rows(step, {.slot = loop.slot, .source = loop.source, .unpacks = loop.unpacks},
               filter_of(loop));
    if (!loop.allowing_empty)
      for (const auto& test : filters_) add_key(step, *test, {loop.slot});
    if (step.keys.empty())
      not_incremental("a join with no equality to the sources before it", *loop.source);
    add_step(std::move(step));
  }

  // Makes `rows` an input, and sorts the conjuncts of `where` into its filter, keys and the rest.
  void add_rows(view_step& step, const for_binding& rows, const expr& where) {
    if (!variables_in(plan_, *rows.source).empty())
      not_incremental("a source that depends on an outer row", *rows.source);
    std::vector<expr> own;
    std::vector<expr> others;
    auto visible = bound_;
    visible.insert(rows.slot);
    for (const auto& test : conjuncts(where)) {
      if (!reads_only(plan_, *test, visible)) not_incremental("this condition of a join", *test);
      if (filters(plan_, *test, rows.slot))
        own.push_back(test);
      else if (!add_key(step, *test, {rows.slot}))
        others.push_back(test);
    }
    step.row = rows.slot;
    step.test = conjunction(std::move(others));
    step.input = plan_.inputs.size();
    plan_.inputs.push_back(input_of(plan_, phrase_of(rows, conjunction(std::move(own)))));
  }

  bool add_key(view_step& step, const node& test, const slot_set& row) const {
    const auto* applied = test.as<call>();
    if (applied == nullptr || (applied->op != &builtin("$eq") && applied->op != &select::equal))
      return false;
    const auto is_of = [&](const expr& side, const slot_set& slots) {
      return side->count != cardinality::many && reads_only(plan_, *side, slots) &&
             !variables_in(plan_, *side).empty();
    };
    for (std::size_t i = 0; i < 2; ++i) {
      if (!is_of(applied->args[i], bound_) || !is_of(applied->args[1 - i], row)) continue;
      step.keys.push_back({applied->args[i], applied->args[1 - i], applied->op == &select::equal});
      return true;
    }
    return false;
  }

  void add_step(view_step step) {
    step.carried.assign(bound_.begin(), bound_.end());
    bound_.insert(step.slot);
    plan_.steps.push_back(std::move(step));
  }

  expr replace_exists(const expr& what) {
    if (!reads_input(*what)) return what;
    if (what->as<scan>() != nullptr || what->as<input>() != nullptr)
      not_incremental("a subquery other than a test for existence in one source", *what);
    const auto* applied = what->as<call>();
    const bool negated = applied != nullptr && applied->op == &builtin("$empty");
    const bool tests = negated || (applied != nullptr && applied->op == &builtin("$exists"));
    const auto* picked = tests && !bound_.empty() ? as_selection(*applied->args[0]) : nullptr;
    if (picked == nullptr || picked->result->count != cardinality::one ||
        reads_input(*picked->result))
      return map_children(what, [&](const expr& child) { return replace_exists(child); });

    view_step step{.does = view_step::kind::exists, .slot = plan_.program.new_slot()};
    add_rows(step, picked->fors[0], picked->where);
    if (step.keys.empty() && step.test)
      not_incremental("a test for existence with no equality to the outer row", *what);
    auto found = make_node(variable{step.slot, "", cardinality::one}, what->doc_path);
    add_step(std::move(step));
    return negated ? make_call(builtin("$not"), {std::move(found)}, what->doc_path) : found;
  }

  view_plan& plan_;
  slot_set bound_;  // By the steps so far.
  std::vector<expr> filters_;
  bool checks_all_ = false;
};

}  // namespace

void not_incremental(std::string_view what, const node& at) {
  fail(errc::not_incremental, fmt::format("there is no incremental way to maintain {}", what),
       at.doc_path);
}

void guard(view_input& input, const phrase& clauses, const view_plan& plan) {
  const auto& loop = clauses.fors.front();
  if (!planner::can_narrow(loop)) return;
  input.loop = loop;
  if (clauses.assertions.empty())
    std::ranges::copy_if(conjuncts(clauses.where), back_inserter(input.guards),
                         [&](const expr& test) { return filters(plan, *test, loop.slot); });
}

view_input input_of(const view_plan& plan, const expr& tuples) {
  const auto* driver = driving_scan(*tuples->as<phrase>());
  if (driver == nullptr) not_incremental("a source that is grouped, ordered or cut short", *tuples);
  view_input made{driver->collection, tuples, driver};
  each_node(*tuples, [&](const node& each) {
    const auto* clauses = each.as<phrase>();
    if (clauses != nullptr && !clauses->fors.empty() &&
        clauses->fors[0].source->as<scan>() == driver)
      guard(made, *clauses, plan);
    const auto* other = each.as<scan>();
    if ((other != nullptr && other != driver) || each.as<input>() != nullptr)
      not_incremental("a source that reads another", each);
  });
  return made;
}

phrase plan_joins(view_plan& plan, const node& root) {
  return join_planner{plan}.plan(root);
}

}  // namespace millrace
