// Lowers what the binder makes of a scalar expression.
#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "engine/query/sql/lowering.hpp"
#include "engine/query/sql/vacuous.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::select {
namespace {

using query::builtin;

bool has_instant(value_kind kind) {
  return is_time(kind) || kind == value_kind::interval;
}

// The binder sees each term that is lowered here, such as a member or an aggregate, as a column.
class translator {
public:
  translator(lowering& within, std::string place) : within_{within}, place_{std::move(place)} {}

  relational::term as_column(const term& lowered) {
    const auto column = [&](const expr& tree, value_kind kind) {
      columns_.push_back(tree);
      return relational::column_expr(static_cast<relational::column_id>(columns_.size() - 1), kind);
    };
    if (const auto* constant = lowered.tree->as<query::literal>();
        constant != nullptr && constant->value.is_string())
      return {relational::constant_expr(relational::value::text(constant->value.get_string()))};
    return {column(lowered.tree, lowered.kind),
            lowered.spelling ? column(lowered.spelling, value_kind::text) : nullptr,
            lowered.is_column};
  }

  term lower(const relational::term& bound) {
    return {tree_of(bound.tree), bound.result(), bound.is_column,
            bound.spelling ? tree_of(bound.spelling) : nullptr};
  }

private:
  using form = relational::expression::form;

  const std::string& place_of(const relational::expr& part) const {
    return part->place.empty() ? place_ : part->place;
  }

  expr apply(const operator_def& op, std::vector<expr> args, const relational::expr& part) {
    return within_.context.apply(op, std::move(args), place_of(part));
  }

  expr literal(json::value value, const relational::expr& part) {
    return within_.context.make(query::literal{std::move(value)}, place_of(part));
  }

  std::vector<expr> trees_of(std::span<const relational::expr> parts) {
    std::vector<expr> trees;
    for (const auto& part : parts) trees.push_back(tree_of(part));
    return trees;
  }

  expr comparable_of(const relational::expr& part) {
    return folded(comparable(within_, {tree_of(part), part->result}));
  }

  expr tree_of(const relational::expr& part) {
    switch (part->is) {
      case form::column: return columns_[part->index];
      case form::constant: return literal(as_json(part->constant), part);
      case form::parameter:
        return within_.context.make(within_.context.resolve(part->name, part->place), part->place);
      case form::all: return apply(all_of, trees_of(part->args), part);
      case form::any: return apply(any_of, trees_of(part->args), part);
      case form::among: return lower_among(part);
      case form::call: return lower_call(part);
      default: return scalar_of(scalar, part);
    }
  }

  expr scalar_of(const operator_def& op, const relational::expr& part) {
    return within_.context.make(scalar_call(op, part, trees_of(part->args)), place_of(part));
  }

  // Planners can use an operand only if it cannot fail, and a literal cannot.
  expr folded(const expr& tree) {
    if (tree->as<query::literal>() != nullptr || !is_constant(*tree)) return tree;
    try {
      query::frame run{query::program{}};
      const auto only = single(*tree, run);
      return within_.context.make(query::literal{only ? *only : json::value()}, tree->doc_path);
    } catch (const error& failure) {
      if (!query::is_data_error(failure)) throw;
      return tree;
    }
  }

  expr lower_call(const relational::expr& part) {
    static const std::map<std::string_view, const operator_def*> comparisons{
        {"=", &equal},
        {"<>", &not_equal},
        {"<", &less},
        {"<=", &at_most},
        {">", &greater},
        {">=", &at_least},
        {"is not distinct from", &is_same}};
    static const std::map<std::string_view, const operator_def*> tests{
        {"is null", &is_null},
        {"is not null", &is_not_null},
        {"is true", &is_true},
        {"#as text", &text_affinity},
        {"#as number", &number_affinity}};
    const auto name = part->owned ? "" : part->callee->name;
    if (is_clock(*part))
      query::fail(errc::bad_sql,
                  "the clock cannot be read in a condition; write the time itself, or pass it as "
                  "a parameter",
                  place_of(part));
    if (comparisons.contains(name))
      return apply(*comparisons.at(name),
                   {comparable_of(part->args[0]), comparable_of(part->args[1])}, part);
    if (tests.contains(name)) return apply(*tests.at(name), trees_of(part->args), part);
    if (name != "#not")
      return scalar_of(name == "like" ? like : name == "||" ? join_text : scalar, part);
    const auto operand = tree_of(part->args[0]);
    const auto* applied = operand->as<query::call>();
    return applied != nullptr && applied->op == &builtin("$exists")
               ? apply(builtin("$empty"), applied->args, part)
               : apply(negation, {operand}, part);
  }

  expr lower_among(const relational::expr& part) {
    const auto conversion = part->callee != nullptr ? part->callee->name : "";
    std::vector args{comparable_of(part->args[0])};
    for (const auto& candidate : std::span{part->args}.subspan(1)) {
      if (part->args[0]->result == value_kind::interval || conversion.empty() ||
          (!conversion.starts_with("#as ") && candidate->result != value_kind::array))
        args.push_back(
            comparable_of(conversion.empty() ? candidate : call_expr(*part->callee, {candidate})));
      else
        args.push_back(folded(apply(conversion == "#as time"   ? listed_instants
                                    : conversion == "#as text" ? text_affinity
                                                               : number_affinity,
                                    {tree_of(candidate)}, part)));
    }
    return apply(
        std::ranges::any_of(std::span{part->args}.subspan(1), &relational::expression::varies)
            ? in_varying
            : in_fixed,
        std::move(args), part);
  }

  lowering& within_;
  std::string place_;
  std::vector<expr> columns_;
};

bool is_divided(ast whole, ast part) {
  return whole.contains([&](ast node) {
    return node.kind() == "A_Expr" && node["name"].items().back().text() == "/" &&
           node.contains([&](ast inner) { return inner == part; });
  });
}

bool is_member(ast node) {
  return node.kind() == "ColumnRef" || (node.kind() == "A_Indirection" && is_member(node["arg"]));
}

// Nothing for a node that is the binder's.
std::optional<term> lower_own(lowering& within, ast node, ast whole) {
  const auto kind = node.kind();
  if (node["over"]) within.refuse(node, "a window function (OVER)", "use GROUP BY, or a subquery");
  if (kind == "GroupingSet" || kind == "GroupingFunc")
    within.refuse(node, "ROLLUP, CUBE or GROUPING SETS", "define one for each grouping");
  if (!is_member(node) && kind != "SubLink" && !is_aggregate_call(node)) return std::nullopt;
  const setting dividing{within.dividing, within.dividing || is_divided(whole, node)};
  if (kind == "SubLink") return lower_subquery(within, node);
  return kind == "FuncCall" ? lower_aggregate(within, node) : lower_reference(within, node);
}

// Whether the operator yields nothing but true, false and NULL.
bool is_test(const operator_def* op) {
  static const std::set<const operator_def*> tests{&equal,
                                                   &not_equal,
                                                   &less,
                                                   &at_most,
                                                   &greater,
                                                   &at_least,
                                                   &is_null,
                                                   &is_not_null,
                                                   &is_same,
                                                   &in_fixed,
                                                   &in_varying,
                                                   &like,
                                                   &negation,
                                                   &is_true,
                                                   &all_of,
                                                   &any_of,
                                                   &builtin("$exists"),
                                                   &builtin("$empty")};
  return tests.contains(op);
}

}  // namespace

void lowering::refuse(ast node, std::string_view what, std::string_view remedy) const {
  text.at(node).fail(fmt::format("{} is not supported in a condition{}{}", what,
                                 remedy.empty() ? "" : "; ", remedy));
}

term combined(lowering& within, std::span<const term> operands,
              query::function_ref<relational::expr(std::span<const relational::term>)> combine) {
  translator to{within, operands.front().tree->doc_path};
  std::vector<relational::term> bound;
  for (const auto& operand : operands) bound.push_back(to.as_column(operand));
  return to.lower({combine(bound)});
}

expr equality(lowering& within, const term& a, const term& b, const token& at) {
  return combined(within, std::array{a, b},
                  [&](auto sides) { return compare_terms("=", sides[0], sides[1], at); })
      .tree;
}

expr comparable(lowering& within, const term& value) {
  if (!has_instant(value.kind)) return value.tree;
  return within.context.make(
      scalar_call(instant, relational::column_expr(0, value.kind), {value.tree}),
      value.tree->doc_path);
}

expr as_condition(lowering& within, const expr& value) {
  const auto* applied = value->as<query::call>();
  if (applied == nullptr || !is_test(applied->op)) return within.wrap(is_true, value);
  if (applied->op != &all_of && applied->op != &any_of) return value;
  // Where NULL counts as false, the language's own connectives give the same answer.
  const auto& op = builtin(applied->op == &all_of ? "$and" : "$or");
  std::vector<expr> args;
  for (const auto& operand : applied->args) add_flat(op, as_condition(within, operand), args);
  return within.context.apply(op, std::move(args), value->doc_path);
}

void add_flat(const operator_def& op, const expr& condition, std::vector<expr>& into) {
  const auto* applied = condition->as<query::call>();
  if (applied != nullptr && applied->op == &op)
    into.insert(into.end(), applied->args.begin(), applied->args.end());
  else
    into.push_back(condition);
}

term lower(lowering& within, ast node) {
  const auto& at = within.text.at(node);
  const query::context::scope nested{within.context, at.place(),
                                     within.context.options.limits.depth};
  translator to{within, at.place()};
  relational::scope expression_alone;
  relational::binder in{within.text, within.context.options, within.model_of};
  in.current = &expression_alone;
  in.bind_elsewhere = [&](ast part) {
    const auto own = lower_own(within, part, node);
    return own ? std::optional{to.as_column(*own)} : std::nullopt;
  };
  return to.lower(bind_value(in, node));
}

}  // namespace millrace::select
