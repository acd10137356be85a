// Does less work where only a few rows are wanted.
#include <ranges>

#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

// Whether it gives each row of its first input exactly once.
bool only_adds_columns(const node& at) {
  const auto* how = at.as<join>();
  if (how == nullptr) return at.as<project>() != nullptr;
  return how->mark || (how->is == join::form::left && gives_at_most_one_row(at.inputs[1]));
}

bool has_keys_in(const sort& order, const column_set& columns) {
  return std::ranges::all_of(order.keys, [&](const sort_key& key) {
    return !key.key->varies || std::ranges::includes(columns, columns_of(key.key));
  });
}

// The operators from `top` down to a scan whose rows can flow through them in order, with the input
// that each is entered by. The scan has `column`, if that is set.
using row_route = std::vector<std::pair<node*, std::size_t>>;

std::optional<row_route> route_to_scan(const plan& within, node& top,
                                       std::optional<column_id> column) {
  row_route route;
  for (auto* at = &top;; at = &at->inputs[route.back().second]) {
    route.emplace_back(at, 0);
    if (at->as<scan>() != nullptr) return route;
    const auto* how = at->as<join>();
    if (how == nullptr ? at->as<project>() == nullptr && at->as<filter>() == nullptr &&
                             at->as<unnest>() == nullptr
                       : how->is == join::form::full)
      return std::nullopt;
    if (how != nullptr && how->is == join::form::inner)
      route.back().second =
          (column ? columns_given(within, at->inputs[1]).contains(*column) : how->builds_left) ? 1
                                                                                               : 0;
  }
}

void stream_into(const plan& within, node& at, estimator& sizes) {
  constexpr double least_saving = 4;
  auto& cut = *at.as<sort>();
  const auto route = route_to_scan(within, at.inputs[0],
                                   cut.keys.empty() ? std::nullopt : as_column(cut.keys[0].key));
  if (!route) return;
  const bool has_joins = std::ranges::any_of(
      *route, [](const auto& step) { return step.first->template as<join>() != nullptr; });
  const bool reorders = std::ranges::count(*route, 1, &row_route::value_type::second) > 0;
  if (reorders && sizes.largest_table() <= small_table && !sizes.inputs.refuses_full_scan()) return;
  auto& source = *route->back().first->as<scan>();
  const auto tests = sizes.tests_for(source);
  if (has_joins && (cut.rows_wanted() * least_saving > at.inputs[0].rows ||
                    (sizes.inputs.refuses_full_scan() && !tests.searches())))
    return;
  const auto [terms, disorder] = tests.order_for(cut.keys);
  if (terms.empty() && !cut.keys.empty()) return;

  source.order.assign(cut.keys.begin(), cut.keys.begin() + std::ssize(terms));
  if (route->size() == 1) source.limit = cut.limit;
  if (terms.size() == cut.keys.size() && disorder == 0)
    cut.keys.clear();
  else
    cut.presorted_within = disorder;
  // From the bottom, since a swap moves what is under it.
  for (const auto& [step, input] : std::views::reverse(*route)) {
    auto* how = step->as<join>();
    if (how == nullptr) continue;
    if (input == 1) std::swap(step->inputs[0], step->inputs[1]);
    how->builds_left = false;
    how->keeps_order = true;
  }
}

// The order whose first row has the result of `min` or `max`.
std::optional<sort_key> order_of_extreme(const aggregate_call& call) {
  const auto name = call.callee->name;
  if ((name != "min" && name != "max") || call.only_if || !as_column(call.args[0]))
    return std::nullopt;
  return sort_key{call.args[0], name == "max", false};
}

// The row at each end is among the rows, so the aggregates of those few rows are the answer.
void read_ends(plan& within, node& at, const estimator& sizes) {
  constexpr std::size_t most = 8;
  auto& calls = at.as<aggregate>()->calls;
  if (calls.empty() || calls.size() > most) return;
  const auto tests = sizes.tests_for(*at.inputs[0].as<scan>());
  node ends{union_all{}};
  std::vector<column_id> read;
  for (const auto& call : calls) {
    const auto key = order_of_extreme(call);
    if (!key || tests.order_for({&*key, 1}).first.empty()) return;
    read.push_back(key->key->index);
    stack(ends.inputs.emplace_back(at.inputs[0]), sort{{*key}, constant_expr(value::integer(1))});
  }
  auto& all = *ends.as<union_all>();
  all.of_inputs.assign(calls.size(), read);
  for (auto& call : calls)
    call.args[0] = column_expr(all.columns.emplace_back(within.new_column()), call.args[0]->result,
                               call.args[0]->name);
  at.inputs[0] = std::move(ends);
}

}  // namespace

void push_limits(const plan& within, node& root) {
  if (auto* cut = root.as<sort>(); cut != nullptr && cut->cuts()) {
    auto* below = root.inputs.data();
    bool passes_join = false;
    for (; only_adds_columns(*below) && has_keys_in(*cut, columns_given(within, below->inputs[0]));
         below = below->inputs.data())
      passes_join |= below->as<join>() != nullptr;
    if (passes_join) {
      stack(*below, *cut);
      cut->limit = cut->offset = nullptr;  // A join may change the order, so that stays here too.
    }
  }
  for (auto& input : root.inputs) push_limits(within, input);
}

void read_index_ends(plan& within, node& root, const estimator& sizes) {
  each_node(root, [&](node& at) {
    const auto* grouped = at.as<aggregate>();
    if (grouped != nullptr && grouped->keys.empty() && at.inputs[0].as<scan>() != nullptr)
      read_ends(within, at, sizes);
  });
}

void stream_under_limits(const plan& within, node& root, estimator& sizes) {
  each_node(root, [&](node& at) {
    if (const auto* cut = at.as<sort>(); cut != nullptr && cut->limit)
      stream_into(within, at, sizes);
  });
}

}  // namespace millrace::relational
