#include <algorithm>

#include <fmt/format.h>

#include "engine/query/aggregate.hpp"
#include "engine/query/operators/hosted.hpp"
#include "engine/query/sql/lowering.hpp"
#include "engine/text.hpp"

namespace millrace::select {
namespace {

using query::builtin;

constexpr auto aggregate_names = std::to_array<std::string_view>(
    {"count", "sum", "total", "avg", "min", "max", "variance", "stddev"});

const auto& functions_by_name() {
  static const auto table = [] {
    std::map<std::string, const function_def*> by_name;
    for (const auto part : {number_functions(), text_functions(), date_functions()})
      for (const auto& function : part) by_name.emplace(function.op.name, &function);
    return by_name;
  }();
  return table;
}

std::string function_name(ast node) {
  const auto name = node["funcname"].items().back().text();
  return std::string{name == "btrim" ? "trim" : name};  // The parser's name for TRIM.
}

void check_arity(const token& at, std::string_view name, query::arity takes, std::size_t given) {
  if (given >= takes.least && given <= takes.most) return;
  const auto count = takes.least == takes.most ? fmt::format("{}", takes.least)
                     : takes.most == query::any_number
                         ? fmt::format("{} or more", takes.least)
                         : fmt::format("{} or {}", takes.least, takes.most);
  at.fail(fmt::format("{} takes {} argument{}, but has {}", name, count, takes.most == 1 ? "" : "s",
                      given));
}

[[noreturn]] void refuse_function(const lowering& within, const std::string& name, ast node) {
  if (name == "timezone")
    within.refuse(node, "AT TIME ZONE", "pass the zone last to date_trunc, date_part or date");
  // The nearest name to another dialect's function would only mislead.
  using advice = std::pair<std::string_view, std::string_view>;
  for (const auto& [names, remedy] : std::to_array<advice>({
           {" now getdate ", "pass the time as a parameter, such as :now"},
           {" strftime datetime time julianday unixepoch to_char date_format datediff year month "
            "day hour ",
            "use date_trunc, date_part or date, as in date_part('year', x)"},
           {" group_concat string_agg array_agg json_agg json_group_array median stddev variance ",
            "the aggregates are count, sum, total, avg, min and max, and a query document can "
            "collect a group's values"},
           {" json_extract json_value ", "reach a nested member with dots, as in address.city"},
           {" left right ", "use substr(x, 1, n) or substr(x, -n)"},
           {" len char_length ", "use length"},
           {" printf format ", "join text with || or concat, and use round"},
           {" log ", "use ln, log10 or log2"},
           {" random rand ", "an answer depends only on the data and the parameters"},
       }))
    if (names.find(" " + name + " ") != std::string_view::npos) within.refuse(node, name, remedy);
  const auto& options = within.context.options;
  auto known = query::names_in(registry_of(within.context).functions());
  std::erase_if(known, [&](const std::string& hosted) {
    return options.admits && !options.admits(query::name_kind::function, hosted);
  });
  std::ranges::copy(query::names_in(functions_by_name()), std::back_inserter(known));
  known.insert(known.end(), aggregate_names.begin(), aggregate_names.end());
  within.text.at(node).fail(
      fmt::format("there is no function {}{}", name, did_you_mean(name, known)));
}

// One SQL aggregate, as one or more of the language's own over the rows that count.
class aggregate_call {
public:
  aggregate_call(lowering& within, ast node)
      : within_{within}, at_{within.text.at(node)}, distinct_{node["agg_distinct"]} {
    auto& select = *within.current;
    if (!select.forbids_aggregates.empty())
      at_.fail(
          fmt::format("{} cannot hold an aggregate; test one in HAVING, or compute it in a "
                      "subquery in FROM",
                      select.forbids_aggregates));
    const setting inside{select.forbids_aggregates, "an aggregate"};
    if (!node["agg_star"] || function_name(node) != "count") {
      check_arity(at_, at_.text, {1}, node["args"].items().size());
      value_ = lower(within, node["args"].items().front());
      check_owner(node);
    }
    if (node["agg_filter"]) filter_ = as_condition(within, lower(within, node["agg_filter"]).tree);
  }

  term result(std::string_view name) {
    if (name == "count") return {count(), value_kind::integer};
    if (name == "avg")
      return {over(distinct_ ? distinct_avg : builtin("$avg"), numeric), value_kind::real};
    if (name == "variance" || name == "stddev") {
      if (distinct_) at_.fail(fmt::format("{} does not take DISTINCT", name));
      return {over(name == "stddev" ? query::sample_deviation : query::sample_variance, numeric),
              value_kind::real};
    }
    if (name == "min" || name == "max") return {extreme(name == "max"), value_.kind};
    auto total = over(distinct_ ? distinct_sum : builtin("$sum"), numeric);
    if (name == "total") return {total, value_kind::real};
    const auto kind = value_.kind == value_kind::text ? value_kind::unknown : value_.kind;
    // Halves can add up to a whole number, whose quotient must still keep its fraction.
    if (kind == value_kind::unknown && within_.dividing)
      total = within_.apply(
          choose, {over(builtin("$count"), if_fraction), within_.wrap(cast_real, total), total},
          at_);
    return {within_.apply(choose, {over(builtin("$count"), present), total}, at_), kind};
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

  // The language ranks numbers or strings, and SQL puts every number before every string.
  expr extreme(bool greatest) {
    const auto& function = builtin(greatest ? "$max" : "$min");
    if (value_.kind != value_kind::unknown)
      return over(function, value_.kind == value_kind::text ? if_text : if_number);
    return within_.apply(functions_by_name().at("coalesce")->op,
                         {over(function, greatest ? if_text : if_number),
                          over(function, greatest ? if_number : if_text)},
                         at_);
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
  const token& at_;
  bool distinct_;
  term value_;  // Has no tree for count(*).
  expr filter_;
};

}  // namespace

bool is_aggregate_call(ast node) {
  if (node.kind() != "FuncCall") return false;
  const auto name = function_name(node);
  return std::ranges::count(aggregate_names, name) > 0 &&
         (node["args"].items().size() < 2 || !functions_by_name().contains(name));
}

term lower_function(lowering& within, const std::string& name, std::span<const ast> args,
                    ast node) {
  const auto& at = within.text.at(node);
  const auto& registered = registry_of(within.context).functions();
  const auto found = functions_by_name().find(name);
  const auto hosted = registered.find(at.name());
  if (found == functions_by_name().end() && hosted == registered.end() && name != "iif")
    refuse_function(within, name, node);
  std::vector<term> terms;
  std::vector<expr> trees;
  for (const auto argument : args)
    trees.push_back(terms.emplace_back(lower(within, argument)).tree);
  if (name == "iif") {
    check_arity(at, name, {2, 3}, args.size());
    return {within.apply(choose, std::move(trees), at), common_kind(std::span{terms}.subspan(1))};
  }
  if (found == functions_by_name().end()) {
    within.context.options.require_admitted(query::name_kind::function, hosted->first, at.place());
    for (auto& tree : trees) tree = within.wrap(or_null, tree);
    return {within.make(query::function_call(hosted->first, hosted->second, std::move(trees)), at)};
  }
  const auto& [op, yields] = *found->second;
  check_arity(at, name, op.takes, args.size());
  if (name == "nullif") terms.pop_back();
  auto kind = yields.value_or(common_kind(terms));
  // A function of one number reads text as a number.
  if (!yields && op.takes.most == 1 && kind == value_kind::text) kind = value_kind::unknown;
  return {within.apply(op, std::move(trees), at), kind};
}

term lower_call(lowering& within, ast node) {
  const auto name = function_name(node);
  if (node["over"]) within.refuse(node, "a window function (OVER)", "use GROUP BY, or a subquery");
  if (node["agg_order"] || node["func_variadic"])
    within.refuse(node, "ORDER BY or VARIADIC among a function's arguments");
  if (is_aggregate_call(node)) return aggregate_call{within, node}.result(name);
  auto called = lower_function(within, name, node["args"].items(), node);
  if (node["agg_star"] || node["agg_distinct"] || node["agg_filter"])
    within.text.at(node).fail(
        fmt::format("{} is no aggregate here, so it takes no *, DISTINCT or FILTER", name));
  return called;
}

}  // namespace millrace::select
