// A circuit keeps its joins' inputs, so their order cannot follow the data. It is the written one,
// except that each table waits until a condition ties it to those before.
#include "cdc/dataflow/plan.hpp"
#include "engine/query/optimiser/conditions.hpp"

namespace millrace::relational::dataflow {
namespace {

bool is_inner_join(const node& at) {
  const auto* how = at.as<join>();
  return how != nullptr && how->is == join::form::inner;
}

void take_apart(node at, std::vector<node>& tables, std::vector<expr>& conditions) {
  if (!is_inner_join(at)) return tables.push_back(std::move(at));
  std::ranges::copy(at.as<join>()->conditions, std::back_inserter(conditions));
  for (auto& input : at.inputs) take_apart(std::move(input), tables, conditions);
}

void choose_keys(const plan& within, node& at) {
  auto& how = *at.as<join>();
  const auto left = columns_given(within, at.inputs[0]);
  std::erase_if(how.conditions, [&](const expr& test) {
    const auto sides = sides_of(test, left);
    if (sides) how.keys.push_back({(*sides)[0], (*sides)[1], test});
    return sides.has_value();
  });
}

void join_in_turn(const plan& within, node& at) {
  std::vector<node> tables;
  std::vector<expr> conditions;
  take_apart(std::move(at), tables, conditions);
  for (auto& table : tables) arrange_joins(within, table);
  at = std::move(tables.front());
  tables.erase(tables.begin());
  while (!tables.empty()) {
    const auto so_far = columns_given(within, at);
    const auto fits = [&](const node& table, const expr& test) {
      auto both = columns_given(within, table);
      both.insert(so_far.begin(), so_far.end());
      return std::ranges::includes(both, columns_of(test));
    };
    const auto tie = [&](const node& table) {
      int strongest = 0;
      for (const auto& test : conditions)
        if (fits(table, test)) strongest = std::max(strongest, sides_of(test, so_far) ? 2 : 1);
      return strongest;
    };
    const auto next = std::ranges::max_element(tables, {}, tie);
    auto tests = take_if(conditions, [&](const expr& test) { return fits(*next, test); });
    at = joined({join::form::inner, std::move(tests)}, std::move(at), std::move(*next));
    choose_keys(within, at);
    tables.erase(next);
  }
}

}  // namespace

void arrange_joins(const plan& within, node& root) {
  if (is_inner_join(root)) return join_in_turn(within, root);
  for (auto& input : root.inputs) arrange_joins(within, input);
  if (root.as<join>() != nullptr) choose_keys(within, root);
}

}  // namespace millrace::relational::dataflow
