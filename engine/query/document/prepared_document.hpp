#pragma once

#include "engine/query/document/lowering.hpp"
#include "millrace/cursor.hpp"

namespace millrace::document {

/// A query's tree that has been lowered to plans. Any thread may use it.
class prepared_document {
public:
  /// `tables`, `stored` and `samples` outlive this.
  prepared_document(planner::checked_query query, std::string_view collection, bool is_sql,
                    planner::predicate_set predicates, const table_set& tables,
                    const planner::query_engine& stored, rel::statistics& samples);

  /// Runs it on one snapshot.
  cursor run(sqlite::connection& db, const query_options& options,
             rel::run_services services) const;

  /// How `run` would run it, as docs/query-plans.md describes.
  json::object explain(sqlite::connection& db, const query_options& options,
                       rel::run_services services) const;

  const query::program& compiled() const { return lowered_.original; }

  const std::optional<profile> bounds;  ///< The tighter of the store's and the call's.
  const bool groups_by_key;

private:
  friend class execution;

  planner::predicate_set predicates_;
  const planner::query_engine& stored_;
  rel::statistics& samples_;
  lowered_query lowered_;
};

}  // namespace millrace::document
