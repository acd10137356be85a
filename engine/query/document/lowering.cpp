// Finds the phrases of a query that loop over collections.
#include "engine/query/document/lowering.hpp"

#include "engine/query/document/row_planner.hpp"
#include "engine/query/sql/forms.hpp"

namespace millrace::document {
namespace {

using namespace query;

bool is_window(const call& applied) {
  return (applied.op == &builtin("$subsequence") || applied.op == &builtin("$head")) &&
         std::none_of(applied.args.begin() + 1, applied.args.end(),
                      [](const expr& bound) { return reads_input(*bound); });
}

bool is_one_loop(const phrase& clauses) {
  return clauses.fors.size() == 1 && clauses.fors.front().source->as<scan>() != nullptr &&
         !clauses.fold && !clauses.group && !clauses.counter && clauses.order.empty();
}

item_use use_by(const operator_def* op) {
  if (op == &builtin("$exists") || op == &builtin("$empty")) return item_use::tested;
  return op == &builtin("$count") ? item_use::counted : item_use::read;
}

}  // namespace

lowering::lowering(lowered_query& made, const lowering_inputs& inputs)
    : made{made}, inputs{inputs}, members_{planner::members_read(made.original)} {
  each_node(*made.original.root, [&](const node& each) { survey(each); });
}

// Called for parents first, so each `$let` finds the slots that it reads already sorted out.
void lowering::survey(const node& what) {
  if (const auto* documents = what.as<scan>()) add_plain_scan(*documents, what);
  if (const auto* whole = what.as<input>()) add_plain_scan({whole->collection}, what);
  gathers_rows = gathers_rows || (what.as<array_of>() != nullptr && reads_input(what));
  planner::each_bound_slot(what, [&](slot_id slot) { varying.insert(slot); });
  if (const auto* clauses = what.as<phrase>(); clauses != nullptr && !clauses->group)
    for (const auto& let : clauses->lets)
      if (!varies(*let.value)) varying.erase(let.slot);
}

void lowering::add_plain_scan(const scan& which, const node& at) {
  row_planner rows{*this, {}, false};
  rows.add_loop(
      {.slot = made.program.slots, .source = make_node(which, at.doc_path), .unpacks = false});
  auto planned = rows.finish(true);
  planned.may_stop_early = true;
  made.plain_scans[{which.collection, which.id}] = std::make_shared<row_plan>(std::move(planned));
}

expr lowering::visit(const expr& what, item_use use) {
  if (!reads_input(*what)) return what;
  auto& lowered = visited_[{what, use}];
  if (!lowered) lowered = lower_node(what, use);
  return lowered;
}

expr lowering::lower_node(const expr& what, item_use use) {
  if (what->as<call>() != nullptr) return lower_call(what, use);
  if (what->as<phrase>() != nullptr || use == item_use::returned)
    if (const auto tuples = as_phrase(what)) return lower_phrase(*this, tuples, nullptr, use);
  if (const auto* documents = what->as<scan>())
    made.plans.push_back(made.plain_scans.at({documents->collection, documents->id}));
  if (const auto* whole = what->as<input>()) {
    made.plans.push_back(made.plain_scans.at({whole->collection, std::nullopt}));
    residual("$", "the whole collection is loaded as one array; iterate with [*]", *what);
  }
  if (const auto* steps = what->as<path>(); steps != nullptr && !steps->singular)
    residual(steps->text, "only a path to one member is a column", *what);
  return map_children(what, [&](const expr& child) { return visit(child); });
}

expr lowering::lower_call(const expr& what, item_use use) {
  const auto& applied = *what->as<call>();
  if (const auto tuples = is_window(applied) ? as_phrase(applied.args.front()) : nullptr)
    return lower_phrase(*this, tuples, what, use == item_use::returned ? use : item_use::read);

  expr lowered;
  const auto* op = applied.op;
  const bool aggregates = op->start != nullptr;
  if (const auto grouped = aggregates ? as_group(applied, *what) : nullptr) {
    lowered = lower_phrase(*this, grouped, nullptr, item_use::read);
  } else {
    const bool takes_rows = std::ranges::any_of(applied.args, [](const expr& operand) {
      return operand->count == cardinality::many && reads_input(*operand);
    });
    if (aggregates || use_by(op) == item_use::tested || op == &select::once)
      follows(std::string{op->name}, "it takes the rows as they are found", *what);
    else if (takes_rows)
      residual(std::string{op->name}, "it has no relational form", *what);
    lowered = map_children(what, [&](const expr& child) { return visit(child, use_by(op)); });
  }
  if (what->count == cardinality::many || varies(*what)) return lowered;
  // A subquery that reads no outer row need not run again for each.
  return make_call(select::once, {lowered}, what->doc_path);
}

// `what` as a phrase, if it is one or selects one value of each document.
expr lowering::as_phrase(const expr& what) {
  if (what->as<phrase>() != nullptr) return what;
  const auto* steps = what->as<path>();
  const auto& source = steps != nullptr && steps->singular ? steps->root : what;
  if (source->as<scan>() == nullptr) return nullptr;
  const auto slot = made.program.new_slot();
  varying.insert(slot);
  auto result = make_node(variable{slot, "", cardinality::one}, what->doc_path);
  if (steps != nullptr)
    result = make_node(path{result, steps->segments, steps->text}, what->doc_path);
  return make_node(
      phrase{.fors = {{.slot = slot, .source = source, .unpacks = false}}, .result = result},
      what->doc_path);
}

// An aggregate over one collection is that collection as one group.
expr lowering::as_group(const call& aggregate, const node& at) {
  const auto tuples = as_phrase(aggregate.args.front());
  if (!tuples || !is_one_loop(*tuples->as<phrase>())) return nullptr;
  auto clauses = *tuples->as<phrase>();
  const auto slot = made.program.new_slot();
  clauses.group = grouping{.aggregates = {{aggregate.op, clauses.result, slot}}};
  clauses.result = variable_at(slot, at);
  return make_node(std::move(clauses), at.doc_path);
}

const collection_model& lowering::model_of(const scan& which) const {
  return inputs.tables.at(which.collection.empty() ? inputs.collection : which.collection).model();
}

const planner::table& lowering::table_of(const scan& which) const {
  return inputs.stored.table_of(model_of(which).name);
}

planner::member_set lowering::members_of(const scan& which) const {
  return which.id ? members_[*which.id] : std::nullopt;
}

bool lowering::varies(const node& what) const {
  return planner::intersects(planner::free_slots(what), varying);
}

void lowering::residual(std::string construct, std::string reason, const node& at) {
  made.residuals.push_back({std::move(construct), std::move(reason), at.doc_path});
}

void lowering::follows(std::string construct, std::string reason, const node& at) {
  made.later_steps.push_back({std::move(construct), std::move(reason), at.doc_path});
}

lowered_query lower(program compiled, const lowering_inputs& inputs) {
  lowered_query made{.program = compiled, .original = std::move(compiled)};
  lowering within{made, inputs};
  try {
    made.program.root = within.visit(made.original.root, item_use::returned);
  } catch (const error& failure) {
    if (failure.code() != errc::query_too_deep) throw;
    made.plans.clear();
    for (const auto& entry : made.plain_scans) made.plans.push_back(entry.second);
    made.residuals = {{"$", "the query nests too deeply to be planned", ""}};
  }
  made.only_joins = made.plain_scans.size() > 1 && made.residuals.empty() && !within.gathers_rows;
  // The timeout bounds a join.
  if (inputs.bounds && made.only_joins) made.program.limits.steps = SIZE_MAX;
  return made;
}

// The operands only tell the enclosing phrases which variables to keep.
expr stand_in(const operator_def& op, std::any prepared, const planner::slot_set& reads,
              const node& replaced) {
  call applied{&op, {}, std::move(prepared)};
  for (const auto slot : reads) applied.args.push_back(variable_at(slot, replaced));
  return make_node(std::move(applied), replaced.doc_path);
}

expr variable_at(slot_id slot, const node& at) {
  return make_node(variable{slot, "", cardinality::optional}, at.doc_path);
}

}  // namespace millrace::document
