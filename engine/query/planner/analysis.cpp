#include "engine/query/planner/analysis.hpp"

#include <algorithm>

#include "engine/query/sql/forms.hpp"

namespace millrace::planner {
namespace {

using namespace query;
using operator_set = std::set<const operator_def*>;

operator_set with_builtins(std::initializer_list<std::string_view> names,
                           operator_set others = {}) {
  for (const auto name : names) others.insert(&builtin(name));
  return others;
}

const std::map<const operator_def*, comparison>& comparing_operators() {
  using enum relation;
  static const std::map<const operator_def*, comparison> known{
      {&builtin("$exists"), {.holds = exists}},
      {&builtin("$eq"), {.holds = equal}},
      {&builtin("$ne"), {.holds = not_equal}},
      {&builtin("$lt"), {.holds = less}},
      {&builtin("$le"), {.holds = at_most}},
      {&builtin("$gt"), {.holds = greater}},
      {&builtin("$ge"), {.holds = at_least}},
      {&builtin("$starts-with"), {.holds = starts_with}},
      {&filter_equal, {.holds = equal}},
      {&filter_at_most, {.holds = at_most}},
      {&select::is_not_null, {.holds = exists, .sql = true}},
      {&select::equal, {.holds = equal, .sql = true}},
      {&select::not_equal, {.holds = not_equal, .sql = true}},
      {&select::less, {.holds = less, .sql = true}},
      {&select::at_most, {.holds = at_most, .sql = true}},
      {&select::greater, {.holds = greater, .sql = true}},
      {&select::at_least, {.holds = at_least, .sql = true}},
      {&select::in_fixed, {.holds = equal, .sql = true, .spreads = true}},
  };
  return known;
}

// These never fail, whatever their operands yield.
const operator_set& total_operators() {
  static const auto known = with_builtins(
      {"$seq", "$eq", "$ne", "$lt", "$le", "$gt", "$ge", "$exists", "$empty"}, {&select::in_fixed});
  return known;
}

// These fail only for an operand with several items.
const operator_set& scalar_operators() {
  static const auto known = with_builtins(
      {"$and", "$or", "$not", "$boolean"},
      {&filter_equal, &filter_at_most, &select::equal, &select::not_equal, &select::less,
       &select::at_most, &select::greater, &select::at_least, &select::is_null,
       &select::is_not_null, &select::is_same, &select::all_of, &select::any_of, &select::negation,
       &select::is_true, &select::text_affinity, &select::number_affinity});
  return known;
}

bool is_single(const expr& what) {
  return what->count != cardinality::many;
}

bool all_nodes(const node& root, function_ref<bool(const node&)> holds) {
  bool all = true;
  each_node(root, [&](const node& each) { all = all && holds(each); });
  return all;
}

bool is_leaf_or_path(const node& what) {
  return what.as<literal>() != nullptr || what.as<variable>() != nullptr ||
         what.as<path>() != nullptr;
}

bool is_fixed_scalar(const node& what) {
  const auto* constant = what.as<literal>();
  return constant != nullptr && (constant->value.is_number() || constant->value.is_string());
}

relation mirrored(relation holds) {
  using enum relation;
  switch (holds) {
    case less: return greater;
    case at_most: return at_least;
    case greater: return less;
    case at_least: return at_most;
    default: return holds;
  }
}

// RFC 9535 has two missing values equal, and `<=` hold for equal values of any kind.
bool is_faithful(const operator_def& op, const comparison& test) {
  if (&op == &filter_equal) return test.right.front()->count == cardinality::one;
  if (test.spreads)  // Planning a subquery may change whether it counts as one array.
    return std::ranges::none_of(
        test.right, [](const expr& one) { return is_single(one) && reads_input(*one); });
  if (&op == &filter_at_most) return is_fixed_scalar(*test.right.front());
  return test.holds == relation::equal || std::ranges::all_of(test.right, is_single);
}

void add_conjuncts(const expr& test, std::vector<expr>& to) {
  const auto* applied = test->as<call>();
  if (applied == nullptr || applied->op != &builtin("$and")) return to.push_back(test);
  for (const auto& part : applied->args) add_conjuncts(part, to);
}

}  // namespace

void each_bound_slot(const node& what, function_ref<void(slot_id)> visit) {
  if (const auto* steps = what.as<path>())
    for (const auto& step : steps->segments)
      for (const auto& choice : step.selectors)
        if (const auto* test = std::get_if<filter>(&choice)) visit(test->current);
  const auto* clauses = what.as<phrase>();
  if (clauses == nullptr) return;
  for (const auto slot : tuple_slots(*clauses)) visit(slot);
  if (clauses->fold) visit(clauses->fold->slot);
  if (clauses->counter) visit(*clauses->counter);
  if (!clauses->group) return;
  for (const auto& key : clauses->group->keys) visit(key.slot);
  for (const auto& aggregate : clauses->group->aggregates) visit(aggregate.slot);
}

slot_set free_slots(const node& what) {
  slot_set read;
  slot_set bound;
  each_node(what, [&](const node& each) {
    if (const auto* used = each.as<variable>()) read.insert(used->slot);
    each_bound_slot(each, [&](slot_id slot) { bound.insert(slot); });
  });
  for (const auto slot : bound) read.erase(slot);
  return read;
}

bool intersects(const slot_set& few, const slot_set& many) {
  return std::ranges::any_of(few, [&](slot_id slot) { return many.contains(slot); });
}

std::vector<expr> conjuncts(const expr& test) {
  std::vector<expr> parts;
  if (test) add_conjuncts(test, parts);
  return parts;
}

expr conjunction(std::vector<expr> tests) {
  if (tests.size() < 2) return tests.empty() ? nullptr : tests.front();
  auto at = tests.front()->doc_path;
  return make_call(builtin("$and"), std::move(tests), std::move(at));
}

std::optional<member_path> member_of(const node& what, slot_id slot) {
  if (const auto* used = what.as<variable>(); used != nullptr && used->slot == slot)
    return member_path{};
  const auto* steps = what.as<path>();
  auto found = steps != nullptr && steps->singular ? member_of(*steps->root, slot) : std::nullopt;
  if (!found) return std::nullopt;
  for (const auto& step : steps->segments) {
    if (const auto* name = std::get_if<std::string>(&step.selectors.front()))
      found->emplace_back(*name);
    else
      found->emplace_back(std::get<std::int64_t>(step.selectors.front()));
  }
  return found;
}

bool cannot_fail(const node& what) {
  return all_nodes(what, [&](const node& each) {
    const auto* applied = each.as<call>();
    if (applied == nullptr) return is_leaf_or_path(each) || each.as<array_of>() != nullptr;
    return total_operators().contains(applied->op) ||
           (scalar_operators().contains(applied->op) &&
            std::ranges::all_of(applied->args, is_single));
  });
}

bool is_projection(const node& what) {
  return all_nodes(what, [](const node& each) {
    if (const auto* applied = each.as<call>())
      return applied->op == &select::or_null || applied->op == &select::with_rest;
    return is_leaf_or_path(each) || each.as<array_of>() != nullptr ||
           each.as<object_of>() != nullptr;
  });
}

const node* unpushable(const node& what, bool untrusted) {
  const auto is_pushable = [&](const node& each) {
    const auto* applied = each.as<call>();
    if (applied == nullptr) return !each.as<phrase>() && !each.as<scan>() && !each.as<input>();
    if (const auto* entry = applied->op->registered) return entry->pushable && !untrusted;
    return applied->op->name != "$call";
  };
  const node* found = nullptr;
  each_node(what, [&](const node& each) {
    if (found == nullptr && !is_pushable(each)) found = &each;
  });
  return found;
}

bool is_plain_test(const node& what) {
  static const auto searches =
      with_builtins({"$starts-with", "$ends-with", "$contains"}, {&select::like});
  return all_nodes(what, [](const node& each) {
    const auto* applied = each.as<call>();
    return applied == nullptr || total_operators().contains(applied->op) ||
           scalar_operators().contains(applied->op) || searches.contains(applied->op);
  });
}

std::vector<comparison> comparisons_in(const node& test) {
  const auto* applied = test.as<call>();
  if (applied == nullptr || !comparing_operators().contains(applied->op)) return {};
  auto written = comparing_operators().at(applied->op);
  written.left = applied->args.front();
  written.right.assign(applied->args.begin() + 1, applied->args.end());
  std::vector ways{written};
  if (written.right.size() == 1 && !written.spreads && written.holds != relation::starts_with)
    ways.push_back({written.right.front(), mirrored(written.holds), {written.left}, written.sql});
  std::erase_if(ways, [&](const comparison& way) { return !is_faithful(*applied->op, way); });
  return ways;
}

expr timed_member(const node& what) {
  const auto* outer = what.as<call>();
  const auto* inner =
      outer != nullptr && outer->op == &select::instant ? outer->args[0]->as<call>() : nullptr;
  return inner != nullptr && inner->op == &select::member_time ? inner->args[0] : nullptr;
}

sequence operand_values(const comparison& test, frame& run) {
  sequence values{run.memory()};
  const auto add = [&](const item& next) {
    run.tick();
    if (test.sql && next->is_bool())
      values.push_back(item::integer(next->get_bool() ? 1 : 0));
    else if (!test.sql || !next->is_null())
      values.push_back(next);
  };
  for (const auto& operand : test.right)
    each(*operand, run, [&](const item& next) {
      if (!test.spreads || operand->count == cardinality::many || !next->is_array())
        add(next);
      else
        for (const auto& element : next->get_array()) add(next.part(element));
      return true;
    });
  return values;
}

bool can_narrow(const for_binding& loop) {
  return !loop.position && !loop.windows && !loop.allowing_empty;
}

}  // namespace millrace::planner
