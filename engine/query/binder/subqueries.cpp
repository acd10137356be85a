// A subquery in an expression becomes a join under that expression, or else a constant of the run.
#include "engine/query/binder/binder.hpp"

namespace millrace::relational {
namespace {

relation bind_inner(binder& in, ast link, std::size_t columns) {
  auto inner = bind_statement(in, link["subselect"]);
  if (inner.columns.size() != columns ||
      std::ranges::any_of(inner.rests, &rest_of_row::takes_any_name))
    in.at(link).fail(columns == 1 ? "a subquery that stands for a value selects exactly one column"
                                  : fmt::format("this subquery must select {} columns", columns));
  return inner;
}

void require_join(binder& in, join how, node rows) {
  node pending{std::move(how)};
  pending.inputs.push_back(std::move(rows));
  in.current->needs->push_back(std::move(pending));
}

void keep_first_row(node& rows) {
  const auto one = constant_expr(value::integer(1));
  if (gives_one_row(rows)) return;
  auto* order = rows.as<sort>();
  if (order == nullptr || (order->limit && !same(order->limit, one)))
    stack(rows, sort{{}, one});
  else
    order->limit = one;
}

// `column` in the first of `rows`, or NULL.
term first_value(binder& in, node rows, term column) {
  keep_first_row(rows);
  column.is_column = false;
  if (!outer_columns(in.made, rows).empty()) {
    require_join(in, {join::form::left}, std::move(rows));
    return column;
  }
  const auto shared = in.made.share(std::move(rows), column.tree->index);
  column.tree = finish({.is = expression::form::subquery,
                        .result = column.result(),
                        .index = static_cast<std::uint32_t>(shared)});
  column.spelling = nullptr;
  return column;
}

expr has_rows(binder& in, node rows) {
  const auto found = in.made.new_column();
  if (outer_columns(in.made, rows).empty()) {
    stack(rows, project{{{found, constant_expr(value::boolean(true))}}});
    return call_expr("is not null", {first_value(in, std::move(rows), {column_expr(found)}).tree});
  }
  require_join(in, {.is = join::form::mark, .mark = found}, std::move(rows));
  return column_expr(found, type::boolean, "a subquery's match");
}

term as_one_array(binder& in, relation inner) {
  const auto& column = inner.columns.front().bound;
  const auto all = in.made.new_column();
  stack(inner.rows,
        aggregate{{}, {{.callee = find_aggregate("array_agg"), .args = {column.tree}, .id = all}}});
  const auto found = first_value(in, std::move(inner.rows), {column_expr(all, type::array)});
  return {coalesce_expr({found.tree, call_expr("#array of", {})}), nullptr, false, column.result()};
}

// `x op ANY (subquery)`, of which IN is one, and `x op ALL (subquery)`.
class quantified_comparison {
public:
  quantified_comparison(binder& in, ast link)
      : in_{in}, link_{link}, tested_{bind_row(in, link["testexpr"])} {
    if (link["operName"]) op_ = link["operName"].items().back().text();
    const auto* known = find_function(op_);
    if (known == nullptr || known->orders == 0)
      in.refuse(link, "this operator with ANY or ALL", "use EXISTS");
  }

  /// Whether some row decides it: one that compares true for ANY, or false for ALL.
  expr is_decided() {
    return has_row([&](const expr& test) { return for_all() ? call_expr("#not", {test}) : test; });
  }

  expr three_valued() {
    const auto decided = is_decided();
    return choice_expr({decided, constant_expr(value::boolean(!for_all())), is_unknown(),
                        constant_expr({}), constant_expr(value::boolean(for_all()))});
  }

  bool for_all() const { return link_["subLinkType"].text() == "ALL_SUBLINK"; }

private:
  expr has_row(function_ref<expr(const expr&)> passes) {
    auto inner = bind_inner(in_, link_, tested_.size());
    std::vector<term> columns;
    columns.reserve(inner.columns.size());
    for (const auto& column : inner.columns) columns.push_back({column.bound.tree, nullptr, true});
    stack_filter(inner.rows,
                 operands_of(expression::form::all,
                             passes(compare_terms(op_, tested_, columns, in_.at(link_)))));
    return has_rows(in_, std::move(inner.rows));
  }

  // One value's comparison is unknown only beside a NULL, which needs no search for each row.
  expr is_unknown() {
    if (tested_.size() > 1)
      return has_row([](const expr& test) { return call_expr("is null", {test}); });
    auto inner = bind_inner(in_, link_, 1);
    const auto any_null = in_.made.new_column();
    stack(inner.rows, aggregate{{},
                                {{.callee = find_aggregate("bool_or"),
                                  .args = {call_expr("is null", {inner.columns[0].bound.tree})},
                                  .id = any_null}}});
    const auto found = first_value(in_, std::move(inner.rows), {column_expr(any_null)}).tree;
    return choice_expr(
        {call_expr("is null", {tested_[0].tree}), call_expr("is not null", {found}), found});
  }

  binder& in_;
  ast link_;
  std::vector<term> tested_;
  std::string_view op_ = "=";
};

term bind_new_subquery(binder& in, ast node) {
  const auto kind = node["subLinkType"].text();
  if (kind == "EXISTS_SUBLINK") {
    in.under_exists = node["subselect"];
    return {has_rows(in, bind_statement(in, node["subselect"]).rows)};
  }
  if (kind == "ANY_SUBLINK" || kind == "ALL_SUBLINK")
    return {quantified_comparison{in, node}.three_valued()};
  auto inner = bind_inner(in, node, 1);
  if (kind == "ARRAY_SUBLINK") return as_one_array(in, std::move(inner));
  return first_value(in, std::move(inner.rows), inner.columns.front().bound);
}

// From `first` to the end of the next brackets.
std::span<const token> through_brackets(const token& first) {
  const auto* next = &first;
  while (!next->spells("(")) ++next;
  int depth = 0;
  do {
    depth += next->spells("(") ? 1 : next->spells(")") ? -1 : 0;
    ++next;
  } while (depth > 0);
  return {&first, next};
}

}  // namespace

term bind_subquery(binder& in, ast node) {
  auto& known = in.current->grouped_subqueries;
  const bool is_key = in.current->forbids_aggregates == "GROUP BY";
  if (known.empty() && !is_key) return bind_new_subquery(in, node);
  grouped_subquery own{through_brackets(in.at(node))};
  if (node["testexpr"]) own.tested = bind_row(in, node["testexpr"]);
  for (const auto& other : known)
    if (std::ranges::equal(own.written, other.written, {}, &token::text, &token::text) &&
        std::ranges::equal(own.tested, other.tested, same, &term::tree, &term::tree))
      return other.bound;
  own.bound = bind_new_subquery(in, node);
  if (is_key) known.push_back(own);
  return own.bound;
}

term bind_subquery_test(binder& in, ast node) {
  if (node["subLinkType"].text() != "ANY_SUBLINK" || !in.current->grouped_subqueries.empty())
    return bind_value(in, node);
  return {quantified_comparison{in, node}.is_decided()};
}

void satisfy(prerequisites& needs, node& rows) {
  for (auto& pending : std::exchange(needs, {})) {
    pending.inputs.insert(pending.inputs.begin(), std::move(rows));
    rows = std::move(pending);
  }
}

}  // namespace millrace::relational
