#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "engine/query/sql/lowering.hpp"

namespace millrace::select {
namespace {

using query::builtin;

bool is_numeric(value_kind kind) {
  return kind == value_kind::integer || kind == value_kind::real;
}

term test(expr tree) {
  return {std::move(tree), value_kind::integer};
}

expr negated_if(lowering& within, bool negated, const expr& tree) {
  return negated ? within.wrap(negation, tree) : tree;
}

std::string_view operator_name(ast node, std::string_view field = "name") {
  const auto parts = node[field].items();
  return parts.empty() ? std::string_view{} : parts.back().text();
}

term lower_constant(lowering& within, ast node) {
  const auto& at = within.text.at(node);
  if (node["isnull"]) return {within.constant(nullptr, at), value_kind::integer};
  if (node["boolval"])
    return test(within.constant(static_cast<bool>(node["boolval"]["boolval"]), at));
  if (node["sval"])
    return {within.constant(json::value(node["sval"].text()), at), value_kind::text};
  // The parser takes signs and brackets into a number.
  bool negative = false;
  const auto* next = &at;
  for (; next->is == token::type::symbol; ++next)
    if (next->spells("-")) negative = !negative;
  const auto [number, fits] = leading_number(fmt::format("{}{}", negative ? "-" : "", next->text));
  if (!fits) at.fail("this number is out of range; write one between 1e-308 and 1e308");
  return {within.constant(*number, at),
          number->is_double() ? value_kind::real : value_kind::integer};
}

term lower_parameter(lowering& within, ast node) {
  const auto& at = within.text.at(node);
  return {within.make(within.context.resolve(at.name(), at.place()), at)};
}

// The conversion that a value of kind `given` needs before it is compared with `column`.
const operator_def* affinity_for(const term& column, const term& given) {
  if (!column.is_column) return nullptr;
  if (is_numeric(column.kind) && !is_numeric(given.kind))
    return given.is_column && given.kind == value_kind::unknown ? nullptr : &number_affinity;
  const bool converts =
      column.kind == value_kind::text && given.kind != value_kind::text && !given.is_column;
  return converts ? &text_affinity : nullptr;
}

expr converted_for(lowering& within, const term& column, const term& given) {
  const auto* conversion = affinity_for(column, given);
  if (conversion == nullptr) return given.tree;
  auto converted = within.wrap(*conversion, given.tree);
  if (given.tree->as<query::literal>() == nullptr) return converted;
  query::frame run{query::program{}};
  return within.context.make(query::literal{*single(*converted, run)}, converted->doc_path);
}

term lower_arithmetic(lowering& within, const operator_def& op, ast node) {
  const auto& at = within.text.at(node);
  const setting dividing{within.dividing, within.dividing || &op == &divide};
  const auto a = node["lexpr"] ? lower(within, node["lexpr"])
                               : term{within.constant(0, at), value_kind::integer};
  const auto b = lower(within, node["rexpr"]);
  const auto as_number = [](value_kind kind) {
    return kind == value_kind::text ? value_kind::unknown : kind;
  };
  const auto kind = std::max(as_number(a.kind), as_number(b.kind));
  // A stored 7.0 is just 7, so only the schema can say that dividing it keeps the fraction.
  const bool is_real = &op == &divide && kind == value_kind::real;
  return {within.apply(is_real ? divide_real : op, {a.tree, b.tree}, at), kind};
}

term lower_operator(lowering& within, ast node) {
  static const std::map<std::string_view, const operator_def*> comparisons{
      {"=", &equal},    {"==", &equal},  {"<>", &not_equal}, {"<", &less},
      {"<=", &at_most}, {">", &greater}, {">=", &at_least}};
  static const std::map<std::string_view, const operator_def*> arithmetic{
      {"+", &add}, {"-", &subtract}, {"*", &multiply}, {"/", &divide}, {"%", &modulo}};
  const auto name = operator_name(node);
  const auto& at = within.text.at(node);
  if (arithmetic.contains(name)) return lower_arithmetic(within, *arithmetic.at(name), node);
  if (!node["lexpr"] || (name != "||" && !comparisons.contains(name)))
    within.refuse(node, fmt::format("the operator {}", name),
                  name.starts_with("->") ? "reach a nested member with dots, as in address.city"
                  : name.size() > 1      ? "if it is two operators, put a space between them"
                                         : "");
  const auto a = lower(within, node["lexpr"]);
  const auto b = lower(within, node["rexpr"]);
  if (name == "||") return {within.apply(join_text, {a.tree, b.tree}, at), value_kind::text};
  return test(comparison(within, *comparisons.at(name), a, b, at));
}

bool is_constant(const lowering& within, const query::node& tree) {
  bool constant = true;
  each_node(tree, [&](const query::node& each) {
    const auto* used = each.as<query::variable>();
    if (used != nullptr && std::ranges::count(within.context.compiled.externals, used->slot,
                                              &query::external::slot) == 0)
      constant = false;
  });
  return constant;
}

term lower_in(lowering& within, ast node, std::span<const ast> list) {
  const auto wanted = lower(within, node["lexpr"]);
  std::vector<expr> args{wanted.tree};
  bool fixed = true;
  for (const auto candidate : list) {
    auto given = lower(within, candidate);
    // As in SQLite, the type of a column in the list counts for nothing.
    given.is_column = given.is_column && given.kind == value_kind::unknown;
    args.push_back(converted_for(within, wanted, given));
    fixed = fixed && is_constant(within, *args.back());
  }
  const auto found =
      within.apply(fixed ? in_fixed : in_varying, std::move(args), within.text.at(node));
  return test(negated_if(within, operator_name(node) == "<>", found));
}

term lower_like(lowering& within, ast node) {
  const auto pattern = node["rexpr"];
  const bool escapes = operator_name(pattern, "funcname") == "like_escape";
  std::vector<expr> args{lower(within, node["lexpr"]).tree};
  for (const auto part : escapes ? pattern["args"].items() : std::vector{pattern})
    args.push_back(lower(within, part).tree);
  if (args.size() > 3) within.refuse(pattern, "like_escape", "write LIKE pattern ESCAPE '!'");
  const auto matches = within.apply(like, std::move(args), within.text.at(node));
  return test(negated_if(within, operator_name(node).starts_with('!'), matches));
}

term lower_between(lowering& within, ast node) {
  const auto& at = within.text.at(node);
  std::vector<expr> bounds;
  for (const auto bound : node["rexpr"].items()) {
    const auto value = lower(within, node["lexpr"]);
    bounds.push_back(
        comparison(within, bounds.empty() ? at_least : at_most, value, lower(within, bound), at));
  }
  return test(negated_if(within, node["kind"].text() == "AEXPR_NOT_BETWEEN",
                         within.apply(all_of, std::move(bounds), at)));
}

term lower_infix(lowering& within, ast node) {
  const auto kind = node["kind"].text();
  const std::array both{node["lexpr"], node["rexpr"]};
  if (kind == "AEXPR_OP") return lower_operator(within, node);
  if (kind == "AEXPR_IN") return lower_in(within, node, node["rexpr"].items());
  if (kind == "AEXPR_LIKE" || kind == "AEXPR_ILIKE") return lower_like(within, node);
  if (kind == "AEXPR_BETWEEN" || kind == "AEXPR_NOT_BETWEEN") return lower_between(within, node);
  if (kind == "AEXPR_NULLIF") return lower_function(within, "nullif", both, node);
  if (kind == "AEXPR_SIMILAR") within.refuse(node, "SIMILAR TO", "use LIKE");
  if (kind.ends_with("_SYM")) within.refuse(node, "BETWEEN SYMMETRIC", "put the lower bound first");
  if (!kind.ends_with("DISTINCT"))
    within.refuse(node, "a comparison with ANY or ALL", "use IN, as in x IN (:list)");
  const auto a = lower(within, both[0]);
  const auto same = comparison(within, is_same, a, lower(within, both[1]), within.text.at(node));
  return test(negated_if(within, kind == "AEXPR_DISTINCT", same));
}

term lower_logic(lowering& within, ast node) {
  std::vector<expr> args;
  for (const auto operand : node["args"].items()) args.push_back(lower(within, operand).tree);
  const auto kind = node["boolop"].text();
  if (const auto* applied = args[0]->as<query::call>();
      kind == "NOT_EXPR" && applied != nullptr && applied->op == &builtin("$exists"))
    return test(within.apply(builtin("$empty"), applied->args, within.text.at(node)));
  const auto& op = kind == "AND_EXPR" ? all_of : kind == "OR_EXPR" ? any_of : negation;
  return test(within.apply(op, std::move(args), within.text.at(node)));
}

term lower_null_test(lowering& within, ast node) {
  const auto& op = node["nulltesttype"].text() == "IS_NULL" ? is_null : is_not_null;
  return test(within.wrap(op, lower(within, node["arg"]).tree));
}

term lower_truth_test(lowering& within, ast node) {
  const auto kind = node["booltesttype"].text();
  const auto value = negated_if(within, kind.ends_with("FALSE"), lower(within, node["arg"]).tree);
  const auto holds = within.wrap(kind.ends_with("UNKNOWN") ? is_null : is_true, value);
  return test(negated_if(within, kind.starts_with("IS_NOT"), holds));
}

term lower_case(lowering& within, ast node) {
  std::vector<term> results;
  std::vector<expr> args;
  for (const auto branch : node["args"].items()) {
    const auto when = lower(within, branch["expr"]);
    args.push_back(node["arg"] ? comparison(within, equal, lower(within, node["arg"]), when,
                                            within.text.at(branch))
                               : when.tree);
    args.push_back(results.emplace_back(lower(within, branch["result"])).tree);
  }
  if (node["defresult"])
    args.push_back(results.emplace_back(lower(within, node["defresult"])).tree);
  return {within.apply(choose, std::move(args), within.text.at(node)), common_kind(results)};
}

term lower_cast(lowering& within, ast node) {
  struct target {
    const operator_def* op;
    value_kind kind;
  };
  constexpr target integer{&cast_integer, value_kind::integer};
  constexpr target real{&cast_real, value_kind::real};
  constexpr target text{&cast_text, value_kind::text};
  static const std::map<std::string_view, target> types{
      {"int2", integer}, {"int4", integer}, {"int8", integer},
      {"float4", real},  {"float8", real},  {"double", real},
      {"text", text},    {"varchar", text}, {"numeric", {&cast_number, value_kind::unknown}}};
  const auto type = node["typeName"];
  const auto found = types.find(operator_name(type, "names"));
  if (found == types.end() || type["arrayBounds"])
    within.refuse(type, fmt::format("the type {}", within.text.at(type).text),
                  "cast to INTEGER, REAL, NUMERIC or TEXT, and write a date as a plain string");
  return {within.wrap(*found->second.op, lower(within, node["arg"]).tree), found->second.kind,
          true};
}

term lower_subquery(lowering& within, ast node) {
  const auto& at = within.text.at(node);
  const auto kind = node["subLinkType"].text();
  const bool exists = kind == "EXISTS_SUBLINK";
  const bool is_in = kind == "ANY_SUBLINK" && !node["operName"];
  if (!exists && !is_in && kind != "EXPR_SUBLINK")
    within.refuse(node, "ANY, ALL or ARRAY with a subquery", "use IN or EXISTS");
  const auto inner =
      lower_statement(within, node["subselect"], exists ? wanted::presence : wanted::values);
  if (exists) return test(within.apply(builtin("$exists"), {inner.tree}, at));
  const term column{nullptr, inner.columns.front().second, true};
  if (!is_in) {
    const auto first = within.apply(builtin("$head"), {inner.tree}, at);
    return {inner.reads_outer ? first : within.wrap(once, first), column.kind};
  }
  const auto value = lower(within, node["testexpr"]);
  // `$seq` marks the items as rows, of which even an array is one value.
  auto rows = inner.tree->count == query::cardinality::many
                  ? inner.tree
                  : within.wrap(builtin("$seq"), inner.tree);
  if (const auto* conversion = affinity_for(value, column);
      conversion && column.kind == value_kind::text) {
    const query::variable each{within.context.compiled.new_slot(), "", query::cardinality::one};
    rows =
        within.make(query::phrase{.fors = {{.slot = each.slot, .source = rows, .unpacks = false}},
                                  .result = within.wrap(*conversion, within.make(each, at))},
                    at);
  }
  return test(within.apply(inner.reads_outer ? in_varying : in_fixed,
                           {converted_for(within, column, value), rows}, at));
}

term lower_coalesce(lowering& within, ast node) {
  return lower_function(within, "coalesce", node["args"].items(), node);
}

term refuse_keyword(lowering& within, ast node) {
  const auto& word = within.text.at(node);
  const auto op = node["op"].text();
  if (op.find("TIME") != std::string_view::npos || op.ends_with("DATE"))
    within.refuse(node, word.text, "pass the time as a parameter, such as :now");
  word.fail(fmt::format("{} is a keyword; to name a member, write it in double quotes: {}",
                        word.text, in_quotes(word.text)));
}

[[noreturn]] void refuse_form(lowering& within, ast node) {
  const auto kind = node.kind();
  const auto word = within.text.at(node).text;
  if (kind == "MinMaxExpr") within.refuse(node, word, "use min(a, b) or max(a, b)");
  if (kind == "CollateClause") within.refuse(node, "COLLATE", "compare or sort by lower(...)");
  if (kind == "RowExpr") within.refuse(node, "a row of values", "compare them one by one");
  if (kind == "GroupingSet")
    within.refuse(node, "ROLLUP, CUBE or GROUPING SETS", "run a query for each grouping");
  if (kind == "SetToDefault") refuse_keyword(within, node);
  within.refuse(node, kind == "NamedArgExpr" ? "a named argument" : word);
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
  text.at(node).fail(
      fmt::format("{} is not supported{}{}", what, remedy.empty() ? "" : "; ", remedy));
}

value_kind common_kind(std::span<const term> terms) {
  std::set<value_kind> kinds;
  for (const auto& each : terms)
    if (const auto* constant = each.tree->as<query::literal>();
        constant == nullptr || !constant->value.is_null())
      kinds.insert(each.kind);
  if (kinds.empty() || (kinds.size() > 1 && kinds.contains(value_kind::text)))
    return value_kind::unknown;
  return *kinds.rbegin();
}

expr comparison(lowering& within, const operator_def& op, const term& a, const term& b,
                const token& at) {
  return within.apply(op, {converted_for(within, b, a), converted_for(within, a, b)}, at);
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
  static const std::map<std::string_view, term (*)(lowering&, ast)> forms{
      {"A_Const", lower_constant},      {"ParamRef", lower_parameter},
      {"ColumnRef", lower_reference},   {"A_Indirection", lower_reference},
      {"A_Expr", lower_infix},          {"BoolExpr", lower_logic},
      {"NullTest", lower_null_test},    {"BooleanTest", lower_truth_test},
      {"CaseExpr", lower_case},         {"TypeCast", lower_cast},
      {"SubLink", lower_subquery},      {"FuncCall", lower_call},
      {"CoalesceExpr", lower_coalesce}, {"SQLValueFunction", refuse_keyword}};
  const query::context::scope nested{within.context, within.text.at(node).place(),
                                     within.context.options.limits.depth};
  const auto found = forms.find(node.kind());
  if (found == forms.end()) refuse_form(within, node);
  return found->second(within, node);
}

}  // namespace millrace::select
