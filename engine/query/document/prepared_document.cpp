#include "engine/query/document/prepared_document.hpp"

#include "engine/query/document/execution.hpp"
#include "engine/query/optimiser/explain.hpp"
#include "engine/spool.hpp"

namespace millrace::document {
namespace {

json::array described(std::span<const planner::evaluator_step> steps) {
  json::array all;
  for (const auto& step : steps) all.push_back(step.described());
  return all;
}

// Adds the explanation of one plan to that of its query.
void add_explanation(json::object& whole, json::object part, const row_plan& rows) {
  for (auto& scan : part["scans"].as_array())
    if (scan.at("collection") == rows.plan->written().sources.front().alias.c_str())
      for (const auto& [name, note] : rows.scan_notes) scan.as_object()[name] = note;
  if (!rows.join.is_null()) part["join"] = rows.join;
  for (const auto* first : {"sql", "join"})
    if (whole[first].is_null()) whole[first] = part[first];
  for (const auto* list : {"tree", "scans"})
    for (auto& entry : part[list].as_array()) whole[list].as_array().push_back(std::move(entry));
  auto& indexes = whole["indexes"].as_array();
  for (const auto& name : part["indexes"].as_array())
    if (std::ranges::count(indexes, name) == 0) indexes.push_back(name);
}

}  // namespace

prepared_document::prepared_document(planner::checked_query query, std::string_view collection,
                                     bool is_sql, planner::predicate_set predicates,
                                     const table_set& tables, const planner::query_engine& stored,
                                     rel::statistics& samples)
    : bounds{std::move(query.bounds)},
      groups_by_key{is_sql},
      predicates_{std::move(predicates)},
      stored_{stored},
      samples_{samples},
      lowered_{lower(std::move(query.program), {tables, stored, collection, bounds, is_sql})} {}

cursor prepared_document::run(sqlite::connection& db, const query_options& options,
                              rel::run_services services) const {
  if (options.strict && !lowered_.residuals.empty()) refuse_residual(lowered_.residuals.front());
  execution running{*this, db, options, std::move(services)};
  auto& state = running.variables();
  // The results of a query with no residual are rows too, though a join or a group makes them.
  const bool are_rows = bounds && !lowered_.plans.empty() && lowered_.residuals.empty();
  spool results;
  std::size_t count = 0;
  run_program(running.choose_program(), state, [&](const query::item& next) {
    if (are_rows && count++ == bounds->max_rows) planner::refuse_rows("the result has", count - 1);
    state.tick_over(*next);
    results.add(running.take(next));
    return true;
  });
  return std::move(results).finish();
}

json::object prepared_document::explain(sqlite::connection& db, const query_options& options,
                                        rel::run_services services) const {
  execution running{*this, db, options, std::move(services)};
  json::object whole{{"tree", json::array{}}, {"sql", nullptr},  {"indexes", json::array{}},
                     {"residual", nullptr},   {"join", nullptr}, {"scans", json::array{}}};
  if (!lowered_.residuals.empty())
    whole["residual"].emplace_object()["reasons"] = described(lowered_.residuals);
  whole["evaluator"] = described(lowered_.later_steps);
  for (const auto& rows : lowered_.plans)
    running.with_lane(*rows, true, [&](rel::lane& first) {
      // Counts of rows would tell of those that a predicate hides.
      add_explanation(whole, describe_run(first, predicates_.empty()), *rows);
      return true;
    });
  return whole;
}

}  // namespace millrace::document
