#include "actors/live/live_planner.hpp"

#include <fmt/format.h>

#include "engine/entities/load/load.hpp"
#include "engine/json/writer.hpp"

namespace millrace {

std::shared_ptr<live_planner::plan_scope> live_planner::scope_of(const pinned_catalog& catalog) {
  const std::lock_guard lock{mutex_};
  if (!latest_ || latest_->catalog != catalog) latest_ = std::make_shared<plan_scope>(catalog);
  return latest_;
}

live_plan live_planner::plan_view_rows(const catalog_snapshot& catalog, const live_query& wanted,
                                       const std::optional<profile>& tighter) {
  const auto& name = wanted.from;
  const auto tree = reads_.read_snapshot(
      [&](sqlite::connection& db) { return views_.current(db)->tree_of(name); });
  const auto visible = catalog.queries.predicates(tighter);
  live_plan plan{.identity = "view " + name};
  // A profile allows the view's rows just where it allows a query for them.
  if (catalog.queries.timeout({.profile = tighter}))
    plan.bounds = catalog.queries.compile("$[*]", name, tighter)->bounds;
  plan.run = [this, name, visible, tree](sqlite::connection& db, const live_plan::interrupt& stop,
                                         live_plan::text_sink add) {
    const auto now = views_.current(db)->tree_of(name);
    now->read(db, now->index_of(name), [&](const view_item& item) {
      stop();
      if (!visible.binds(name) || visible.admits(name, parse_json(item.text))) add(item.text);
    });
  };
  plan.rerun_on({&tree->tables().at(name)}, "a view's rows are read again, to keep its order",
                visible);
  plan.follows_view_order = tree->views()[tree->index_of(name)]->plan.is_sorted();
  return plan;
}

live_plan live_planner::plan_load(const catalog_snapshot& catalog, const live_query& wanted,
                                  const std::optional<profile>& tighter) const {
  auto planned = load::prepare(catalog.tables.entity(wanted.from), wanted.query, catalog.tables,
                               catalog.queries, tighter);
  live_plan plan{
      .identity = "load " + to_json(json::array{wanted.query, wanted.from, wanted.externals}),
      .bounds = planned.root.rows.query.bounds};
  std::vector<const document_table*> tables;
  tables.reserve(planned.tables.size());
  for (const auto& name : planned.tables) tables.push_back(&catalog.tables.at(name));
  plan.rerun_on(tables, "a graph is loaded again", catalog.queries.predicates(tighter));
  plan.run = [this, planned = std::move(planned), externals = wanted.externals](
                 sqlite::connection& db, const live_plan::interrupt& stop,
                 live_plan::text_sink add) {
    auto found = load::run(planned, db, {.externals = externals, .interrupt = stop});
    load::apply_hooks(planned, after_fetch_, found);
    for (const auto& row : found.rows) add(to_json(row));
  };
  return plan;
}

live_planner::shared_plan live_planner::plan(const pinned_catalog& catalog,
                                             const live_query& wanted,
                                             const std::optional<profile>& tighter) {
  const auto scope = scope_of(catalog);
  const auto& queries = catalog->queries;
  auto plan = wanted.kind == live_kind::view ? plan_view_rows(*catalog, wanted, tighter)
              : wanted.kind == live_kind::load
                  ? plan_load(*catalog, wanted, tighter)
                  : plan_live(*catalog, scope->shapes, wanted, tighter);
  if (wanted.incremental && plan.reruns()) throw error{*plan.shape->stages.rerun_reason};
  if (plan.bounds) plan.bounds->timeout = *queries.timeout({.profile = tighter});
  if (tighter)
    plan.identity += fmt::format("{}{}", planner::signature(*tighter), tighter->timeout.count());
  if (!plan.view_names().empty()) plan.identity += fmt::format(" at {}", catalog->version);
  const auto both =
      std::make_shared<std::pair<pinned_catalog, live_plan>>(catalog, std::move(plan));
  return {both, &both->second};
}

live_planner::shared_plan live_planner::replan(const shared_plan& old,
                                               const pinned_catalog& catalog,
                                               const live_query& wanted,
                                               const std::optional<profile>& tighter) {
  const auto fits = [&](const live_source& one) {
    return catalog->has_same_shape(one.table->model());
  };
  if (!old->sources().empty() && std::ranges::all_of(old->sources(), fits)) return old;
  try {
    return plan(catalog, wanted, tighter);
  } catch (const error& refusal) {
    live_plan failing{.identity = fmt::format("refused: {}", refusal.what())};
    if (failing.identity == old->identity) return old;
    failing.rerun_on({}, "it does not compile", {});
    failing.run = [refusal](auto&&...) { throw error{refusal}; };
    return std::make_shared<const live_plan>(std::move(failing));
  }
}

}  // namespace millrace
