// Calls with OVER.
#include "engine/query/binder/binder.hpp"

namespace millrace::relational {
namespace {

struct window_function {
  std::string_view name;
  window_call::form is;
  arity takes;
  type_rule result;
};

constexpr auto window_functions = std::to_array<window_function>({
    {"row_number", window_call::form::row_number, {0}, always<type::integer>},
    {"rank", window_call::form::rank, {0}, always<type::integer>},
    {"dense_rank", window_call::form::dense_rank, {0}, always<type::integer>},
    {"percent_rank", window_call::form::percent_rank, {0}, always<type::number>},
    {"cume_dist", window_call::form::cume_dist, {0}, always<type::number>},
    {"ntile", window_call::form::ntile, {1}, always<type::integer>},
    {"lag", window_call::form::lag, {1, 3}, like_first},
    {"lead", window_call::form::lead, {1, 3}, like_first},
    {"first_value", window_call::form::first_value, {1}, like_first},
    {"last_value", window_call::form::last_value, {1}, like_first},
    {"nth_value", window_call::form::nth_value, {2}, like_first},
});

// The parser's bits for a frame.
enum frame_option : std::uint32_t {
  by_rows = 0x4,
  by_groups = 0x8,
  start_unbounded = 0x20,
  end_unbounded = 0x100,
  start_preceding = 0x800,
  end_preceding = 0x1000,
  excludes_row = 0x8000,
  excludes_group = 0x10000,
  excludes_ties = 0x20000,
};

// A window's definition, and then each named one that it builds on.
std::vector<ast> definitions_of(const binder& in, ast over) {
  std::vector<ast> chain;
  auto name = over["name"] ? over["name"].text() : over["refname"].text();
  if (!over["name"]) chain.push_back(over);
  auto named = in.current->windows.items();
  while (!name.empty()) {
    while (!named.empty() && named.back()["name"].text() != name) named.pop_back();
    if (named.empty())
      in.at(over).fail(fmt::format("there is no window {}; define it in WINDOW", name));
    name = chain.emplace_back(named.back())["refname"].text();
    named.pop_back();
  }
  return chain;
}

window_frame bind_frame(binder& in, ast written, const window& over) {
  const auto has = [bits = written["frameOptions"].integer()](frame_option option) {
    return (bits & option) != 0;
  };
  using enum window_frame::unit;
  using exclusion = window_frame::exclusion;
  window_frame frame{has(by_rows) ? rows : has(by_groups) ? groups : range};
  const auto offset = [&](ast given) -> expr {
    if (!given) return nullptr;
    auto tree = bind_value(in, given).tree;
    if (tree->varies)
      in.refuse(given, "a frame that differs from row to row", "write a constant or a parameter");
    if (frame.counts == range && over.order.size() != 1)
      in.at(given).fail("RANGE with an offset needs ORDER BY with one value");
    return frame.counts == range && tree->result == type::text
               ? call_expr("#interval", {tree}, in.at(given).place())
               : tree;
  };
  frame.start = {has(start_unbounded), offset(written["startOffset"]), has(start_preceding)};
  frame.end = {has(end_unbounded), offset(written["endOffset"]), has(end_preceding)};
  frame.excludes = has(excludes_row)     ? exclusion::current_row
                   : has(excludes_group) ? exclusion::group
                   : has(excludes_ties)  ? exclusion::ties
                                         : exclusion::none;
  return frame;
}

window bind_window(binder& in, std::span<const ast> chain) {
  window over;
  for (const auto written : chain) {
    if ((written["partitionClause"] && written != chain.back()) ||
        (written["orderClause"] && !over.order.empty()))
      in.at(chain.front())
          .fail("a window that builds on another cannot replace its PARTITION BY or ORDER BY");
    for (const auto& key : bind_all(in, written["partitionClause"].items()))
      over.partition.push_back(key.tree);
    for (const auto spec : written["orderClause"].items())
      over.order.push_back(ordered_as(in, spec, bind_value(in, spec["node"]).tree));
  }
  return over;
}

std::pair<window_call, term> bind_window_function(binder& in, ast node) {
  const auto name = function_name(node);
  const auto& at = in.at(node);
  if (find_aggregate(name) != nullptr) {
    if (node["agg_distinct"])
      in.refuse(node, "DISTINCT in a window function", "group the rows in a subquery first");
    auto [call, result] = bind_aggregate_parts(in, node);
    // A sum of counts or of sums divides exactly, as in `count(*) / sum(count(*)) OVER ()`.
    if (name == "sum" && result.result() == type::integer &&
        is_aggregate_call(node["args"].items()[0]))
      result.tree = column_expr(0, type::number, result.tree->name);
    return {{window_call::form::aggregate, std::move(call)}, result};
  }
  const auto* known = std::ranges::find(window_functions, name, &window_function::name);
  if (known == window_functions.end())
    at.fail(fmt::format("{} is no aggregate or window function, so it takes no OVER", name));
  if (node["agg_star"] || node["agg_distinct"] || node["agg_filter"] || node["agg_order"])
    at.fail(fmt::format("{} takes no *, DISTINCT, ORDER BY or FILTER", name));
  auto args = bind_all(in, node["args"].items());
  check_arity(at, name, known->takes, args.size());
  auto result = known->result(std::array{args.empty() ? type::any : args[0].result()});
  if (args.size() == 3) {
    std::array choices{args[0], args[2]};
    result = unify(choices);
    args = {choices[0], args[1], choices[1]};
  }
  window_call made{known->is, {.place = at.place()}};
  for (const auto& given : args) made.call.args.push_back(given.tree);
  return {std::move(made), term{column_expr(0, result, name + "(...)"), nullptr, false,
                                args.empty() ? type::any : args[0].element}};
}

bool same_window(const window& a, const window& b) {
  return std::ranges::equal(a.partition, b.partition, same) && a.order == b.order;
}

}  // namespace

bool is_window_function(std::string_view name) {
  return std::ranges::count(window_functions, name, &window_function::name) > 0;
}

term bind_window_call(binder& in, ast node) {
  auto& select = *in.current;
  if (!select.forbids_windows.empty())
    in.at(node).fail(
        fmt::format("{} cannot hold a window function; compute it in a subquery in FROM",
                    select.forbids_windows));
  const setting no_windows{select.forbids_windows, "a window function"};
  const auto chain = definitions_of(in, node["over"]);
  auto over = bind_window(in, chain);
  auto [made, result] = bind_window_function(in, node);
  made.frame = bind_frame(in, chain.front(), over);
  made.call.id = in.made.new_column();
  result.tree = column_expr(made.call.id, result.result(), result.tree->name);
  // Calls over one window share its sort, unless a subquery's join must come between them.
  auto& needs = *select.needs;
  auto shared = std::find_if(needs.rbegin(), needs.rend(), [&](const relational::node& one) {
    return one.as<window>() == nullptr || same_window(*one.as<window>(), over);
  });
  auto* existing = shared == needs.rend() ? nullptr : shared->as<window>();
  if (existing == nullptr) existing = needs.emplace_back(std::move(over)).as<window>();
  existing->calls.push_back(std::move(made));
  return result;
}

}  // namespace millrace::relational
