#pragma once

#include "cdc/dataflow/plan.hpp"
#include "cdc/live/predicate_index.hpp"
#include "engine/query/planner/plan_cache.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "millrace/live.hpp"

namespace millrace {

/// One collection's or view's way into a live query.
struct live_source {
  const document_table* table;
  planner::scan_plan candidates;  ///< Finds the documents that can matter.
};

/// The part of a live plan that is the same whatever the parameters. Watchers share it, which keeps
/// them small and this in the processor's cache.
struct live_shape {
  view_plan stages;                  ///< With a `rerun_reason`, there is only the plan's `run`.
  std::vector<live_source> sources;  ///< If it is incremental, one for each input of `stages`.
  planner::predicate_set predicates;
};

using live_shapes = planner::plan_cache<live_shape>;

/// A live query, compiled. Threads share it.
struct live_plan {
  using text_sink = query::function_ref<void(std::string_view)>;
  using interrupt = std::function<void()>;

  std::string identity;  ///< Equal for queries that always have the same answer.
  std::optional<profile> bounds;
  std::shared_ptr<const live_shape> shape;
  json::object externals;

  /// Gives the answer's items afresh, from the caller's snapshot.
  std::function<void(sqlite::connection&, const interrupt&, text_sink)> run;

  /// By source, tests that each hold for every document that can matter.
  std::vector<std::vector<range_test>> tests;

  /// Whether its rows can move without any change in the log.
  bool follows_view_order = false;

  bool reruns() const { return shape->stages.rerun_reason.has_value(); }
  std::span<const live_source> sources() const { return shape->sources; }
  std::set<std::string> source_names() const;
  std::set<std::string> view_names() const;

  /// Makes it a query that is run again after each change to one of `tables`.
  void rerun_on(const std::vector<const document_table*>& tables, std::string_view reason,
                planner::predicate_set visible);
};

/// Plans a SELECT or a query document. Throws its compile errors.
live_plan plan_live(const planner::query_engine& queries, const table_set& tables,
                    live_shapes& known, const live_query& wanted,
                    const std::optional<profile>& tighter);

/// `{"mode", "sources"}`, and for a query that is run again the `reason` and `docPath`.
json::object explain(const live_plan& plan);

}  // namespace millrace
