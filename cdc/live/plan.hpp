#pragma once

#include "cdc/live/predicate_index.hpp"
#include "cdc/view/plan.hpp"
#include "engine/planner/predicates.hpp"
#include "engine/planner/query_engine.hpp"
#include "millrace/live.hpp"

namespace millrace {

/// One collection's or view's way into a live query.
struct live_source {
  const document_table* table;
  std::vector<range_test> tests;  ///< Each holds for every document that can matter.
  planner::scan_plan candidates;  ///< For an incremental query: finds those documents.
};

/// A live query, compiled. Threads share it.
struct live_plan {
  using text_sink = query::function_ref<void(std::string_view)>;
  using interrupt = std::function<void()>;

  std::string identity;  ///< Equal for queries that always have the same answer.
  std::optional<profile> bounds;
  planner::predicate_set predicates;

  /// Gives the answer's items afresh, from the caller's snapshot.
  std::function<void(sqlite::connection&, const interrupt&, text_sink)> run;

  view_plan stages;                  ///< With a `rerun_reason`, there is only `run`.
  std::vector<live_source> sources;  ///< If it is incremental, one for each input of `stages`.

  /// Whether its rows can move without any change in the log.
  bool follows_view_order = false;

  bool reruns() const { return stages.rerun_reason.has_value(); }
  std::set<std::string> source_names() const;
  std::set<std::string> view_names() const;

  /// Makes it a query that is run again after each change to one of `tables`.
  void rerun_on(const std::vector<const document_table*>& tables, std::string_view reason);
};

/// Plans a SELECT or a query document. Throws its compile errors.
live_plan plan_live(const planner::query_engine& queries, const table_set& tables,
                    const live_query& wanted, const std::optional<profile>& tighter);

/// `{"mode", "sources"}`, and for a query that is run again the `reason` and `docPath`.
json::object explain(const live_plan& plan);

}  // namespace millrace
