// Subqueries within an expression.
#include "engine/query/sql/lowering.hpp"

namespace millrace::select {
namespace {

using query::builtin;

// The two sides of `value IN (rows)`, each converted as an equality with one of the rows would be.
std::vector<expr> sides_of_in(lowering& within, const term& value, const statement& inner,
                              const token& at) {
  const query::variable each{within.context.compiled.new_slot(), "", query::cardinality::one};
  const auto row = within.make(each, at);
  auto sides = equality(within, value, {row, inner.columns.front().second, true}, at)
                   ->as<query::call>()
                   ->args;
  // `$seq` marks the items as rows, of which even an array is one value.
  const auto rows = inner.tree->count == query::cardinality::many
                        ? inner.tree
                        : within.wrap(builtin("$seq"), inner.tree);
  sides[1] =
      sides[1] == row
          ? rows
          : within.make(
                query::phrase{.fors = {{.slot = each.slot, .source = rows, .unpacks = false}},
                              .result = within.wrap(or_null, sides[1])},
                at);
  return sides;
}

}  // namespace

term lower_subquery(lowering& within, ast node) {
  const auto& at = within.text.at(node);
  const auto kind = node["subLinkType"].text();
  const bool exists = kind == "EXISTS_SUBLINK";
  const bool is_in =
      kind == "ANY_SUBLINK" && !node["operName"] && node["testexpr"].kind() != "RowExpr";
  if (!exists && !is_in && kind != "EXPR_SUBLINK")
    within.refuse(node, "ANY, ALL, ARRAY or a row with a subquery", "use IN or EXISTS");
  const auto inner =
      lower_statement(within, node["subselect"], exists ? wanted::presence : wanted::values);
  if (exists) return {within.apply(builtin("$exists"), {inner.tree}, at), value_kind::boolean};
  if (is_in)
    return {within.apply(inner.reads_outer ? in_varying : in_fixed,
                         sides_of_in(within, lower(within, node["testexpr"]), inner, at), at),
            value_kind::boolean};
  const auto first = within.apply(builtin("$head"), {inner.tree}, at);
  return {inner.reads_outer ? first : within.wrap(once, first), inner.columns.front().second};
}

}  // namespace millrace::select
