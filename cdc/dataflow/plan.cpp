#include "cdc/dataflow/plan.hpp"

#include <numeric>

#include "engine/query/optimiser/passes.hpp"
#include "engine/query/tree.hpp"

namespace millrace::relational::dataflow {
namespace {

bool can_change(const expr& tree) {
  bool found = false;
  if (tree)
    each_part(tree, [&](const expression& part) {
      found |= part.is == expression::form::subquery || is_clock(part);
    });
  return found;
}

void require_supported(const node& at) {
  constexpr auto start = "line 1, column 1";
  if (const auto* all = at.as<union_all>(); all != nullptr && all->working)
    query::fail(errc::bad_sql,
                "a view cannot recur; keep the rows in a view, and recur in a query or a live "
                "query over it",
                start);
  std::vector<expr> counts;
  if (const auto* cut = at.as<sort>()) counts = {cut->limit, cut->offset};
  if (const auto* over = at.as<window>())
    for (const auto& each : over->calls)
      counts.insert(counts.end(), {each.frame.start.offset, each.frame.end.offset});
  if (std::ranges::any_of(counts, can_change))
    query::fail(errc::bad_sql,
                "in a view, a LIMIT, an OFFSET or a frame must be a constant; compare "
                "row_number() with what changes",
                start);
}

// A subquery's value is a constant to a query, but it changes under a view. So it is joined in.
void join_subqueries(plan& within, node& at) {
  for (auto& input : at.inputs) join_subqueries(within, input);
  std::map<std::size_t, expr> joined_in;
  const auto as_joined = [&](const expr& part) -> expr {
    if (part->is != expression::form::subquery) return nullptr;
    auto& column = joined_in[part->index];
    if (column) return column;
    column = column_expr(within.new_column(), part->result);
    const renaming read{within.shared[part->index].value.value_or(0), column->index};
    at.inputs[0] =
        joined({join::form::left}, std::move(at.inputs[0]), {reference{part->index, {read}}});
    return column;
  };
  each_expression(at, [&](expr& tree) { tree = rewrite(tree, as_joined); });
}

}  // namespace

std::shared_ptr<const circuit_plan> plan_circuit(plan bound) {
  const auto made = std::make_shared<circuit_plan>(std::move(bound));
  auto& tree = made->tree;
  const auto each_operator = [&](function_ref<void(const node&)> visit) {
    each_tree(tree, [&](node& root) { each_node(std::as_const(root), visit); });
  };
  if (!tree.parameters.empty())
    query::fail(errc::query_unknown_variable, "a view takes no parameters; write the value itself",
                tree.parameters.front()->place);
  each_operator([](const node& at) { require_supported(at); });
  each_tree(tree, [](node& root) { flatten_unions(root); });
  require_low(tree);
  trace_lineage(*made);
  each_tree(tree, [&](node& root) { join_subqueries(tree, root); });
  each_tree(tree, [&](node& root) { remove_nesting(tree, root); });
  each_tree(tree, [&](node& root) { push_filters(tree, root); });

  tree.result.push_back({"", made->order});
  tree.result.push_back({"", made->name});
  prune_columns(tree);
  each_tree(tree, [&](node& root) {
    isolate_clock(tree, root);
    arrange_joins(tree, root);
  });
  prune_columns(tree);
  tree.result.resize(tree.result.size() - 2);

  each_operator([&](const node& at) {
    if (const auto* read = at.as<scan>())
      made->inputs.push_back({read->source, {tree.sources[read->source], at.outputs}});
    made->reads_clock |= reads_clock(at);
  });
  made->spare = tree.new_column();
  node given{working_rows{}};
  given.outputs.resize(tree.columns);
  std::iota(given.outputs.begin(), given.outputs.end(), 0);
  made->given_rows = tree.share(std::move(given));
  return made;
}

}  // namespace millrace::relational::dataflow
