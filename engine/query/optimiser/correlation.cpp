#include "engine/query/optimiser/correlation.hpp"

namespace millrace::relational {

column_set correlated_columns(const plan& within, const node& at) {
  column_set read;
  const auto outer = at.as<join>() != nullptr ? outer_columns(within, at.inputs[1]) : column_set{};
  if (!outer.empty())
    std::ranges::set_intersection(outer, columns_given(within, at.inputs[0]),
                                  std::inserter(read, read.end()));
  return read;
}

void cut_each_partition(plan& within, node& at, std::vector<expr> partition) {
  const auto cut = *at.as<sort>();
  const auto zero = constant_expr(value::integer(0));
  const auto number = within.new_column();
  auto place = column_expr(number, type::integer, "row_number");
  std::vector<expr> conditions;
  if (cut.offset) {
    place = call_expr("-", {place, call_expr("greatest", {cut.offset, zero})});
    conditions.push_back(call_expr(">", {place, zero}));
  }
  if (cut.limit && !cut.offset && cut.limit->is == expression::form::constant)
    conditions.push_back(call_expr("<=", {place, cut.limit}));
  else if (cut.limit)
    conditions.push_back(connect(
        expression::form::any,
        std::array{call_expr("<=", {place, cut.limit}), call_expr("<", {cut.limit, zero})}));
  at.form =
      window{std::move(partition), cut.keys, {{window_call::form::row_number, {.id = number}}}};
  stack_filter(at, std::move(conditions));
}

project results_for_no_rows(plan& within, aggregate& form) {
  project filled;
  for (auto& call : form.calls) {
    arena memory;
    const auto state = call.callee->start(memory);
    state->resize(1);
    const auto result = state->result(0, memory);
    if (result.is_null()) continue;
    const auto outer_id = std::exchange(call.id, within.new_column());
    filled.columns.push_back(
        {outer_id, coalesce_expr({column_expr(call.id, type::any, std::string{call.callee->name}),
                                  constant_expr(result)})});
  }
  return filled;
}

}  // namespace millrace::relational
