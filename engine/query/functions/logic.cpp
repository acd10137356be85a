// Comparisons, tests, and choices among values. AND, OR, CASE and COALESCE belong to the evaluator,
// since they leave operands unevaluated.
#include <array>

#include "engine/query/functions/function.hpp"

namespace millrace::relational {
namespace {

constexpr auto a_boolean = always<type::boolean>;

constexpr function comparison(std::string_view name, std::uint8_t orders) {
  const auto apply = [](const call& in) {
    return value::boolean(holds_for(in.callee.orders, compare(in[0], in[1])));
  };
  return {name, {2}, a_boolean, apply, takes_times, nullptr, orders};
}

template <bool Greatest>
value extreme_of(const call& in) {
  value best{};
  for (const auto next : in.args)
    if (best.is_null() || (!next.is_null() && (compare(next, best) > 0) == Greatest)) best = next;
  return best;
}

value type_name(const call& in) {
  switch (in[0].type()) {
    case kind::null: return value::text("null");
    case kind::boolean:
    case kind::integer: return value::text("integer");
    case kind::decimal:
    case kind::wide_decimal: return value::text("real");
    case kind::array: return value::text("array");
    case kind::object: return value::text("object");
    default: return value::text("text");
  }
}

constexpr auto logic_table = std::to_array<function>({
    comparison("=", if_equal),
    comparison("<>", if_less | if_greater),
    comparison("<", if_less),
    comparison("<=", if_less | if_equal),
    comparison(">", if_greater),
    comparison(">=", if_greater | if_equal),
    {"is not distinct from",
     {2},
     a_boolean,
     [](const call& in) { return value::boolean(equal(in[0], in[1])); },
     takes_nulls | takes_times},
    {"groups with",
     {2},
     a_boolean,
     [](const call& in) { return value::boolean(same_group(in[0], in[1])); },
     takes_nulls | takes_times},
    {"is null",
     {1},
     a_boolean,
     [](const call& in) { return value::boolean(in[0].is_null()); },
     takes_nulls | takes_times},
    {"is not null",
     {1},
     a_boolean,
     [](const call& in) { return value::boolean(!in[0].is_null()); },
     takes_nulls | takes_times},
    {"is true",
     {1},
     a_boolean,
     [](const call& in) { return value::boolean(is_true(in[0])); },
     takes_nulls},
    {"#not", {1}, a_boolean, [](const call& in) { return value::boolean(!is_true(in[0])); }},
    {"greatest", {1, any_count}, common_type, extreme_of<true>, takes_nulls | unifies},
    {"least", {1, any_count}, common_type, extreme_of<false>, takes_nulls | unifies},
    {"max", {2, any_count}, common_type, extreme_of<true>, unifies},
    {"min", {2, any_count}, common_type, extreme_of<false>, unifies},
    {"nullif",
     {2},
     like_first,
     [](const call& in) { return equal(in[0], in[1]) ? value{} : in[0]; },
     takes_nulls | unifies},
    {"typeof", {1}, always<type::text>, type_name, takes_nulls},
});

}  // namespace

std::span<const function> logic_functions() {
  return logic_table;
}

}  // namespace millrace::relational
