// Calls of scalar functions, aggregates, and the functions that give rows.
#include "engine/query/binder/binder.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

struct registered_function : function {
  std::string own_name;
  query_function run;
};

// Whatever the program's code throws is JQ2010.
value run_registered(const call& in) {
  std::vector<std::optional<json::value>> args;
  for (const auto given : in.args) args.emplace_back(as_json(given));
  in.context.interrupt();
  std::optional<json::value> result;
  try {
    result = static_cast<const registered_function&>(in.callee).run(args);
  } catch (const std::exception& failure) {
    throw error{errc::query_function_threw,
                fmt::format("{} failed: {}", in.callee.name, failure.what())};
  }
  return result ? from_json(*result, in.memory) : value{};
}

const query_function* find_registered(const binder& in, const std::string& name) {
  if (in.options.registry == nullptr) return nullptr;
  const auto found = in.options.registry->functions().find(name);
  return found == in.options.registry->functions().end() ? nullptr : &found->second;
}

term bind_registered(binder& in, const query_function& run, ast node) {
  const auto& at = in.at(node);
  in.options.require_admitted(query::name_kind::function, at.name(), at.place());
  const auto callee = std::make_shared<registered_function>(
      function{"", {0, any_count}, always<type::any>, run_registered, takes_nulls}, at.name(), run);
  callee->name = callee->own_name;
  auto called = *bind_function(*callee, bind_all(in, node["args"].items()), at).tree;
  called.owned = callee;
  return {finish(std::move(called))};
}

[[noreturn]] void refuse_function(const binder& in, const std::string& name, ast node) {
  // The nearest name to another dialect's function would only mislead.
  using advice = std::pair<std::string_view, std::string_view>;
  for (const auto& [names, remedy] : std::to_array<advice>({
           {" getdate sysdate clock_timestamp ", "use now()"},
           {" strftime date_format datetime time ", "use to_char, as in to_char(x, 'YYYY-MM')"},
           {" julianday unixepoch year month day hour ",
            "use date_part, as in date_part('year', x)"},
           {" datediff date_diff dateadd date_add ", "subtract two times, or add an interval"},
           {" json_group_array listagg ", "use json_agg or string_agg"},
           {" json_extract json_value ", "reach a nested member with dots, as in address.city"},
           {" len ", "use length"},
           {" md5 sha256 encode decode ", "compute it before the document is stored"},
           {" to_number ", "take out what is no digit with regexp_replace, and cast the rest"},
           {" json_set json_insert json_strip_nulls ",
            "use || and -, or build the value with json_build_object"},
           {" json_to_record json_to_recordset json_populate_record ",
            "use json_array_elements and ->>"},
           {" overlaps ", "compare the ends, as in a.starts < b.ends AND b.starts < a.ends"},
           {" justify_interval justify_days justify_hours ", "use age"},
           {" array_upper array_lower ", "use cardinality"},
           {" regr_r2 ", "use power(corr(y, x), 2)"},
           {" nvl isnull ", "use coalesce"},
           {" printf format ", "join text with || or concat, and use to_char"},
           {" random rand gen_random_uuid ",
            "an answer depends only on the data, the parameters and the time"},
       }))
    if (names.find(" " + name + " ") != std::string_view::npos) in.refuse(node, name, remedy);
  auto known = function_names();
  std::ranges::copy(aggregate_names(), std::back_inserter(known));
  if (in.options.registry != nullptr)
    for (const auto& [hosted, run] : in.options.registry->functions())
      if (!in.options.admits || in.options.admits(query::name_kind::function, hosted))
        known.push_back(hosted);
  in.at(node).fail(fmt::format("there is no function {}{}", name, did_you_mean(name, known)));
}

term bind_choice(binder& in, const std::string& name, ast node) {
  auto terms = bind_all(in, node["args"].items());
  const bool has_test = name == "iif";
  check_arity(in.at(node), name, {2, has_test ? 3U : 2U}, terms.size());
  unify(std::span{terms}.subspan(has_test ? 1 : 0));
  std::vector<expr> args;
  args.reserve(terms.size());
  for (const auto& each : terms) args.push_back(each.tree);
  return {has_test ? choice_expr(std::move(args)) : coalesce_expr(std::move(args))};
}

// By the standard, an aggregate of nothing but outer columns belongs to the nearest SELECT that has
// one of them.
scope& owner_of(const binder& in, const aggregate_call& call) {
  column_set read;
  for (const auto& argument : call.args) add_columns(argument, read);
  for (const auto& order : call.order) add_columns(order.key, read);
  if (call.only_if) add_columns(call.only_if, read);
  scope* nearest = nullptr;
  for (auto* select = in.current->outer; select != nullptr && !read.empty();
       select = select->outer) {
    const auto before = read.size();
    for (const auto& each : select->tables) {
      if (each.source)
        for (const auto& column : in.made.sources[*each.source].columns) read.erase(column.id);
      for (const auto& column : each.columns) read.erase(column.bound.tree->index);
    }
    if (nearest == nullptr && read.size() < before) nearest = select;
  }
  return nearest != nullptr && read.empty() ? *nearest : *in.current;
}

// Of the parts of a time, only the millisecond has a fraction.
bool takes_whole_part(const expression& call) {
  if (call.owned || (!call.calls("date_part") && !call.calls("extract"))) return false;
  const auto part = call.args[0]->constant;
  return part.is_text() && !ascii_lower(part.bytes()).starts_with("millisecond");
}

bool same_call(const aggregate_call& a, const aggregate_call& b) {
  return a.callee == b.callee && a.distinct == b.distinct && same(a.only_if, b.only_if) &&
         std::ranges::equal(a.args, b.args, same) && a.order == b.order;
}

std::pair<aggregate_call, term> bind_for_each_row(binder& in, ast node) {
  auto& select = *in.current;
  const setting no_aggregates{select.forbids_aggregates, "an aggregate"};
  const setting no_windows{select.forbids_windows, "an aggregate"};
  const setting for_each_row{select.needs, &select.before_groups};
  return bind_aggregate_parts(in, node);
}

term bind_aggregate(binder& in, ast node) {
  auto [call, result] = bind_for_each_row(in, node);
  auto& select = owner_of(in, call);
  if (!select.forbids_aggregates.empty())
    in.at(node).fail(fmt::format(
        "{} cannot hold an aggregate; test one in HAVING, or compute it in a subquery in FROM",
        select.forbids_aggregates));
  auto found = std::ranges::find_if(
      select.aggregates, [&](const aggregate_call& other) { return same_call(call, other); });
  if (found == select.aggregates.end()) {
    call.id = in.made.new_column();
    found = select.aggregates.insert(found, std::move(call));
  }
  result.tree = column_expr(found->id, result.result(), result.tree->name);
  return result;
}

term add_list(binder& in, unnest& into, const term& array, const token& at) {
  const auto id = in.made.new_column();
  into.lists.push_back({id, false, {array.as_stored()}, at.place()});
  auto element = as_element(column_expr(id, type::any, std::string{at.text}), array.element);
  if (array.element == type::array) element.element = type::text;
  return element;
}

term add_series(binder& in, unnest& into, std::vector<term> args, const token& at) {
  check_arity(at, at.text, {2, 3}, args.size());
  const bool of_times =
      args.size() == 3 && (args[2].result() == type::interval || args[2].result() == type::text ||
                           is_time(args[0].result()));
  auto known = unify(std::span{args}.first(of_times ? 2 : args.size()));
  if (of_times && known != type::timestamp) known = type::timestamptz;
  unnest::list series{in.made.new_column(), true, {}, at.place()};
  for (std::size_t i = 0; i < args.size(); ++i)
    series.args.push_back(of_times ? call_expr(i == 2                     ? "#interval"
                                               : known == type::timestamp ? "#timestamp"
                                                                          : "#timestamptz",
                                               {args[i].tree}, at.place())
                                   : args[i].tree);
  return {column_expr(into.lists.emplace_back(std::move(series)).id, known, "generate_series")};
}

}  // namespace

std::string function_name(ast call) {
  std::string name{call["funcname"].items().back().text()};
  if (name.starts_with("jsonb_")) name.erase(4, 1);
  return name == "trim"                                     ? "btrim"
         : name == "row_to_json" || name == "array_to_json" ? "to_json"
                                                            : name;
}

bool is_aggregate_call(ast node) {
  if (node.kind() == "GroupingFunc") return true;
  if (node.kind() != "FuncCall" || node["over"]) return false;
  const auto name = function_name(node);
  return find_aggregate(name) != nullptr &&
         (node["args"].items().size() < 2 || find_function(name) == nullptr);
}

void check_arity(const token& at, std::string_view name, arity takes, std::size_t given) {
  if (given >= takes.least && given <= takes.most) return;
  const auto count = takes.least == takes.most ? fmt::format("{}", takes.least)
                     : takes.most == any_count
                         ? fmt::format("{} or more", takes.least)
                         : fmt::format("{} {} {}", takes.least,
                                       takes.most == takes.least + 1 ? "or" : "to", takes.most);
  at.fail(fmt::format("{} takes {} argument{}, but has {}", name, count, takes.most == 1 ? "" : "s",
                      given));
}

term bind_function(const function& callee, std::vector<term> args, const token& at) {
  check_arity(at, callee.name, callee.takes, args.size());
  const auto common = callee.has(unifies) ? unify(args) : type::any;
  std::vector<expr> trees;
  for (const auto& given : args) {
    try {
      if (callee.check != nullptr && given.tree->is == expression::form::constant)
        callee.check(trees.size(), given.tree->constant);
    } catch (const error& failure) {
      at.fail(failure.reason());
    }
    trees.push_back(callee.has(takes_times) ? given.tree : given.as_stored());
  }
  auto called = *call_expr(callee, std::move(trees), at.place());
  if (callee.name == "timezone" && args[1].result() == type::timestamp)
    called.result = type::timestamptz;
  if (called.result == type::any && takes_whole_part(called)) called.result = type::integer;
  const auto element = callee.element != type::any    ? callee.element
                       : callee.name == "#array of"   ? common
                       : called.result == type::array ? args[0].element
                                                      : type::any;
  return {finish(std::move(called)), nullptr, false, element};
}

std::pair<aggregate_call, term> bind_aggregate_parts(binder& in, ast node) {
  const auto& at = in.at(node);
  const auto name = function_name(node);
  aggregate_call call{
      .callee = find_aggregate(name == "count" && node["agg_star"] ? "count(*)" : name),
      .distinct = static_cast<bool>(node["agg_distinct"]),
      .place = at.place()};
  auto args = bind_all(in, node["args"].items());
  for (const auto spec : node["agg_order"].items())
    call.order.push_back(ordered_as(in, spec, bind_value(in, spec["node"]).tree));
  const bool needs_group = call.callee->has(ordered_set) && name != "median";
  if (static_cast<bool>(node["agg_within_group"]) != needs_group ||
      (needs_group && call.order.size() != 1))
    at.fail(fmt::format("{} {} WITHIN GROUP (ORDER BY value)", name,
                        needs_group ? "needs" : "does not take"));
  if (needs_group) args.insert(args.begin(), {call.order[0].key});
  check_arity(at, name, call.callee->takes, args.size());
  // Among values of no known type, these take true as 1, in a query as in a view.
  if ((name == "min" || name == "max" || (call.distinct && !call.callee->has(lists_rows))) &&
      !args.empty() && args[0].result() == type::any)
    args[0] = {call_expr("#boolean as number", {args[0].tree})};
  const bool as_text =
      call.callee->result(std::array{type::any}) == type::text || name.starts_with("json");
  std::vector<type> types;
  types.reserve(args.size());
  for (const auto& given : args)
    types.push_back(call.args.emplace_back(as_text ? given.as_stored() : given.tree)->result);
  if (call.order.empty() &&
      (call.callee->has(ordered_set) || (call.distinct && call.callee->has(lists_rows))))
    call.order.push_back({call.args[0]});
  if (!call.callee->has(ordered_set) && !call.callee->has(lists_rows)) call.order.clear();
  if (node["agg_filter"]) call.only_if = bind_value(in, node["agg_filter"]).tree;
  const bool of_fractions = needs_group && types.size() > 1 && types[1] == type::array;
  const auto result = call.callee->result(types);
  const auto element = of_fractions            ? result
                       : result == type::array ? (name == "array_agg" ? types[0] : args[0].element)
                                               : type::any;
  return {std::move(call), term{column_expr(0, of_fractions ? type::array : result, name + "(...)"),
                                nullptr, false, element}};
}

term bind_grouping_call(binder& in, ast node) {
  constexpr std::size_t most = 31;
  auto& select = *in.current;
  if (!select.forbids_aggregates.empty())
    in.at(node).fail(fmt::format("{} cannot hold GROUPING", select.forbids_aggregates));
  std::vector<expr> args;
  for (const auto& given : bind_all(in, node["args"].items())) {
    if (std::ranges::none_of(select.group_keys,
                             [&](const term& key) { return same(key.tree, given.tree); }))
      in.at(node).fail("each argument of GROUPING must be in GROUP BY");
    args.push_back(given.tree);
  }
  check_arity(in.at(node), "GROUPING", {1, most}, args.size());
  select.grouping_calls.push_back(std::move(args));
  return {column_expr(select.grouping_results.emplace_back(in.made.new_column()), type::integer,
                      "grouping(...)")};
}

std::vector<attribute> bind_set_function(binder& in, ast node, unnest& into) {
  static const std::map<std::string_view, std::vector<std::string_view>> makers{
      {"generate_series", {}},
      {"unnest", {}},
      {"json_array_elements", {}},
      {"json_array_elements_text", {}},
      {"json_object_keys", {"#names"}},
      {"json_each", {"#names", "#members"}},
      {"json_each_text", {"#names", "#members"}},
      {"string_to_table", {"string_to_array"}},
      {"regexp_split_to_table", {"regexp_split_to_array"}},
      {"regexp_matches", {"#regexp_matches"}}};
  const auto name = node.kind() == "FuncCall" ? function_name(node) : "";
  const auto found = makers.find(name);
  if (found == makers.end()) return {};
  const auto& at = in.at(node);
  auto arrays = bind_all(in, node["args"].items());
  if (name == "generate_series") return {{name, add_series(in, into, std::move(arrays), at)}};
  if (found->second.empty()) {
    check_arity(at, name, {1, name == "unnest" ? any_count : 1}, arrays.size());
  } else {
    const auto args = std::exchange(arrays, {});
    for (const auto maker : found->second)
      arrays.push_back(bind_function(builtin(maker), args, at));
  }
  std::vector<attribute> columns;
  for (auto array : arrays) {
    if (name.starts_with("json_array")) array.element = type::json;
    columns.push_back({array.element == type::json     ? "value"
                       : name.starts_with("json_each") ? "key"
                                                       : name,
                       add_list(in, into, array, at)});
  }
  if (auto& last = columns.back().bound; name.ends_with("_text"))
    last = {call_expr("#json text", {last.tree})};
  return columns;
}

term bind_call(binder& in, ast node) {
  const auto name = function_name(node);
  const auto& at = in.at(node);
  if (node["func_variadic"]) in.refuse(node, "VARIADIC", "list the arguments");
  if (node["over"]) return bind_window_call(in, node);
  // A function that the program has registered keeps its meaning as SQL gains others.
  const auto* registered = find_registered(in, at.name());
  if (is_aggregate_call(node)) return bind_aggregate(in, node);
  if (node["agg_star"] || node["agg_distinct"] || node["agg_filter"] || node["agg_order"])
    at.fail(fmt::format("{} is no aggregate here, so it takes no *, DISTINCT, ORDER BY or FILTER",
                        name));
  if (registered != nullptr) return bind_registered(in, *registered, node);
  if (name == "iif" || name == "ifnull") return bind_choice(in, name, node);
  if (const auto* callee = is_identifier(name) ? find_function(name) : nullptr) {
    auto args = bind_all(in, node["args"].items());
    const bool by_pattern =
        name == "substring" && args.size() == 2 && args[1].result() == type::text;
    return bind_function(by_pattern ? builtin("#matched part") : *callee, std::move(args), at);
  }
  auto& select = *in.current;
  const auto before = select.set_functions.lists.size();
  const auto columns = bind_set_function(in, node, select.set_functions);
  if (columns.empty() && is_window_function(name))
    at.fail(fmt::format("{} needs OVER (...) after it", name));
  if (columns.empty()) refuse_function(in, name, node);
  if (!select.forbids_windows.empty() || select.set_functions.lists.size() != before + 1)
    in.refuse(node, fmt::format("{} here", name), "call it in FROM");
  return columns.front().bound;
}

}  // namespace millrace::relational
