// Most subqueries read their outer row only in a filter. That filter can rise through the subquery,
// and become the condition of an ordinary join.
#include "engine/query/optimiser/conditions.hpp"
#include "engine/query/optimiser/correlation.hpp"
#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

// Each function that fails may leave its node half changed, so it works on a copy.
class filter_lifter {
public:
  filter_lifter(plan& within, column_set outer) : plan_{within}, outer_{std::move(outer)} {}

  /// Moves every condition that reads an outer column to `lifted`.
  bool lift(node& at, std::vector<expr>& lifted) {
    auto* how = at.as<join>();
    const bool is_inner = how != nullptr && how->is == join::form::inner;
    std::vector<expr> rising;
    for (auto& input : at.inputs) {
      const auto before = rising.size();
      if (!lift(input, rising) ||
          (rising.size() > before && &input != at.inputs.data() && !is_inner))
        return false;
    }
    if (auto* own = at.as<filter>(); own != nullptr || is_inner)
      for (auto& one : take_if(own != nullptr ? own->conditions : how->conditions,
                               [&](const expr& test) { return reads_any(test, outer_); }))
        rising.push_back(std::move(one));
    if (reads_outer(at) || (!rising.empty() && !rise_through(at, rising))) return false;
    lifted.insert(lifted.end(), rising.begin(), rising.end());
    return true;
  }

  /// The same, for an aggregate with no keys, which then gives no row where it had no input.
  bool lift_from_total(node& at, std::vector<expr>& lifted) {
    return !reads_outer(at) && lift(at.inputs[0], lifted) && add_keys(at, lifted);
  }

private:
  bool reads_outer(const node& at) const {
    bool reads = false;
    each_expression(at, [&](const expr& tree) { reads |= reads_any(tree, outer_); });
    return reads;
  }

  bool rise_through(node& at, std::vector<expr>& rising) {
    if (const auto* how = at.as<join>()) return how->is != join::form::full;
    if (const auto* grouped = at.as<aggregate>())
      return !grouped->keys.empty() && add_keys(at, rising);
    const auto* order = at.as<sort>();
    auto* over = at.as<window>();
    if (over == nullptr && (order == nullptr || !order->cuts()))
      return at.as<union_all>() == nullptr;
    std::vector<expr> partition;
    if (!each_key(at, rising, [&](const expr& key) { return partition.emplace_back(key); }))
      return false;
    if (over != nullptr)
      over->partition.insert(over->partition.end(), partition.begin(), partition.end());
    else
      cut_each_partition(plan_, at, std::move(partition));
    return true;
  }

  // One outer value must match one group, and `=` finds true equal to 1 where GROUP BY does not.
  bool add_keys(node& at, std::vector<expr>& rising) {
    return each_key(at, rising, [&](const expr& key) {
      const auto id = plan_.new_column();
      at.as<aggregate>()->keys.push_back({id, call_expr("#boolean as number", {key})});
      return column_expr(id, key->result, key->name);
    });
  }

  // Only an equality picks whole groups. Its inner side is replaced by what `keep` returns for it.
  bool each_key(const node& at, std::vector<expr>& rising,
                function_ref<expr(const expr&)> keep) const {
    const auto inner = columns_given(plan_, at.inputs[0]);
    for (auto& test : rising) {
      if (!reads_any(test, inner)) continue;
      const auto sides = sides_of(test, inner);
      if (!sides) return false;
      test = call_expr(*test->callee, {keep((*sides)[0]), (*sides)[1]}, test->place);
    }
    return true;
  }

  plan& plan_;
  column_set outer_;
};

bool works_row_by_row(const node& at) {
  return at.as<project>() != nullptr || at.as<filter>() != nullptr || at.as<unnest>() != nullptr ||
         at.as<expand>() != nullptr;
}

// EXISTS is not changed by a LIMIT of 1 or more.
void drop_needless_limit(node& rows) {
  auto* below = &rows;
  while (below->as<project>() != nullptr) below = below->inputs.data();
  const auto* cut = below->as<sort>();
  if (cut != nullptr && !cut->offset && cut->limit && cut->limit->constant.bits() > 0)
    lift_input(*below);
}

void untie(plan& within, node& at) {
  auto& how = *at.as<join>();
  auto& right = at.inputs[1];
  std::erase_if(how.conditions, [](const expr& one) {
    return one->is == expression::form::constant && is_true(one->constant);
  });
  const bool has_own_conditions = !how.conditions.empty();
  if (how.is == join::form::left && !has_own_conditions && gives_one_row(right))
    how.is = join::form::inner;
  const bool is_product = how.is == join::form::inner && !has_own_conditions;
  if (is_product && right.as<one_row>() != nullptr) return lift_input(at);
  auto outer = correlated_columns(within, at);
  if (outer.empty()) return;
  if (is_product && works_row_by_row(right)) {
    auto above = std::move(right);
    right = std::move(above.inputs[0]);
    untie(within, at);
    above.inputs[0] = std::move(at);
    at = std::move(above);
    return;
  }
  if (how.is == join::form::mark && !has_own_conditions) drop_needless_limit(right);

  filter_lifter lifter{within, std::move(outer)};
  auto changed = right;
  std::vector<expr> lifted;
  const bool is_total = is_product && gives_one_row(right);
  if (!(is_total ? lifter.lift_from_total(changed, lifted) : lifter.lift(changed, lifted))) return;
  right = std::move(changed);
  how.conditions.insert(how.conditions.end(), lifted.begin(), lifted.end());
  if (!is_total) return;
  how.is = join::form::left;
  stack(at, results_for_no_rows(within, *right.as<aggregate>()));
}

}  // namespace

void lift_correlation(plan& within, node& root) {
  for (auto& input : root.inputs) lift_correlation(within, input);
  if (root.as<join>() != nullptr) untie(within, root);
}

}  // namespace millrace::relational
