#pragma once

#include "engine/query/planner/plan.hpp"

// The operators that a plan adds to the tree.
namespace millrace::planner {

/// Runs the statement of its `std::shared_ptr<const scan_plan>`.
extern const query::operator_def fetch;

/// Runs the first of its pair of nodes, or the second if the first finds keys that SQL must not
/// sort, so that the evaluator raises its own error.
extern const query::operator_def first_that_sorts;

/// Visits the rowids that pass the scan's conditions, in its order, until `visit` returns false.
/// Throws `unsortable`.
void each_rowid(const scan_plan& planned, sqlite::connection& db, query::frame& run,
                query::function_ref<bool(std::int64_t)> visit);

}  // namespace millrace::planner
