// The general way. The *domain* is the distinct values of the outer columns that a subquery reads.
// It is joined in at the subquery's leaves, and each operator then keeps its rows apart by those
// values. The result is joined back to the outer rows.
#include "engine/query/optimiser/correlation.hpp"
#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

// For each outer column in order, the column that holds it.
using domain_columns = std::vector<column_id>;

std::vector<expr> same_values(std::span<const column_id> a, std::span<const column_id> b) {
  std::vector<expr> tests;
  tests.reserve(a.size());
  for (std::size_t i = 0; i < a.size(); ++i)
    tests.push_back(call_expr("groups with", {column_expr(a[i]), column_expr(b[i])}));
  return tests;
}

node read_unrenamed(std::size_t shared, const column_set& columns) {
  reference read{shared};
  for (const auto id : columns) read.columns.push_back({id, id});
  return {std::move(read)};
}

class domain_pusher {
public:
  /// Makes `left` shared, since the domain reads it too.
  domain_pusher(plan& within, node& left, column_set outer)
      : plan_{within}, outer_{std::move(outer)} {
    remove_correlation(within, left);
    const auto given = columns_given(within, left);
    const auto shared_left = within.share(std::move(left));
    left = read_unrenamed(shared_left, given);
    auto rows = read_unrenamed(shared_left, outer_);
    aggregate distinct;
    for (const auto id : outer_)
      distinct.keys.push_back({stored_.emplace_back(within.new_column()), column_expr(id)});
    stack(rows, std::move(distinct));
    shared_ = within.share(std::move(rows));
  }

  domain_columns push(node& at) {
    if (!overlap(outer_columns(plan_, at), outer_)) {
      auto own = new_columns();
      at = joined({}, read_domain(own), std::move(at));
      return own;
    }
    if (auto* all = at.as<union_all>()) return push_into_each(*all, at);
    auto own = push(at.inputs[0]);
    const auto renamed = renaming_to(own);
    const auto rename = [&](node& one) {
      each_expression(one, [&](expr& tree) { tree = substitute(tree, renamed); });
    };
    rename(at);
    if (auto* how = at.as<join>()) {
      if (how->is == join::form::full) return push_into_both(*how, at, own);
      // The right input now reads the left's columns, which is a smaller case of the same problem.
      each_node(at.inputs[1], rename);
    }
    if (auto* grouped = at.as<aggregate>()) return add_keys(*grouped, at, own);
    std::vector<expr> partition;
    for (const auto id : own) partition.push_back(column_expr(id));
    if (auto* over = at.as<window>())
      over->partition.insert(over->partition.end(), partition.begin(), partition.end());
    if (const auto* order = at.as<sort>(); order != nullptr && order->cuts())
      cut_each_partition(plan_, at, std::move(partition));
    return own;
  }

private:
  domain_columns new_columns() {
    domain_columns ids(outer_.size());
    for (auto& id : ids) id = plan_.new_column();
    return ids;
  }

  node read_domain(const domain_columns& into) const {
    reference read{shared_};
    for (std::size_t i = 0; i < into.size(); ++i) read.columns.push_back({stored_[i], into[i]});
    return {std::move(read)};
  }

  substitution renaming_to(const domain_columns& own) const {
    substitution renamed;
    for (auto next = own.begin(); const auto id : outer_) renamed[id] = column_expr(*next++);
    return renamed;
  }

  domain_columns push_into_each(union_all& all, node& at) {
    for (std::size_t i = 0; i < at.inputs.size(); ++i)
      std::ranges::copy(push(at.inputs[i]), std::back_inserter(all.of_inputs[i]));
    auto own = new_columns();
    all.columns.insert(all.columns.end(), own.begin(), own.end());
    return own;
  }

  domain_columns push_into_both(join& how, node& at, const domain_columns& of_left) {
    const auto of_right = push(at.inputs[1]);
    std::ranges::copy(same_values(of_left, of_right), std::back_inserter(how.conditions));
    auto own = new_columns();
    project either;
    for (std::size_t i = 0; i < own.size(); ++i)
      either.columns.push_back(
          {own[i], coalesce_expr({column_expr(of_left[i]), column_expr(of_right[i])})});
    stack(at, std::move(either));
    return own;
  }

  domain_columns add_keys(aggregate& grouped, node& at, const domain_columns& of_input) {
    const bool is_total = grouped.keys.empty();
    auto keys = new_columns();
    for (std::size_t i = 0; i < keys.size(); ++i)
      grouped.keys.push_back({keys[i], column_expr(of_input[i])});
    if (!is_total) return keys;
    auto filled = results_for_no_rows(plan_, grouped);
    auto own = new_columns();
    at = joined({join::form::left, same_values(own, keys)}, read_domain(own), std::move(at));
    stack(at, std::move(filled));
    return own;
  }

  plan& plan_;
  column_set outer_;
  domain_columns stored_;
  std::size_t shared_;
};

}  // namespace

void remove_correlation(plan& within, node& root) {
  if (const auto outer = correlated_columns(within, root); !outer.empty()) {
    const auto own = domain_pusher{within, root.inputs[0], outer}.push(root.inputs[1]);
    std::ranges::copy(same_values({&*outer.begin(), outer.size()}, own),
                      std::back_inserter(root.as<join>()->conditions));
    // A filter that stood on an outer row can now be a join's condition, which may end a
    // dependence.
    lift_correlation(within, root.inputs[1]);
    push_filters(within, root.inputs[1]);
  }
  for (auto& input : root.inputs) remove_correlation(within, input);
}

}  // namespace millrace::relational
