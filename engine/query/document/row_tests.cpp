// A phrase's tests as relational conditions, from which the optimiser finds indexes and joins.
#include "engine/query/document/row_planner.hpp"
#include "engine/query/sql/forms.hpp"
#include "engine/query/sql/scalar.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::document {
namespace {

using namespace query;
using planner::comparison;
using planner::relation;

std::string_view operator_for(relation holds) {
  switch (holds) {
    case relation::not_equal: return "<>";
    case relation::less: return "<";
    case relation::at_most: return "<=";
    case relation::greater: return ">";
    case relation::at_least: return ">=";
    default: return "=";
  }
}

bool has_one_operand(const comparison& test) {
  return test.right.size() == 1 && !test.spreads && test.right[0]->count != cardinality::many;
}

rel::expr compared(const comparison& test, const rel::expr& left, const rel::expr& right) {
  if (!test.sql && test.holds == relation::not_equal) return call_expr(items_differ, {left, right});
  auto as_in_sql = rel::call_expr(operator_for(test.holds), {left, right});
  if (test.sql || (test.holds == relation::equal && right->constant.is_text())) return as_in_sql;
  const auto& check = test.holds == relation::equal ? both_or_neither_boolean : have_an_order;
  return connect(rel::expression::form::all,
                 std::array{as_in_sql, call_expr(check, {left, right})});
}

}  // namespace

std::optional<row_planner::lowered_test> row_planner::lower_test(const node& test) {
  const auto* applied = test.as<call>();
  if (applied == nullptr) return std::nullopt;
  const auto* op = applied->op;
  if (op == &builtin("$and") || op == &select::all_of)
    return lower_connective(rel::expression::form::all, *applied);
  if (op == &builtin("$or") || op == &select::any_of)
    return lower_connective(rel::expression::form::any, *applied);
  if (op == &select::like) return narrow_by_pattern(*applied);
  if (op == &builtin("$not") || op == &builtin("$empty") || op == &select::is_null) {
    const auto& inner = applied->args.front();
    const auto opposite =
        op == &builtin("$not")
            ? lower_test(*inner)
            : lower_comparison({inner, relation::exists, {}, op == &select::is_null});
    if (!opposite || !opposite->decides) return std::nullopt;
    return {{rel::call_expr("#not", {rel::call_expr("is true", {opposite->tree})}), true}};
  }
  for (const auto& way : planner::comparisons_in(test))
    if (auto found = lower_comparison(way)) return found;
  return std::nullopt;
}

std::optional<row_planner::lowered_test> row_planner::lower_connective(
    rel::expression::form connective, const call& applied) {
  std::vector<rel::expr> parts;
  bool decides = true;
  for (const auto& each : applied.args) {
    const auto part = lower_test(*each);
    if (!part && connective == rel::expression::form::any) return std::nullopt;
    decides = decides && part && part->decides;
    if (part) parts.push_back(part->tree);
  }
  return {{connect(connective, parts), decides}};
}

std::optional<row_planner::lowered_test> row_planner::lower_comparison(const comparison& test) {
  const auto left = member_at(*test.left);
  if (!left) return narrow_by_time(test);
  const auto how =
      test.sql ? rel::stored_column::reading::member : rel::stored_column::reading::item;
  const auto right = has_one_operand(test) ? member_at(*test.right[0]) : std::nullopt;
  if (!right && !std::ranges::all_of(test.right, [&](const expr& one) { return is_known(one); }))
    return std::nullopt;
  const auto own = column(*left, how);
  if (test.holds == relation::exists) return {{rel::call_expr("is not null", {own}), true}};
  if (!has_one_operand(test)) return {{is_among(own, test), true}};
  const auto other = right ? column(*right, how) : operand(test);
  if (test.holds == relation::starts_with)
    return {{call_expr(may_start_with, {own, other}), false}};
  return {{compared(test, own, other), true}};
}

std::optional<row_planner::lowered_test> row_planner::narrow_by_time(const comparison& test) {
  const auto timed = planner::timed_member(*test.left);
  const auto read = timed ? member_at(*timed) : std::nullopt;
  const auto indexed = read ? index_of(*read) : std::nullopt;
  if (!indexed || (!indexed->typed && indexed->epoch == nullptr) || !has_one_operand(test) ||
      !is_known(test.right[0]))
    return std::nullopt;
  const auto bound = call_expr(select::from_instant(rel::type::timestamptz), {operand(test)});
  return {{compared(test, column(*read, rel::stored_column::reading::time), bound), false}};
}

std::optional<row_planner::lowered_test> row_planner::narrow_by_pattern(const call& like) {
  const auto read = member_at(*like.args[0]);
  const auto pattern = literal_text(*like.args[1]);
  if (!read || !pattern || like.args.size() > 2 || !index_of(*read)) return std::nullopt;
  return {{rel::call_expr("like", {column(*read, rel::stored_column::reading::member),
                                   constant_expr(rel::value::text(*pattern))}),
           false}};
}

rel::expr row_planner::operand(const comparison& test) {
  const auto& written = test.right.front();
  if (const auto* constant = written->as<literal>();
      constant != nullptr && (constant->value.is_string() || constant->value.is_int64())) {
    rel::arena memory;
    return constant_expr(value_of(constant->value, memory));
  }
  auto parameter = new_parameter(*written);
  auto lowered = test;
  lowered.right = {within_.visit(written)};
  const auto set = [lowered, index = parameter->index](frame& run, rel::run& into,
                                                       rel::arena& memory) {
    const auto found = planner::operand_values(lowered, run);
    into.set_parameter(index, found.size() == 0 ? rel::value{} : value_of(**found.begin(), memory));
  };
  made_.parameters.push_back({set, !reads_input(*written) && !within_.varies(*written)});
  return parameter;
}

// The operands' items are one list. Within a list a null counts as NULL, so it also stands apart.
rel::expr row_planner::is_among(const rel::expr& column, const comparison& test) {
  const auto list = new_parameter(*test.right.front());
  const auto null = new_parameter(*test.right.front());
  auto lowered = test;
  bool is_known_ahead = true;
  for (auto& each : lowered.right) {
    is_known_ahead = is_known_ahead && !reads_input(*each) && !within_.varies(*each);
    each = within_.visit(each);
  }
  const auto set = [lowered, list, null](frame& run, rel::run& into, rel::arena& memory) {
    rel::json_builder items;
    into.set_parameter(null->index, {});
    for (const auto& next : planner::operand_values(lowered, run)) {
      const rel::arena::scope passing{memory};
      run.tick_over(*next);
      if (next->is_null()) into.set_parameter(null->index, rel::value::json_null());
      items.add(value_of(*next, memory));
    }
    into.set_parameter(list->index, items.finish(rel::kind::array, memory));
  };
  made_.parameters.push_back({set, is_known_ahead});
  const auto among = [&](const rel::expr& tested, const rel::function* conversion) {
    return rel::finish(
        {rel::expression::form::among, rel::type::boolean, {tested, list, null}, conversion});
  };
  if (test.sql) return among(column, nullptr);
  return connect(rel::expression::form::all,
                 std::array{among(column, nullptr),
                            among(call_expr(apart_from_numbers, {column}), &apart_from_numbers)});
}

// An `$exists` holds only if the first loop of its phrase has a matching row. As a join, that lets
// an index of either table find the rows of the other.
void row_planner::add_semi_join(const node& test) {
  const auto* applied = test.as<call>();
  const auto* inner = applied != nullptr && applied->op == &builtin("$exists")
                          ? applied->args.front()->as<phrase>()
                          : nullptr;
  if (inner == nullptr || inner->fold || inner->group || inner->fors.empty() ||
      !is_table_loop(inner->fors.front()))
    return;
  const auto outer = unbound_;
  planner::each_bound_slot(*applied->args.front(), [&](slot_id slot) { unbound_.insert(slot); });
  add_loop(inner->fors.front());
  std::vector<rel::expr> tests;
  bool has_key = false;
  for (const auto& each : planner::conjuncts(inner->where)) {
    const auto lowered = reads_input(*each) ? std::nullopt : lower_test(*each);
    if (lowered) tests.push_back(lowered->tree);
    for (std::size_t i = 0; i + 1 < loops_.size(); ++i)
      has_key = has_key || equates_members(*each, loops_[i].slot, loops_.back().slot);
  }
  if (has_key) semi_joins_.emplace_back(loops_.back().source, std::move(tests));
  loops_.pop_back();
  unbound_ = outer;
}

bool is_table_loop(const for_binding& loop) {
  return loop.source->as<scan>() != nullptr && planner::can_narrow(loop);
}

bool equates_members(const node& test, slot_id a, slot_id b) {
  const auto is_member = [](const expr& what, slot_id slot) {
    return !planner::member_of(*what, slot).value_or(member_path{}).empty();
  };
  return std::ranges::any_of(planner::comparisons_in(test), [&](const comparison& way) {
    return way.holds == relation::equal && has_one_operand(way) && is_member(way.left, a) &&
           is_member(way.right.front(), b);
  });
}

}  // namespace millrace::document
