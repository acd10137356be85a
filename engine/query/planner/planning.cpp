#include "engine/query/planner/planning.hpp"

#include "engine/query/planner/execution.hpp"
#include "engine/query/sql/forms.hpp"
#include "engine/query/sql/key.hpp"

namespace millrace::planner {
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

reader with_attached_key(reader documents, const table& from) {
  const auto key = from.value_at({std::string{select::attached_key}});
  const auto own = documents.columns.size();
  documents.columns.insert(documents.columns.end(), key.columns.begin(), key.columns.end());
  documents.read = [read = std::move(documents.read), key, own](column_values row) {
    auto document = read(row.first(own));
    if (auto found = key.read(row.subspan(own))) select::attach_key(*document, *std::move(found));
    return document;
  };
  return documents;
}

}  // namespace

planning::planning(plan& made, const planning_inputs& inputs) : made{made} {
  const auto members = members_read(made.unplanned);
  each_node(*made.unplanned.root, [&](const node& each) { survey(each, inputs, members); });
}

// Called for parents first, so each `$let` finds the slots that it reads already sorted out.
void planning::survey(const node& what, const planning_inputs& inputs,
                      const std::vector<member_set>& members) {
  const auto add_plain = [&](const scan& which) {
    const auto name = which.collection.empty() ? inputs.collection : which.collection;
    const auto& from = *inputs.tables.find(name)->second;
    const auto wanted = which.id ? members[*which.id] : member_set{};
    auto documents = from.documents(wanted);
    if (select::needs_attached_key(made.unplanned))
      documents = with_attached_key(std::move(documents), from);
    made.plain_scans[{which.collection, which.id}] = std::make_shared<scan_plan>(
        scan_plan{&from, wanted, std::move(documents), inputs.predicates.conditions(name)});
  };
  if (const auto* documents = what.as<scan>()) add_plain(*documents);
  if (const auto* whole = what.as<input>()) add_plain({whole->collection});

  if (what.as<array_of>() != nullptr && reads_input(what)) made.gathers_rows = true;

  const auto* clauses = what.as<phrase>();
  each_bound_slot(what, [&](slot_id slot) { varying.insert(slot); });
  if (clauses == nullptr) return;
  if (clauses->group)
    for (const auto& aggregate : clauses->group->aggregates) failing.insert(aggregate.slot);
  else
    for (const auto& let : clauses->lets)
      if (!intersects(free_slots(*let.value), varying)) varying.erase(let.slot);
}

expr planning::visit(const expr& what, bool is_root) {
  if (!reads_input(*what)) return what;
  auto& planned = visited_[what];
  if (!planned) planned = plan_node(what, is_root);
  return planned;
}

expr planning::plan_node(const expr& what, bool is_root) {
  if (what->as<call>() != nullptr) return plan_call(what, is_root);
  if (what->as<phrase>() != nullptr || is_root)
    if (const auto tuples = as_phrase(what)) return plan_phrase(*this, tuples, nullptr, is_root);
  if (const auto* documents = what->as<scan>()) made.scans.push_back(plain(*documents));
  if (const auto* whole = what->as<input>()) {
    made.scans.push_back(plain({whole->collection}));
    residual("$", "the whole collection is loaded as one array; iterate with [*]", *what);
  }
  if (const auto* steps = what->as<path>(); steps != nullptr && !steps->singular)
    residual(steps->text, "only a path to one member has an SQL form", *what);
  return map_children(what, [&](const expr& child) { return visit(child); });
}

expr planning::plan_call(const expr& what, bool is_root) {
  const auto& applied = *what->as<call>();
  if (const auto tuples = is_window(applied) ? as_phrase(applied.args.front()) : nullptr)
    return plan_phrase(*this, tuples, what, is_root);

  expr planned;
  const bool aggregates = applied.op->start != nullptr;
  if (const auto grouped = aggregates ? as_group(applied, *what) : nullptr) {
    planned = plan_phrase(*this, grouped, nullptr, false);
  } else {
    const auto* op = applied.op;
    const bool takes_rows = std::ranges::any_of(applied.args, [](const expr& operand) {
      return operand->count == cardinality::many && reads_input(*operand);
    });
    if (aggregates || op == &builtin("$exists") || op == &builtin("$empty") || op == &select::once)
      follows(std::string{op->name}, "it takes the rows as they are found", *what);
    else if (takes_rows)
      residual(std::string{op->name}, "it has no SQL form", *what);
    planned = map_children(what, [&](const expr& child) { return visit(child); });
  }
  if (what->count == cardinality::many || intersects(free_slots(*what), varying)) return planned;
  // A subquery that reads no outer row need not run again for each.
  return make_call(select::once, {planned}, what->doc_path);
}

// `what` as a phrase, if it is one or selects one value of each document.
expr planning::as_phrase(const expr& what) {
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
expr planning::as_group(const call& aggregate, const node& at) {
  const auto tuples = as_phrase(aggregate.args.front());
  if (!tuples || !is_one_loop(*tuples->as<phrase>())) return nullptr;
  auto clauses = *tuples->as<phrase>();
  const auto slot = made.program.new_slot();
  clauses.group = grouping{.aggregates = {{aggregate.op, clauses.result, slot}}};
  clauses.result = variable_at(slot, at);
  return make_node(std::move(clauses), at.doc_path);
}

const std::shared_ptr<const scan_plan>& planning::plain(const scan& which) const {
  return made.plain_scans.at({which.collection, which.id});
}

expr planning::add_scan(scan_plan planned, const slot_set& reads, const node& replaced) {
  made.scans.push_back(std::make_shared<const scan_plan>(std::move(planned)));
  return stand_in(fetch, made.scans.back(), reads, replaced);
}

void planning::residual(std::string construct, std::string reason, const node& at) {
  made.steps.push_back({std::move(construct), std::move(reason), at.doc_path, true});
}

void planning::follows(std::string construct, std::string reason, const node& at) {
  made.steps.push_back({std::move(construct), std::move(reason), at.doc_path, false});
}

plan make_plan(program compiled, const planning_inputs& inputs) {
  plan made{.program = compiled, .unplanned = std::move(compiled), .bounds = inputs.bounds};
  planning within{made, inputs};
  try {
    made.program.root = within.visit(made.unplanned.root, true);
  } catch (const error& failure) {
    if (failure.code() != errc::query_too_deep) throw;
    made.scans.clear();
    for (const auto& entry : made.plain_scans) made.scans.push_back(entry.second);
    made.steps = {{"$", "the query nests too deeply to be planned", "", true}};
  }
  // A join's loops stand for one statement, which the timeout bounds.
  if (made.bounds && !made.max_fetched()) made.program.limits.steps = SIZE_MAX;
  return made;
}

}  // namespace millrace::planner
