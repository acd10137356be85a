#include "engine/query/planner/shapes.hpp"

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

std::optional<condition> negated(std::optional<condition> inner) {
  if (!inner || !inner->decides) return std::nullopt;
  const bool varies = inner->varies;
  return condition{
      .shape = condition::form::negation, .parts = {*std::move(inner)}, .varies = varies};
}

std::optional<condition> connected(condition::form shape, const call& applied, loop_scope& scope) {
  condition whole{.shape = shape};
  for (const auto& operand : applied.args) {
    auto part = translate(*operand, scope);
    if (!part && shape == condition::form::any) return std::nullopt;
    whole.decides = whole.decides && part && part->decides;
    if (!part) continue;
    whole.varies = whole.varies || part->varies;
    whole.parts.push_back(*std::move(part));
  }
  return whole.parts.empty() ? std::nullopt : std::optional{std::move(whole)};
}

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// The texts, one of which starts whatever matches a LIKE pattern: its opening in each letter case.
std::vector<std::string> openings(std::string_view pattern) {
  constexpr std::size_t most = 16;
  std::vector<std::string> found{""};
  for (const char next : pattern.substr(0, pattern.find_first_of("%_"))) {
    if ((is_letter(next) && found.size() == most) || static_cast<unsigned char>(next) > 127) break;
    for (auto i = found.size(); i-- > 0;) {
      if (is_letter(next)) found.push_back(found[i] + static_cast<char>(next ^ ('a' ^ 'A')));
      found[i] += next;
    }
  }
  return found;
}

std::optional<condition> narrow_like(const call& applied, loop_scope& scope) {
  const auto* pattern = applied.args[1]->as<literal>();
  if (applied.args.size() > 2 || pattern == nullptr || !pattern->value.is_string())
    return std::nullopt;
  condition any{.shape = condition::form::any, .decides = false};
  for (const auto& opening : openings(pattern->value.get_string())) {
    const auto start = make_node(literal{json::value(opening)}, applied.args[1]->doc_path);
    auto part = translate({applied.args[0], relation::starts_with, {start}}, scope);
    // LIKE reads any value as text, but only a string can start with a letter.
    if (!part || !part->column || opening.empty() ||
        !(part->column->typed || is_letter(opening[0])))
      return std::nullopt;
    any.parts.push_back(*std::move(part));
  }
  return any;
}

// The member, if `what` is the instant of one that is a time.
expr timed_member(const node& what) {
  const auto* outer = what.as<call>();
  const auto* inner =
      outer != nullptr && outer->op == &select::instant ? outer->args[0]->as<call>() : nullptr;
  return inner != nullptr && inner->op == &select::member_time ? inner->args[0] : nullptr;
}

// The text of a time that its schema has checked lies near that of any other spelling of it.
std::optional<condition> narrow_time(const comparison& test, const expr& member,
                                     loop_scope& scope) {
  condition range{.shape = condition::form::all, .decides = false};
  for (const bool is_lower : {true, false}) {
    if (test.spreads ||
        (test.holds != relation::equal && !(is_lower ? is_upward : is_downward)(test.holds)))
      continue;
    const auto path = member_of(*member, scope.slot);
    const auto column = path ? scope.from.column_at(*path) : std::nullopt;
    if (!column || (!column->typed && column->epoch == nullptr)) return std::nullopt;
    const auto clock = make_node(
        literal{column->epoch != nullptr && column->epoch->date_only ? "" : "T00:00:00Z"}, "");
    const auto bound = make_call(is_lower ? select::days_before : select::days_after,
                                 {test.right[0], clock}, test.right[0]->doc_path);
    auto part = translate(
        {member, is_lower ? relation::at_least : relation::at_most, {bound}, true}, scope);
    if (!part || part->varies) return std::nullopt;
    part->decides = false;
    range.parts.push_back(*std::move(part));
  }
  return range.parts.empty() ? std::nullopt : std::optional{range};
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

bool cannot_fail(const node& what, const slot_set& failing) {
  return all_nodes(what, [&](const node& each) {
    if (const auto* used = each.as<variable>()) return !failing.contains(used->slot);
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

std::optional<condition> translate(const comparison& test, loop_scope& scope) {
  if (const auto member = timed_member(*test.left)) return narrow_time(test, member, scope);
  const auto path = member_of(*test.left, scope.slot);
  if (!path || scope.room == 0) return std::nullopt;
  condition found{.test = test, .path = *path, .decides = test.holds != relation::starts_with};
  for (const auto& operand : test.right) {
    const auto reads = free_slots(*operand);
    if (intersects(reads, scope.unbound)) return std::nullopt;
    found.varies = found.varies || intersects(reads, scope.varying);
    found.decides = found.decides && cannot_fail(*operand, scope.failing);
  }
  found.value = scope.from.value_at(*path);
  found.column = scope.from.column_at(*path);
  if (found.column && found.column->epoch != nullptr &&
      (found.joins() || test.holds == relation::starts_with))
    found.column.reset();
  if (!found.decides && !found.column && !found.joins()) return std::nullopt;
  --scope.room;
  return found;
}

std::optional<condition> translate(const node& test, loop_scope& scope) {
  const auto* applied = test.as<call>();
  if (applied == nullptr) return std::nullopt;
  const auto* op = applied->op;
  if (op == &builtin("$and") || op == &select::all_of)
    return connected(condition::form::all, *applied, scope);
  if (op == &builtin("$or") || op == &select::any_of)
    return connected(condition::form::any, *applied, scope);
  if (op == &builtin("$not") && scope.room > 0) {
    --scope.room;
    return negated(translate(*applied->args.front(), scope));
  }
  if (op == &builtin("$empty") || op == &select::is_null)
    return negated(
        translate({applied->args.front(), relation::exists, {}, op == &select::is_null}, scope));
  if (op == &select::like) return narrow_like(*applied, scope);
  for (const auto& way : comparisons_in(test))
    if (auto found = translate(way, scope)) return found;
  return std::nullopt;
}

std::vector<sort_term> sort_terms(std::span<const order_spec> order, slot_id slot,
                                  const table& from) {
  constexpr std::size_t most = 32;  // Keeps a statement within SQLite's limits.
  std::vector<sort_term> terms;
  for (const auto& spec : order) {
    const auto member = member_of(*spec.key, slot);
    if (!member || spec.collation || order.size() > most) return {};
    auto column = from.column_at(*member);
    if (column && !(spec.mode == order_mode::sql ? column->typed : column->sortable))
      column.reset();
    terms.push_back({spec, *member, from.value_at(*member), std::move(column)});
  }
  return terms;
}

std::vector<sort_term> near_order(order_spec first, slot_id slot, const table& from) {
  first.key = timed_member(*first.key);
  auto terms = first.key ? sort_terms({&first, 1}, slot, from) : std::vector<sort_term>{};
  if (terms.empty()) return {};
  auto& column = terms[0].column = from.column_at(terms[0].path);
  return column && (column->typed || column->epoch != nullptr) ? terms : std::vector<sort_term>{};
}

std::vector<sort_term> ends_of(const grouping& group, slot_id slot, const table& from) {
  if (!group.keys.empty()) return {};
  std::vector<order_spec> orders;
  for (const auto& one : group.aggregates) {
    const bool greatest = one.function == &builtin("$max");
    if (!greatest && one.function != &builtin("$min")) return {};
    const auto* share = one.argument->as<call>();
    const bool sql =
        share != nullptr && (share->op == &select::if_number || share->op == &select::if_text);
    orders.push_back({.key = sql ? share->args.front() : one.argument,
                      .descending = greatest,
                      .mode = sql ? order_mode::sql : order_mode::strict});
  }
  auto ends = sort_terms(orders, slot, from);
  if (std::ranges::any_of(ends, [](const sort_term& end) { return !end.column; })) ends.clear();
  return ends;
}

// The operands only tell the enclosing phrases which variables to keep.
expr stand_in(const operator_def& op, std::any prepared, const slot_set& reads,
              const node& replaced) {
  call applied{&op, {}, std::move(prepared)};
  for (const auto slot : reads) applied.args.push_back(variable_at(slot, replaced));
  return make_node(std::move(applied), replaced.doc_path);
}

expr variable_at(slot_id slot, const node& at) {
  return make_node(variable{slot, "", cardinality::optional}, at.doc_path);
}

}  // namespace millrace::planner
