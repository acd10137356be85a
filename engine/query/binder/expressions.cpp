// Constants, operators and the keywords that make expressions.
#include "engine/query/binder/binder.hpp"

namespace millrace::relational {
namespace {

using form = expression::form;

term negated_if(bool negated, const expr& test) {
  return {negated ? call_expr("#not", {test}) : test};
}

std::string_view operator_name(ast node, std::string_view field = "name") {
  const auto parts = node[field].items();
  return parts.empty() ? std::string_view{} : parts.back().text();
}

term bind_constant(binder& in, ast node) {
  if (node["isnull"]) return {constant_expr({})};
  if (node["boolval"])
    return {constant_expr(value::boolean(static_cast<bool>(node["boolval"]["boolval"])))};
  if (node["sval"]) return {constant_expr(value::text(node["sval"].text()))};
  if (const auto whole = node["ival"]["ival"])
    return {constant_expr(value::integer(whole.integer()))};
  // The parser takes signs and brackets into a number, and then loses one that is negative.
  const auto& at = in.at(node);
  bool negative = false;
  const auto* next = &at;
  for (; next->is == token::type::symbol; ++next)
    if (next->spells("-")) negative = !negative;
  arena memory;
  const auto number = parse_numeric(fmt::format("{}{}", negative ? "-" : "", next->text), memory);
  if (!number) at.fail("this number is out of range; write one between 1e-308 and 1e308");
  return {constant_expr(*number)};
}

term bind_parameter(binder& in, ast node) {
  const auto& at = in.at(node);
  auto& known = in.made.parameters;
  auto found = std::ranges::find(known, at.name(), &expression::name);
  if (found == known.end())
    found = known.insert(found, finish({.is = form::parameter,
                                        .index = static_cast<std::uint32_t>(known.size()),
                                        .name = at.name(),
                                        .place = at.place()}));
  return {*found};
}

term as_array(const term& given, const token& at) {
  if (given.result() != type::text && given.tree->is != form::parameter) return given;
  return {call_expr("#array", {given.tree}, at.place())};
}

bool is_json(const term& given) {
  return given.result() == type::json;
}

// The function that an operator is for operands of these types, which it may convert.
std::string_view overload_of(std::string_view name, std::vector<term>& sides, const token& at) {
  const auto either = [&](type known) {
    return sides[0].result() == known || sides[1].result() == known;
  };
  // A stored 7.0 is just 7, so only the schema can say that dividing it keeps the fraction.
  if (name == "/" && either(type::number)) return "/ exactly";
  if (name == "-" && sides[0].result() == type::json && sides[1].result() == type::text)
    return "json -";
  if (name == "||" && either(type::array)) return "array_cat";
  if (name == "#>" || name == "#>>" || name == "?|" || name == "?&" || name == "&&")
    sides[1] = as_array(sides[1], at);
  // Beside text, a member that is an array or an object is text too.
  const bool joins_json = name == "||" && (std::ranges::all_of(sides, is_json) ||
                                           std::ranges::any_of(sides, [&](const term& side) {
                                             return is_json(side) && !side.is_column;
                                           }));
  if (name != "@>" && name != "<@" && !joins_json) return name;
  const bool of_arrays = either(type::array);
  for (const std::size_t which : {0, 1}) {
    auto& side = sides[which];
    if (side.result() != type::text || side.is_column) continue;
    const auto text = side.tree->constant.bytes();
    const bool spells_array =
        text.starts_with('{') && text.find(':') == std::string::npos && text != "{}";
    side = {of_arrays || spells_array ? array_like(sides[1 - which], side.tree)
                                      : call_expr("#json", {side.tree}, at.place())};
  }
  return name == "||" ? "json ||" : name;
}

term bind_operator(binder& in, ast node) {
  const auto name = operator_name(node);
  const auto& at = in.at(node);
  const auto* known = find_function(name);
  if (known == nullptr || (!node["lexpr"] && name != "-" && name != "+"))
    in.refuse(
        node, fmt::format("the operator {}", name),
        name.size() > 1 ? "if it is two operators, put a space between them" : "use a function");
  if (!node["lexpr"]) {
    const auto operand = bind_value(in, node["rexpr"]);
    return name == "+" ? term{operand.tree} : bind_function(builtin("unary -"), {operand}, at);
  }
  if (known->orders != 0) {
    const auto left = bind_row(in, node["lexpr"]);
    return {compare_terms(name, left, bind_row(in, node["rexpr"]), at)};
  }
  auto sides = bind_all(in, std::array{node["lexpr"], node["rexpr"]});
  const auto& callee = builtin(overload_of(name, sides, at));
  return bind_function(callee, std::move(sides), at);
}

// Candidates that already have the type join the list of those that are converted to it.
void merge_lists(std::vector<expression>& lists) {
  const auto plain = std::ranges::find(lists, nullptr, &expression::callee);
  if (lists.size() != 2 || plain == lists.end()) return;
  auto& converted = lists[plain == lists.begin() ? 1 : 0];
  const auto candidates = std::span{plain->args}.subspan(1);
  const auto has_type = [&](const expr& one) {
    return converted.callee->name == (is_numeric(one->result)     ? "#as number"
                                      : one->result == type::text ? "#as text"
                                                                  : "");
  };
  if (!std::ranges::all_of(candidates, has_type)) return;
  converted.args.insert(converted.args.end(), candidates.begin(), candidates.end());
  lists.erase(plain);
}

// The candidates of one list share a conversion. As in SQLite, a column's type there counts for
// nothing.
expr among(const term& wanted, std::span<const term> candidates, const token& at) {
  std::vector<expression> lists;
  for (auto given : candidates) {
    given.is_column = given.is_column && given.result() == type::any;
    const auto* conversion = conversion_for(wanted, given);
    // The tested value itself may be the one to convert.
    const auto listed = given.result() == type::array ? given.element : given.result();
    const auto* shared = is_time(listed) && !is_time(wanted.result()) ? &builtin("#as time")
                         : is_numeric(listed) && wanted.result() == type::text && !wanted.is_column
                             ? &builtin("#as number")
                             : nullptr;
    const auto tested =
        shared != nullptr ? term{call_expr(*shared, {wanted.tree}, at.place())} : wanted;
    if (shared != nullptr) conversion = shared;
    auto list = std::ranges::find(lists, conversion, &expression::callee);
    if (list == lists.end())
      list = lists.insert(list, {.is = form::among,
                                 .result = type::boolean,
                                 .args = {tested.tree},
                                 .callee = conversion,
                                 .place = at.place()});
    list->args.push_back(given.tree);
  }
  merge_lists(lists);
  std::vector<expr> tests;
  tests.reserve(lists.size());
  for (auto& list : lists) tests.push_back(finish(std::move(list)));
  return connect(form::any, tests);
}

term bind_in(binder& in, ast node) {
  const auto wanted = bind_row(in, node["lexpr"]);
  const auto& at = in.at(node);
  const bool negated = operator_name(node) == "<>";
  if (wanted.size() == 1)
    return negated_if(negated, among(wanted[0], bind_all(in, node["rexpr"].items()), at));
  std::vector<expr> tests;
  for (const auto row : node["rexpr"].items())
    tests.push_back(compare_terms("=", wanted, bind_row(in, row), at));
  return negated_if(negated, connect(form::any, tests));
}

// `x = ANY (array)` and its kin.
term bind_quantified(binder& in, ast node) {
  const auto name = operator_name(node);
  const auto& at = in.at(node);
  const bool for_all = node["kind"].text() == "AEXPR_OP_ALL";
  const auto wanted = bind_value(in, node["lexpr"]);
  if (name == (for_all ? "<>" : "="))
    return negated_if(for_all,
                      among(wanted, std::array{as_array(bind_value(in, node["rexpr"]), at)}, at));
  const bool is_like = name.find("~~") != std::string_view::npos;
  const auto* callee = find_function(is_like ? "like" : name);
  if (node["rexpr"].kind() != "A_ArrayExpr" && callee != nullptr && callee->orders != 0) {
    // It holds for all unless its opposite holds for some.
    const auto orders =
        for_all ? (if_less | if_equal | if_greater) ^ callee->orders : callee->orders;
    const auto array = as_array(bind_value(in, node["rexpr"]), at);
    return negated_if(
        for_all,
        call_expr("#holds for some",
                  {wanted.tree, array.tree, constant_expr(value::integer(orders))}, at.place()));
  }
  if (node["rexpr"].kind() != "A_ArrayExpr" || callee == nullptr)
    in.refuse(node, "this comparison with an array", "write ARRAY[...], or a subquery over unnest");
  std::vector<expr> tests;
  for (const auto& given : bind_all(in, node["rexpr"]["elements"].items()))
    tests.push_back(callee->orders != 0
                        ? compare_terms(name, wanted, given, at)
                        : negated_if(is_like && name[0] == '!',
                                     bind_function(*callee, {wanted, given}, at).tree)
                              .tree);
  return {connect(for_all ? form::all : form::any, tests)};
}

term bind_like(binder& in, ast node) {
  const auto pattern = node["rexpr"];
  std::vector parts{node["lexpr"]};
  if (operator_name(pattern, "funcname") == "like_escape")
    std::ranges::copy(pattern["args"].items(), std::back_inserter(parts));
  else
    parts.push_back(pattern);
  return negated_if(operator_name(node).starts_with('!'),
                    bind_function(builtin("like"), bind_all(in, parts), in.at(node)).tree);
}

term bind_between(binder& in, ast node) {
  const auto kind = node["kind"].text();
  const auto& at = in.at(node);
  const auto tested = bind_value(in, node["lexpr"]);
  const auto bounds = bind_all(in, node["rexpr"].items());
  const auto within = [&](const term& low, const term& high) {
    return connect(form::all, std::array{compare_terms(">=", tested, low, at),
                                         compare_terms("<=", tested, high, at)});
  };
  auto test = within(bounds[0], bounds[1]);
  if (kind.ends_with("_SYM"))
    test = connect(form::any, std::array{test, within(bounds[1], bounds[0])});
  return negated_if(kind.starts_with("AEXPR_NOT"), test);
}

term bind_infix(binder& in, ast node) {
  const auto kind = node["kind"].text();
  if (kind == "AEXPR_OP" || kind == "AEXPR_SIMILAR") return bind_operator(in, node);
  if (kind == "AEXPR_IN") return bind_in(in, node);
  if (kind.ends_with("LIKE")) return bind_like(in, node);
  if (kind.find("BETWEEN") != std::string_view::npos) return bind_between(in, node);
  if (kind.starts_with("AEXPR_OP_")) return bind_quantified(in, node);
  if (kind == "AEXPR_NULLIF")
    return bind_function(builtin("nullif"), bind_all(in, std::array{node["lexpr"], node["rexpr"]}),
                         in.at(node));
  const auto left = bind_row(in, node["lexpr"]);
  return negated_if(
      kind == "AEXPR_DISTINCT",
      compare_terms("is not distinct from", left, bind_row(in, node["rexpr"]), in.at(node)));
}

term bind_logic(binder& in, ast node) {
  std::vector<expr> args;
  for (const auto& operand : bind_all(in, node["args"].items())) args.push_back(operand.tree);
  const auto kind = node["boolop"].text();
  return kind == "NOT_EXPR" ? negated_if(true, args[0])
                            : term{connect(kind == "AND_EXPR" ? form::all : form::any, args)};
}

term bind_null_test(binder& in, ast node) {
  std::vector<expr> tests;
  for (const auto& field : bind_row(in, node["arg"]))
    tests.push_back(call_expr(node["nulltesttype"].text() == "IS_NULL" ? "is null" : "is not null",
                              {field.tree}));
  return {connect(form::all, tests)};
}

term bind_truth_test(binder& in, ast node) {
  const auto kind = node["booltesttype"].text();
  const auto tested = negated_if(kind.ends_with("FALSE"), bind_value(in, node["arg"]).tree).tree;
  return negated_if(kind.starts_with("IS_NOT"),
                    call_expr(kind.ends_with("UNKNOWN") ? "is null" : "is true", {tested}));
}

term bind_case(binder& in, ast node) {
  const auto tested = node["arg"] ? bind_value(in, node["arg"]) : term{};
  std::vector<expr> tests;
  std::vector<term> results;
  for (const auto branch : node["args"].items()) {
    const auto when = bind_value(in, branch["expr"]);
    tests.push_back(tested.tree ? compare_terms("=", tested, when, in.at(branch)) : when.tree);
    results.push_back(bind_value(in, branch["result"]));
  }
  if (node["defresult"]) results.push_back(bind_value(in, node["defresult"]));
  unify(results);
  std::vector<expr> args;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i < tests.size()) args.push_back(tests[i]);
    args.push_back(results[i].tree);
  }
  return {choice_expr(std::move(args)), nullptr, false, results[0].element};
}

term bind_coalesce(binder& in, ast node) {
  auto choices = bind_all(in, node["args"].items());
  unify(choices);
  std::vector<expr> args;
  args.reserve(choices.size());
  for (const auto& choice : choices) args.push_back(choice.tree);
  return {coalesce_expr(std::move(args)), nullptr, false, choices[0].element};
}

term bind_extreme(binder& in, ast node) {
  return bind_function(builtin(node["op"].text() == "IS_LEAST" ? "least" : "greatest"),
                       bind_all(in, node["args"].items()), in.at(node));
}

term bind_array(binder& in, ast node) {
  return bind_function(builtin("#array of"), bind_all(in, node["elements"].items()), in.at(node));
}

// Outside a comparison, as in `count(DISTINCT (a, b))`, a row is an array of its fields.
term bind_row_value(binder& in, ast node) {
  std::vector<expr> fields;
  for (const auto& field : bind_row(in, node)) fields.push_back(field.tree);
  return {call_expr("json_build_array", std::move(fields))};
}

term bind_keyword(binder& in, ast node) {
  const auto& word = in.at(node);
  const auto op = node["op"].text();
  const auto now = call_expr("now", {}, word.place());
  if (op == "SVFOP_CURRENT_TIMESTAMP") return {now};
  if (op == "SVFOP_CURRENT_DATE") return {call_expr("#date", {now})};
  if (op == "SVFOP_LOCALTIMESTAMP") return {call_expr("#timestamp", {now})};
  if (op.find("TIME") != std::string_view::npos)
    in.refuse(node, fmt::format("{}{}", word.text, op.ends_with("_N") ? " with a precision" : ""),
              "use now(), with to_char or a cast");
  word.fail(fmt::format("{} is a keyword; to name a member, write it in double quotes: {}",
                        word.text, select::in_quotes(word.text)));
}

[[noreturn]] void refuse_form(binder& in, ast node) {
  if (node.kind() == "CollateClause") in.refuse(node, "COLLATE", "compare or sort by lower(...)");
  if (node.kind() == "NamedArgExpr")
    in.refuse(node, "a named argument", "give the arguments in order");
  in.refuse(node, in.at(node).text, "write it with the functions and operators in the manual");
}

}  // namespace

term bind_value(binder& in, ast node) {
  static const std::map<std::string_view, term (*)(binder&, ast)> forms{
      {"A_Const", bind_constant},
      {"ParamRef", bind_parameter},
      {"ColumnRef", bind_reference},
      {"A_Indirection", bind_reference},
      {"A_Expr", bind_infix},
      {"BoolExpr", bind_logic},
      {"NullTest", bind_null_test},
      {"BooleanTest", bind_truth_test},
      {"CaseExpr", bind_case},
      {"TypeCast", bind_cast},
      {"SubLink", bind_subquery},
      {"FuncCall", bind_call},
      {"CoalesceExpr", bind_coalesce},
      {"MinMaxExpr", bind_extreme},
      {"A_ArrayExpr", bind_array},
      {"RowExpr", bind_row_value},
      {"GroupingFunc", bind_grouping_call},
      {"SQLValueFunction", bind_keyword},
      {"SetToDefault", bind_keyword}};
  const auto nested = in.descend(node);
  if (auto bound = in.bind_elsewhere ? in.bind_elsewhere(node) : std::nullopt)
    return *std::move(bound);
  const auto found = forms.find(node.kind());
  if (found == forms.end()) refuse_form(in, node);
  const auto before = in.work;
  auto bound = found->second(in, node);
  // A part that is used twice costs twice.
  in.spend(bound.tree->size - std::min(bound.tree->size - 1, in.work - before), node);
  return bound;
}

std::vector<term> bind_all(binder& in, std::span<const ast> nodes) {
  std::vector<term> terms;
  terms.reserve(nodes.size());
  for (const auto node : nodes) terms.push_back(bind_value(in, node));
  return terms;
}

std::vector<term> bind_row(binder& in, ast node) {
  return bind_all(in, node.kind() == "RowExpr" ? node["args"].items() : std::vector{node});
}

std::vector<expr> bind_condition(binder& in, ast node) {
  if (!node) return {};
  if (node.kind() == "SubLink") return {bind_subquery_test(in, node).tree};
  if (node["boolop"].text() != "AND_EXPR") return operands_of(form::all, bind_value(in, node).tree);
  const auto nested = in.descend(node);
  std::vector<expr> conjuncts;
  for (const auto operand : node["args"].items())
    std::ranges::copy(bind_condition(in, operand), std::back_inserter(conjuncts));
  return conjuncts;
}

}  // namespace millrace::relational
