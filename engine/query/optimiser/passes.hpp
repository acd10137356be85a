#pragma once

#include "engine/query/optimiser/estimator.hpp"

// The optimiser's passes, in the order in which they first run. Each takes the root of a tree.
namespace millrace::relational {

/// Among tables with at most this many rows any join order is quick, so the written one is kept.
inline constexpr double small_table = 256;

/// Makes a chain of UNION ALL one operator.
void flatten_unions(node& root);

/// Throws JQ0011 for too long a chain of operators, each of which takes room on the stack.
void require_low(const plan& whole);

/// Cuts rows before the work that only adds columns to them.
void push_limits(const plan& within, node& root);

/// Where a subquery reads its outer row only in filters, makes those the conditions of its join.
void lift_correlation(plan& within, node& root);

/// Moves each filter as far down as it can go, and makes joins simpler where a filter allows it.
void push_filters(const plan& within, node& root);

/// Runs each subquery that still reads its outer row once for all the distinct values that it
/// reads (Neumann and Kemper, "Unnesting Arbitrary Queries").
void remove_correlation(plan& within, node& root);

/// The last three in turn, after which no operator reads an outer row.
void remove_nesting(plan& within, node& root);

/// Drops what nothing reads, and sets each node's `outputs`.
void prune_columns(plan& whole);

/// Gives each scan the filters that lie directly on it.
void fuse_filters(node& root);

/// Reads a lone `min` or `max` from the end of an index.
void read_index_ends(plan& within, node& root, const estimator& sizes);

/// Orders the joins, and chooses the side of each that is held in a hash table.
void order_joins(const plan& within, node& root, estimator& sizes);

/// Lets a LIMIT stop a scan early, in the order of an index if need be.
void stream_under_limits(const plan& within, node& root, estimator& sizes);

/// Finds each join's keys, and the scans that they can narrow.
void choose_join_keys(const plan& within, node& root, const estimator& sizes);

/// Sets each scan's `access`.
void choose_access(const plan& within, node& root, estimator& sizes);

/// The shared rows that the result depends on, each after those that it reads.
std::vector<std::size_t> shared_in_order(const plan& whole);

/// Runs a pass on those shared rows, and then on the result's own tree.
void each_tree(plan& whole, function_ref<void(node&)> pass);

}  // namespace millrace::relational
