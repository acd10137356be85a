#include "engine/query/planner/conditions.hpp"

#include "engine/query/sql/forms.hpp"

namespace millrace::planner {
namespace {

using namespace query;

std::optional<condition> negated(std::optional<condition> inner) {
  if (!inner || !inner->decides) return std::nullopt;
  return condition{.shape = condition::form::negation, .parts = {*std::move(inner)}};
}

std::optional<condition> connected(condition::form shape, const call& applied, loop_scope& scope) {
  condition whole{.shape = shape};
  for (const auto& operand : applied.args) {
    auto part = translate(*operand, scope);
    if (!part && shape == condition::form::any) return std::nullopt;
    whole.decides = whole.decides && part && part->decides;
    if (part) whole.parts.push_back(*std::move(part));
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
    if (!part) return std::nullopt;
    part->decides = false;
    range.parts.push_back(*std::move(part));
  }
  return range.parts.empty() ? std::nullopt : std::optional{range};
}

}  // namespace

std::optional<condition> translate(const comparison& test, loop_scope& scope) {
  if (const auto member = timed_member(*test.left)) return narrow_time(test, member, scope);
  const auto path = member_of(*test.left, scope.slot);
  if (!path || scope.room == 0) return std::nullopt;
  condition found{.test = test, .path = *path, .decides = test.holds != relation::starts_with};
  for (const auto& operand : test.right) {
    if (free_slots(*operand).contains(scope.slot)) return std::nullopt;
    found.decides = found.decides && cannot_fail(*operand);
  }
  found.value = scope.from.value_at(*path);
  found.column = scope.from.column_at(*path);
  if (found.column && found.column->epoch != nullptr && test.holds == relation::starts_with)
    found.column.reset();
  if (!found.decides && !found.column) return std::nullopt;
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

}  // namespace millrace::planner
