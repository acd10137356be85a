#include "engine/query/select/select_engine.hpp"

#include <fmt/format.h>

#include "engine/query/binder/bind.hpp"
#include "engine/query/optimiser/explain.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/select/results.hpp"
#include "engine/spool.hpp"
#include "engine/storage/sqlite/interruption.hpp"

namespace millrace::relational {

prepared_select::prepared_select(plan bound, std::optional<profile> limits,
                                 planner::predicate_set predicates)
    : bounds{std::move(limits)},
      collections{collections_in(bound)},
      plan_{std::move(bound)},
      predicates_{std::move(predicates)} {}

std::shared_ptr<const prepared_select> select_engine::prepare(
    std::string_view sql, const std::optional<profile>& tighter) const {
  return plans_.find_or(fmt::format("{} {}", tighter ? planner::signature(*tighter) : "", sql),
                        [&] { return bind(sql, tighter); });
}

std::shared_ptr<const document::prepared_document> select_engine::prepare_tree(
    const json::value& written, std::string_view collection,
    const std::optional<profile>& tighter) const {
  return trees_.find_or(planner::cache_key(written, collection, tighter), [&] {
    return document::prepared_document(*queries_.compile(written, collection, tighter), collection,
                                       planner::is_sql(written), queries_.predicates(tighter),
                                       tables_, queries_, samples_);
  });
}

prepared_select select_engine::bind(std::string_view sql,
                                    const std::optional<profile>& tighter) const {
  auto bound = bind_select(sql, planner::options_for(tables_, queries_.settings_for(tighter)),
                           [&](const std::string& name) { return &tables_.at(name).model(); });
  for (const auto& name : collections_in(bound)) queries_.require_visible(name, tighter);
  for (const auto& parameter : bound.parameters)
    queries_.require_external(parameter->name, tighter);
  return {std::move(bound), queries_.bounds_with(tighter), queries_.predicates(tighter)};
}

void select_engine::with_run(const prepared_select& select, sqlite::connection& db,
                             const query_options& options, run_services services,
                             function_ref<void(lane&)> action) const {
  const sqlite::snapshot one_state{db};
  sqlite::interruption stopper{db, services.context.interrupt};
  services.failure = &stopper.failure;
  if (select.bounds) services.context.pattern_work = query::bounded_pattern_work;
  stopper.guard([&] {
    const auto fitted =
        select.plan_.fitted({queries_, select.predicates_, select.bounds, samples_, db, services});
    run state{*fitted, db, options, select.bounds, services};
    lane first{state};
    action(first);
  });
}

cursor select_engine::query(const prepared_select& select, sqlite::connection& db,
                            const query_options& options, run_services services) const {
  spool results;
  with_run(select, db, options, std::move(services), [&](lane& in) {
    if (options.strict) require_no_residual(in.owner.planned);
    each_result(in, select.bounds, [&](json::object row) { results.add(std::move(row)); });
  });
  return std::move(results).finish();
}

json::object select_engine::explain(const prepared_select& select, sqlite::connection& db,
                                    const query_options& options, run_services services) const {
  json::object described;
  with_run(select, db, options, std::move(services), [&](lane& in) {
    if (in.owner.services.stopwatch) each_result(in, select.bounds, [](const json::object&) {});
    // Counts of rows would tell of those that a predicate hides.
    described = describe_run(in, select.predicates_.empty());
  });
  return described;
}

}  // namespace millrace::relational
