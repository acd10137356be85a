#include <algorithm>

#include <fmt/format.h>

#include "engine/query/aggregate.hpp"
#include "engine/query/sql/lowering.hpp"

namespace millrace::select {
namespace {

using query::builtin;
using relational::call_expr;
using relational::choice_expr;
using relational::coalesce_expr;
using relational::function_name;
using bound_terms = std::span<const relational::term>;

// One SQL aggregate, as one or more of the language's own over the rows that count.
class aggregate_call {
public:
  aggregate_call(lowering& within, ast node)
      : within_{within}, node_{node}, at_{within.text.at(node)}, distinct_{node["agg_distinct"]} {
    auto& select = *within.current;
    if (!select.forbids_aggregates.empty())
      at_.fail(
          fmt::format("{} cannot hold an aggregate; test one in HAVING, or compute it in a "
                      "subquery in FROM",
                      select.forbids_aggregates));
    const setting inside{select.forbids_aggregates, "an aggregate"};
    if (!node["agg_star"] || function_name(node) != "count") {
      const auto takes = relational::find_aggregate(function_name(node))->takes;
      relational::check_arity(at_, at_.text, takes, node["args"].items().size());
      value_ = lower(within, node["args"].items().front());
      check_owner(node);
    }
    if (node["agg_filter"]) filter_ = as_condition(within, lower(within, node["agg_filter"]).tree);
  }

  term result(std::string_view name) {
    if (name == "count") return {count(), value_kind::integer};
    if (value_.kind == value_kind::interval)
      within_.refuse(node_, fmt::format("{} of an interval", name), "use extract(epoch from ...)");
    if (name == "avg")
      return {over(distinct_ ? distinct_avg : builtin("$avg"), numeric), value_kind::number};
    if (name == "min" || name == "max") return extreme(name == "max");
    if (name == "sum" || name == "total") return sum(name == "total");
    const bool is_deviation = name == "stddev" || name == "stddev_samp";
    if ((!is_deviation && name != "variance" && name != "var_samp") || distinct_)
      within_.refuse(node_, fmt::format("{}{}", name, distinct_ ? " with DISTINCT" : ""),
                     "use count, sum, total, avg, min, max, variance or stddev");
    return {over(is_deviation ? query::sample_deviation : query::sample_variance, numeric),
            value_kind::number};
  }

private:
  // By the standard, an aggregate of nothing but outer members belongs to the outer SELECT.
  void check_owner(ast node) const {
    bool own = false;
    bool outer = false;
    each_node(*value_.tree, [&](const query::node& each) {
      const auto* used = each.as<query::variable>();
      for (const auto* select = within_.current; used != nullptr && select != nullptr;
           select = select->outer)
        if (has_row(*select, used->slot)) (select == within_.current ? own : outer) = true;
    });
    if (outer && !own)
      within_.refuse(node, "an aggregate of an outer query's members", "move it to that query");
  }

  expr count() {
    if (!value_.tree) return hoisted(builtin("$count"), within_.constant(1, at_));
    return over(distinct_ ? distinct_count : builtin("$count"), present);
  }

  term sum(bool is_total) {
    const auto kind = relational::find_aggregate("sum")->result(std::array{value_.kind});
    term total{over(distinct_ ? distinct_sum : builtin("$sum"), numeric),
               is_total ? value_kind::number : kind};
    if (is_total) return total;
    // Halves can add up to a whole number, whose quotient must still keep its fraction.
    if (kind == value_kind::any && within_.dividing)
      total = combined(within_, std::array{term{over(builtin("$count"), if_fraction)}, total},
                       [](bound_terms parts) {
                         return choice_expr({parts[0].tree, call_expr("#numeric", {parts[1].tree}),
                                             parts[1].tree});
                       });
    const auto unless_empty =
        combined(within_, std::array{term{over(builtin("$count"), present)}, total},
                 [](bound_terms parts) { return choice_expr({parts[0].tree, parts[1].tree}); });
    return {unless_empty.tree, kind};
  }

  // The language ranks numbers or strings, and SQL puts every number before every string.
  term extreme(bool greatest) {
    const auto& function = builtin(greatest ? "$max" : "$min");
    const auto kind = value_.kind;
    // The state that a view has kept since format 1 has its times as text.
    if (kind == value_kind::text || (is_time(kind) && within_.context.options.times_as_text))
      return {over(function, if_text), kind};
    if (is_numeric(kind) && kind != value_kind::boolean) return {over(function, if_number), kind};
    if (kind == value_kind::boolean)
      return combined(within_, std::array{term{over(function, if_number)}},
                      [](bound_terms parts) { return call_expr("#boolean", {parts[0].tree}); });
    value_.tree = comparable(within_, value_);
    const std::array ends{term{over(function, greatest ? if_text : if_number)},
                          term{over(function, greatest ? if_number : if_text)}};
    return combined(within_, ends, [&](bound_terms parts) {
      const auto first = coalesce_expr({parts[0].tree, parts[1].tree});
      return is_time(kind) ? call_expr(from_instant(kind), {first}) : first;
    });
  }

  expr over(const operator_def& function, const operator_def& share) {
    return hoisted(function, within_.wrap(share, value_.tree));
  }

  expr hoisted(const operator_def& function, expr argument) {
    if (filter_) argument = within_.apply(builtin("$if"), {filter_, argument}, at_);
    auto& aggregates = within_.current->group->aggregates;
    auto found = std::ranges::find_if(aggregates, [&](const query::hoisted_aggregate& each) {
      return each.function == &function && same_tree(*each.argument, *argument);
    });
    if (found == aggregates.end())
      found = aggregates.insert(found, {&function, argument, within_.context.compiled.new_slot()});
    return within_.make(query::variable{found->slot, "", function.count}, at_);
  }

  lowering& within_;
  ast node_;
  const token& at_;
  bool distinct_;
  term value_;  // Has no tree for count(*).
  expr filter_;
};

}  // namespace

term lower_aggregate(lowering& within, ast node) {
  if (node["agg_order"])
    within.refuse(node, "an aggregate with ORDER BY", "use count, sum, avg, min or max");
  return aggregate_call{within, node}.result(function_name(node));
}

}  // namespace millrace::select
