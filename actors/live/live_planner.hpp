#pragma once

#include "actors/views/view_set.hpp"
#include "cdc/live/plan.hpp"

namespace millrace {

/// Plans a store's live queries. A plan keeps its catalog snapshot alive. Any thread may use it.
class live_planner {
public:
  using shared_plan = std::shared_ptr<const live_plan>;

  live_planner(store_reader& reads, view_set& views, std::span<const fetch_hook> after_fetch)
      : reads_{reads}, views_{views}, after_fetch_{after_fetch} {}

  /// Throws the query's compile errors.
  shared_plan plan(const pinned_catalog& catalog, const live_query& wanted,
                   const std::optional<profile>& tighter);

  /// Gives `old` if its views have kept their shape in `catalog`, or else a new plan. If the query
  /// no longer compiles, that plan fails with the reason.
  shared_plan replan(const shared_plan& old, const pinned_catalog& catalog,
                     const live_query& wanted, const std::optional<profile>& tighter);

private:
  struct plan_scope {
    explicit plan_scope(pinned_catalog of) : catalog{std::move(of)} {}

    pinned_catalog catalog;
    live_shapes shapes;
  };

  std::shared_ptr<plan_scope> scope_of(const pinned_catalog& catalog);
  live_plan plan_view_rows(const catalog_snapshot& catalog, const live_query& wanted,
                           const std::optional<profile>& tighter);
  live_plan plan_load(const catalog_snapshot& catalog, const live_query& wanted,
                      const std::optional<profile>& tighter) const;

  store_reader& reads_;
  view_set& views_;
  std::span<const fetch_hook> after_fetch_;

  std::mutex mutex_;
  std::shared_ptr<plan_scope> latest_;
};

}  // namespace millrace
