#pragma once

#include "engine/query/plan/plan.hpp"

// What the two ways of removing correlation share.
namespace millrace::relational {

/// The columns of a join's left input that its right input reads.
column_set correlated_columns(const plan& within, const node& at);

/// Makes a `sort` that cuts do so for each value of `partition`.
void cut_each_partition(plan& within, node& at, std::vector<expr> partition);

/// For an aggregate with no keys that is about to get some, and then to be on the right of a left
/// join: what must go above that join, so that a row with no match has the results for no rows.
project results_for_no_rows(plan& within, aggregate& form);

}  // namespace millrace::relational
