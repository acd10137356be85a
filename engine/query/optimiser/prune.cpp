// Drops the columns and the operators that nothing reads.
#include <ranges>

#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

template <class T>
void keep_at(std::vector<T>& items, const std::vector<bool>& is_kept) {
  std::vector<T> kept;
  for (std::size_t i = 0; i < items.size(); ++i)
    if (is_kept[i]) kept.push_back(std::move(items[i]));
  items = std::move(kept);
}

// For an operator whose `rows` each have an entry for each of its `columns`.
void keep_columns(std::vector<column_id>& columns, auto& rows, const column_set& needed) {
  std::vector<bool> is_kept;
  is_kept.reserve(columns.size());
  for (const auto id : columns) is_kept.push_back(needed.contains(id));
  keep_at(columns, is_kept);
  for (auto& row : rows) keep_at(row, is_kept);
}

// Returns whether the operator is still of use.
bool drop_unread(node& at, const column_set& needed) {
  const auto keep = [&](auto& items, const auto& id_of) {
    std::erase_if(items,
                  [&](const auto& item) { return !needed.contains(std::invoke(id_of, item)); });
    return !items.empty();
  };
  if (auto* computed = at.as<project>()) return keep(computed->columns, &definition::id);
  if (auto* over = at.as<window>())
    return keep(over->calls, [](const window_call& each) { return each.call.id; });
  if (const auto* how = at.as<join>()) return !how->mark || needed.contains(*how->mark);
  if (auto* grouped = at.as<aggregate>()) keep(grouped->calls, &aggregate_call::id);
  if (auto* read = at.as<reference>()) keep(read->columns, &renaming::to);
  if (auto* listed = at.as<expand>()) keep_columns(listed->columns, listed->variants, needed);
  if (auto* all = at.as<union_all>(); all != nullptr && !all->working)
    keep_columns(all->columns, all->of_inputs, needed);
  return true;
}

class pruner {
public:
  explicit pruner(const plan& within) : of_shared(within.shared.size()), plan_{within} {}

  /// `needed` may also have columns that are made elsewhere.
  void prune(node& at, const column_set& needed) {
    while (!drop_unread(at, needed)) lift_input(at);
    const auto* all = at.as<union_all>();
    const bool passes_columns = all == nullptr && at.as<aggregate>() == nullptr;
    auto read = passes_columns ? needed : column_set{};
    each_expression(at, [&](const expr& tree) { add_columns(tree, read); });
    if (const auto* shared = at.as<reference>())
      for (const auto& column : shared->columns) of_shared[shared->shared].insert(column.from);

    auto given = columns_made(plan_, at);
    const auto* how = at.as<join>();
    for (std::size_t i = 0; i < at.inputs.size(); ++i) {
      if (all != nullptr) read = {all->of_inputs[i].begin(), all->of_inputs[i].end()};
      prune(at.inputs[i], read);
      if (passes_columns && (i == 0 || how->gives_pairs()))
        given.insert(at.inputs[i].outputs.begin(), at.inputs[i].outputs.end());
    }
    at.outputs.clear();
    // A recursion stores all its columns.
    const bool is_fixed = at.as<working_rows>() != nullptr;
    std::ranges::copy_if(given, std::back_inserter(at.outputs),
                         [&](column_id id) { return is_fixed || needed.contains(id); });
  }

  std::vector<column_set> of_shared;

private:
  const plan& plan_;
};

}  // namespace

void prune_columns(plan& whole) {
  pruner columns{whole};
  column_set result;
  for (const auto& column : whole.result) result.insert(column.id);
  columns.prune(whole.root, result);
  const auto order = shared_in_order(whole);
  for (const auto next : std::views::reverse(order)) {
    auto& [root, value] = whole.shared[next];
    auto needed = columns.of_shared[next];
    if (value) needed.insert(*value);
    columns.prune(root, needed);
  }
}

void flatten_unions(node& root) {
  for (auto& input : root.inputs) flatten_unions(input);
  auto* outer = root.as<union_all>();
  auto* inner = outer != nullptr && !outer->working ? root.inputs[0].as<union_all>() : nullptr;
  if (inner == nullptr || inner->working || inner->columns != outer->of_inputs[0]) return;
  inner->columns = outer->columns;
  inner->of_inputs.push_back(outer->of_inputs[1]);
  root.inputs[0].inputs.push_back(std::move(root.inputs[1]));
  lift_input(root);
}

}  // namespace millrace::relational
