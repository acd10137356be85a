#pragma once

#include "cdc/live/predicate_index.hpp"
#include "cdc/plain/plan.hpp"
#include "engine/catalog/catalog_snapshot.hpp"
#include "engine/query/planner/plan_cache.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "millrace/live.hpp"

namespace millrace {

/// A collection or view that a live query reads.
struct live_source {
  const document_table* table;
  planner::scan_plan candidates;  ///< Finds the documents that can matter.
};

/// The part of a live plan that does not depend on parameters. Watchers share it, which saves
/// memory and keeps it in the processor's cache.
struct live_shape {
  /// If it has a `rerun_reason`, the plan's `run` answers instead.
  view_plan stages;
  std::vector<live_source> sources;  ///< If it is incremental, one for each input of `stages`.
  planner::predicate_set predicates;
  /// Whether the first source's documents come by an index of times, and so only nearly in order.
  bool follows_time_index = false;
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

  /// Runs the query afresh in the caller's snapshot.
  std::function<void(sqlite::connection&, const interrupt&, text_sink)> run;

  /// For each source, tests that every relevant document passes.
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
live_plan plan_live(const catalog_snapshot& catalog, live_shapes& known, const live_query& wanted,
                    const std::optional<profile>& tighter);

/// `{"mode", "sources"}`, and for a query that is run again the `reason` and `docPath`.
json::object explain(const live_plan& plan);

}  // namespace millrace
