#pragma once

#include "engine/query/document/prepared_document.hpp"
#include "engine/query/optimiser/optimiser.hpp"
#include "engine/query/planner/plan_cache.hpp"
#include "millrace/cursor.hpp"

namespace millrace::relational {

/// A SELECT that has been bound and checked against the profiles. Any thread may use it.
class prepared_select {
public:
  prepared_select(plan bound, std::optional<profile> limits, planner::predicate_set predicates);

  const plan& written() const { return plan_.written(); }

  const std::optional<profile> bounds;  ///< The tighter of the store's and the call's.
  const std::set<std::string> collections;

private:
  friend class select_engine;

  adaptive_plan plan_;
  planner::predicate_set predicates_;
};

/// Plans and runs a store's queries, and keeps the latest plans. Any thread may use it.
class select_engine {
public:
  /// Both outlive this.
  select_engine(const table_set& tables, const planner::query_engine& queries)
      : tables_{tables}, queries_{queries} {}

  /// Throws what `bind_select` does, and JD0011.
  std::shared_ptr<const prepared_select> prepare(std::string_view sql,
                                                 const std::optional<profile>& tighter) const;

  /// For a query document, in which `$` is `collection`, or the whole store if that is empty. A
  /// SELECT runs this way as the tree that a view keeps current, whose rows have a fixed order.
  /// Throws the query's compile errors, and JD0011.
  std::shared_ptr<const document::prepared_document> prepare_tree(
      const json::value& written, std::string_view collection,
      const std::optional<profile>& tighter) const;

  /// Runs it on one snapshot.
  cursor query(const prepared_select& select, sqlite::connection& db, const query_options& options,
               run_services services) const;

  /// How `query` would run it, as docs/query-plans.md describes. If `services` has a stopwatch, it
  /// does run, and is measured.
  json::object explain(const prepared_select& select, sqlite::connection& db,
                       const query_options& options, run_services services) const;

private:
  prepared_select bind(std::string_view sql, const std::optional<profile>& tighter) const;
  void with_run(const prepared_select& select, sqlite::connection& db, const query_options& options,
                run_services services, function_ref<void(lane&)> action) const;

  const table_set& tables_;
  const planner::query_engine& queries_;
  mutable planner::plan_cache<prepared_select> plans_;
  mutable planner::plan_cache<document::prepared_document> trees_;
  mutable statistics samples_;
};

}  // namespace millrace::relational
