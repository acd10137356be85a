#include <fmt/format.h>

#include "engine/query/optimiser/passes.hpp"
#include "engine/query/tree.hpp"

namespace millrace::relational {
namespace {

void each_shared_read(const node& one, function_ref<void(std::size_t)> visit) {
  if (const auto* read = one.as<reference>()) visit(read->shared);
  each_expression(one, [&](const expr& tree) {
    each_part(tree, [&](const expression& part) {
      if (part.is == expression::form::subquery) visit(part.index);
    });
  });
}

std::size_t height_of(const node& root, std::span<const std::size_t> of_shared) {
  std::size_t below = 0;
  each_shared_read(root, [&](std::size_t shared) { below = std::max(below, of_shared[shared]); });
  for (const auto& input : root.inputs) below = std::max(below, height_of(input, of_shared));
  return below + 1;
}

premises optimise(plan& bound, const optimiser_inputs& inputs) {
  const auto each_tree = [&](function_ref<void(node&)> pass) {
    relational::each_tree(bound, [&](node& root) {
      if (&root != &bound.root) inputs.services.context.interrupt();
      pass(root);
    });
  };
  each_tree([](node& root) { flatten_unions(root); });
  require_low(bound);
  each_tree([&](node& root) {
    push_limits(bound, root);
    remove_nesting(bound, root);
  });
  each_tree([&](node& root) { push_filters(bound, root); });
  prune_columns(bound);
  each_tree([](node& root) { fuse_filters(root); });

  estimator sizes{bound, inputs};
  each_tree([&](node& root) { order_joins(bound, root, sizes); });
  each_tree([&](node& root) {
    read_index_ends(bound, root, sizes);
    stream_under_limits(bound, root, sizes);
    choose_join_keys(bound, root, sizes);
  });
  prune_columns(bound);
  each_tree([&](node& root) { choose_access(bound, root, sizes); });
  return sizes.relied_on();
}

}  // namespace

void each_tree(plan& whole, function_ref<void(node&)> pass) {
  for (const auto shared : shared_in_order(whole)) pass(whole.shared[shared].root);
  pass(whole.root);
}

void require_low(const plan& whole) {
  constexpr std::size_t most = 500;
  std::vector<std::size_t> heights(whole.shared.size());
  for (const auto shared : shared_in_order(whole))
    heights[shared] = height_of(whole.shared[shared].root, heights);
  if (height_of(whole.root, heights) > most)
    query::fail(errc::query_too_deep,
                fmt::format("the query has more than {} steps in a row; split it", most),
                "line 1, column 1");
}

void remove_nesting(plan& within, node& root) {
  lift_correlation(within, root);
  push_filters(within, root);
  remove_correlation(within, root);
}

std::vector<std::size_t> shared_in_order(const plan& whole) {
  std::vector<std::size_t> order;
  std::vector<bool> entered(whole.shared.size());
  std::vector<std::pair<std::size_t, bool>>
      pending;  // With whether its own reads have been listed.
  const auto list_reads = [&](const node& root) {
    each_node(root, [&](const node& one) {
      each_shared_read(one, [&](std::size_t shared) { pending.emplace_back(shared, false); });
    });
  };
  for (list_reads(whole.root); !pending.empty();) {
    const auto [shared, is_listed] = pending.back();
    pending.pop_back();
    if (is_listed) order.push_back(shared);
    if (entered[shared]) continue;
    entered[shared] = true;
    pending.emplace_back(shared, true);
    list_reads(whole.shared[shared].root);
  }
  return order;
}

bool premises::still_hold(sqlite::connection& db) const {
  return std::ranges::all_of(
             sizes, [&](const auto& size) { return size.second.is_near({db, *size.first}); }) &&
         std::ranges::all_of(probes, [&](const auto& probe) {
           return db.query(probe.first).step() == probe.second;
         });
}

std::shared_ptr<const plan> adaptive_plan::fitted(const optimiser_inputs& inputs) const {
  auto latest = latest_.load();
  if (!latest || !latest->rests_on.still_hold(inputs.db)) {
    const auto made = std::make_shared<fitting>(bound_);
    made->rests_on = optimise(made->optimised, inputs);
    latest_ = latest = made;
  }
  return {latest, &latest->optimised};
}

}  // namespace millrace::relational
