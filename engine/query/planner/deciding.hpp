#pragma once

#include "engine/query/planner/bindings.hpp"

// Tests and orderings on a value's sort key, whose order and equality are exactly the language's.
namespace millrace::planner {

/// Thrown by a statement whose sort keys the language would refuse to compare.
struct unsortable {};

/// A test that holds for exactly the rows that pass `test`, which must be one that `decides`.
std::string decide(const condition& test, bindings& bound);

/// The terms of an ordering by `terms`, with the rowid to break ties.
sql::fragments order_by(std::span<const sort_term> terms, bindings& bound);

}  // namespace millrace::planner
