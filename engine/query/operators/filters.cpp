#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

template <bool OrLess>
item equal(const operands& args) {
  const auto a = args.any(0);
  const auto b = args.any(1);
  if (!a || !b) return item::boolean(!a && !b);
  args.run.tick_over(*a);
  return item::boolean((OrLess && compare_items(*a, *b) < 0) || json_equal(*a, *b));
}

item length(const operands& args) {
  const auto value = args.any(0);
  if (!value) return {};
  if (value->is_array()) return item::integer(std::ssize(value->get_array()));
  if (value->is_object()) return item::integer(std::ssize(value->get_object()));
  if (!value->is_string()) return {};
  args.run.tick_over(*value);
  return item::integer(static_cast<std::int64_t>(code_points(text_of(value))));
}

item only_value(const operands& args) {
  const auto [value, more] = first_of(args[0], args.run);
  return more ? item{} : value;
}

}  // namespace

const operator_def filter_equal{"==", {2}, cardinality::one, equal<false>};
const operator_def filter_at_most{"<=", {2}, cardinality::one, equal<true>};
const operator_def filter_length{"length()", bare_operand, cardinality::optional, length};
const operator_def filter_value{"value()", bare_operand, cardinality::optional, only_value};

}  // namespace millrace::query
