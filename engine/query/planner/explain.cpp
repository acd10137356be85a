#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "engine/query/planner/statement.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/text.hpp"

namespace millrace::planner {
namespace {

using namespace query;

json::array pushed_clauses(const scan_plan& planned) {
  const bool aggregates =
      planned.yields == scan_plan::output::aggregates || planned.yields == scan_plan::output::count;
  json::array names;
  if (planned.callback || std::ranges::any_of(planned.conditions, &condition::decides))
    names.emplace_back("filter");
  if (!planned.order.empty()) names.emplace_back("order");
  if (planned.window) names.emplace_back("window");
  if (planned.grouped) names.emplace_back("group");
  if (aggregates) names.emplace_back("aggregate");
  if (!planned.ends.empty()) names.emplace_back("ends");
  return names;
}

json::value decoded_members(const scan_plan& planned) {
  json::array paths;
  if (planned.yields == scan_plan::output::count) return paths;
  if (planned.yields == scan_plan::output::aggregates)
    for (const auto& entry : planned.aggregated.entries) paths.emplace_back(spell(entry.path));
  else if (!planned.members)
    paths.emplace_back("$");
  else
    for (const auto& name : *planned.members) paths.emplace_back(spell({name}));
  return paths;
}

void add_once(json::array& names, std::string_view name) {
  if (std::ranges::find(names, json::value(name)) == names.end()) names.emplace_back(name);
}

json::object explain_scan(const scan_plan& planned, sqlite::connection& db,
                          const statement_context& context) {
  select_statement scan{planned, context};
  const std::vector<std::int64_t> candidates;
  const std::function<void()> never_called;
  scan.write(planned.hashed.empty() ? nullptr : &candidates, never_called);
  const auto lines = scan.narrative(db);
  json::array indexes;
  for (const auto& name : sql::indexes_used(lines, scan.text())) add_once(indexes, name);
  json::array udfs;
  if (planned.callback)
    each_node(*planned.callback, [&](const node& each) {
      if (const auto* applied = each.as<call>()) add_once(udfs, applied->op->name);
    });
  json::array hashed;
  for (const auto i : planned.hashed) hashed.emplace_back(spell(planned.conditions[i].path));
  return {{"collection", planned.from->name()},
          {"sql", scan.text()},
          {"parameters", scan.bound().take_shown()},
          {"indexes", std::move(indexes)},
          {"scanNarrative", fmt::to_string(fmt::join(lines, "; "))},
          {"pushed", pushed_clauses(planned)},
          {"udfs", std::move(udfs)},
          {"hashed", std::move(hashed)},
          {"decodes", decoded_members(planned)}};
}

// The two sides of the first equality through which a loop finds its rows.
json::value first_join(const plan& planned) {
  const auto side = [](const expr& one) {
    const auto* steps = one->as<path>();
    return steps != nullptr ? steps->text : one->doc_path;
  };
  for (const auto& scan : planned.scans)
    for (const auto& test : scan->conditions)
      if (test.joins())
        return {{"left", side(test.test.right.front())}, {"right", side(test.test.left)}};
  return nullptr;
}

}  // namespace

std::string spell(const member_path& path) {
  if (path == member_path{std::string{select::attached_key}})
    return std::string{select::key_column};
  std::string text = "$";
  for (const auto& step : path) {
    const auto* name = std::get_if<std::string>(&step);
    text += name == nullptr        ? fmt::format("[{}]", std::get<std::int64_t>(step))
            : is_identifier(*name) ? "." + *name
                                   : "[" + to_json(json::value(valid_utf8(*name))) + "]";
  }
  return text;
}

json::object explain(const plan& planned, sqlite::connection& db, const query_options& options,
                     const std::function<void()>& interrupt, const countdown& time_left) {
  frame state{planned.program, {nullptr, &options.externals, interrupt, false, time_left}};
  std::exception_ptr unused;
  const statement_context context{state, planned.max_fetched(), unused, true};
  json::array scans;
  json::array indexes;
  for (const auto& one : planned.scans) {
    const auto& described = scans.emplace_back(explain_scan(*one, db, context));
    for (const auto& name : described.at("indexes").as_array()) add_once(indexes, name.as_string());
  }
  json::array reasons;
  json::array following;
  for (const auto& step : planned.steps)
    (step.residual ? reasons : following)
        .push_back(json::object{
            {"construct", step.construct}, {"reason", step.reason}, {"docPath", step.doc_path}});
  auto first_sql = scans.empty() ? json::value() : scans.front().at("sql");
  return {{"sql", std::move(first_sql)},
          {"indexes", std::move(indexes)},
          {"residual", reasons.empty() ? json::value() : json::object{{"reasons", reasons}}},
          {"join", first_join(planned)},
          {"scans", std::move(scans)},
          {"evaluator", std::move(following)}};
}

}  // namespace millrace::planner
