#include "engine/query/document/items.hpp"

#include <cmath>

#include "engine/query/evaluate.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::document {
namespace {

bool is_boolean(rel::value one) {
  return one.type() == rel::kind::boolean;
}

bool is_number(rel::value one) {
  return one.is_numeric() && !is_boolean(one);
}

bool are_ordered(rel::value a, rel::value b) {
  return a.is_text() ? b.is_text() : is_number(a) && is_number(b);
}

struct evaluation : rel::function {
  query::expr tree;
  std::vector<column_binding> variables;
  bool as_truth = false;
};

rel::value evaluate_row(const rel::call& in) {
  constexpr std::size_t work_of_a_row = 16;
  const auto& how = static_cast<const evaluation&>(in.callee);
  auto& run = *in.context.variables;
  if (!in.memo.has_value()) in.memo = std::vector<json::value>(how.variables.size());
  auto held = std::any_cast<std::vector<json::value>&>(in.memo).begin();
  auto values = in.args;
  for (const auto& variable : how.variables) {
    variable.read(values.first(variable.columns.size()), *held);
    values = values.subspan(variable.columns.size());
    run.set(variable.slot, query::item::borrow(*held++));
  }
  run.tick(work_of_a_row);
  if (how.as_truth) return rel::value::boolean(truth(*how.tree, run));
  const auto result = single(*how.tree, run);
  return result ? value_of(*result, in.memory) : rel::value{};
}

constexpr rel::function test_named(std::string_view name, rel::value (*apply)(const rel::call&),
                                   std::uint8_t flags = 0) {
  return {name, {2}, rel::always<rel::type::boolean>, apply, flags};
}

}  // namespace

rel::value value_of(const json::value& item, rel::arena& memory) {
  if (item.is_null()) return rel::value::json_null();
  // A large double prints as a rounded decimal, but equals the integer that it is.
  const auto* real = item.if_double();
  if (real != nullptr && std::abs(*real) >= 0x1p53 && *real >= -0x1p63 && *real < 0x1p64)
    return rel::value::number(rel::decimal{static_cast<rel::int128>(*real)}, memory);
  return rel::from_json(item, memory);
}

void column_binding::read(std::span<const rel::value> values, json::value& into) const {
  if (is_one_column()) {
    into = rel::as_json(values.front());
    return;
  }
  auto& object = into.is_object() && !is_whole ? into.get_object() : into.emplace_object();
  object.reserve(members.size());
  for (std::size_t i = 0; i < members.size(); ++i)
    if (values[i].is_null())
      object.erase(members[i]);
    else
      object[members[i]] = rel::as_json(values[i]);
  if (values.size() == members.size()) return;
  if (auto others = rel::as_json(values.back()); others.is_object())
    for (auto& member : others.get_object())
      object.emplace(member.key(), std::move(member.value()));
}

rel::expr evaluated(query::expr tree, std::vector<column_binding> variables, bool as_truth,
                    std::uint32_t number) {
  rel::expression made{.is = rel::expression::form::call, .index = number};
  for (const auto& variable : variables)
    made.args.insert(made.args.end(), variable.columns.begin(), variable.columns.end());
  const auto callee = std::make_shared<const evaluation>(evaluation{{"#evaluate",
                                                                     {0, rel::any_count},
                                                                     rel::always<rel::type::any>,
                                                                     evaluate_row,
                                                                     rel::takes_nulls},
                                                                    std::move(tree),
                                                                    std::move(variables),
                                                                    as_truth});
  made.callee = callee.get();
  made.owned = callee;
  return finish(std::move(made));
}

constexpr rel::function both_or_neither_boolean = test_named("#alike", [](const rel::call& in) {
  return rel::value::boolean(is_boolean(in[0]) == is_boolean(in[1]));
});

constexpr rel::function have_an_order = test_named("#comparable", [](const rel::call& in) {
  return rel::value::boolean(are_ordered(in[0], in[1]));
});

constexpr rel::function items_differ = test_named(
    "#differ", [](const rel::call& in) { return rel::value::boolean(!same_group(in[0], in[1])); });

constexpr rel::function may_start_with = test_named(
    "#may start with",
    [](const rel::call& in) {
      return rel::value::boolean(!in[0].is_text() || !in[1].is_text() ||
                                 in[0].bytes().starts_with(in[1].bytes()));
    },
    rel::takes_nulls);

// No document holds an interval.
constexpr rel::function apart_from_numbers{
    "#as an item", {1}, rel::like_first, [](const rel::call& in) {
      return is_boolean(in[0]) ? rel::value::of_interval({.micros = in[0].bits()}) : in[0];
    }};

constexpr rel::function checked_number{
    "#as a number", {1}, rel::like_first, [](const rel::call& in) {
      if (!is_number(in[0])) in.refuse(0, "a number");
      return in[0];
    }};

constexpr rel::function checked_key{
    "#as a key", {1}, rel::like_first, [](const rel::call& in) {
      if (!in.memo.has_value()) in.memo = in[0].is_text();
      if (std::any_cast<bool>(in.memo) ? !in[0].is_text() : !is_number(in[0]))
        in.refuse(0, "numbers alone or strings alone");
      return in[0];
    }};

}  // namespace millrace::document
