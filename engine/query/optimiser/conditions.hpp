#pragma once

#include "engine/query/plan/plan.hpp"

// What the optimiser knows of conditions.
namespace millrace::relational {

/// Moves the conditions for which `belongs` holds to the result.
std::vector<expr> take_if(std::vector<expr>& conditions, function_ref<bool(const expr&)> belongs);

/// Adds the conjuncts of `condition` that are not there yet. A term that every branch of an OR has
/// becomes a conjunct of its own.
void add_conjuncts(std::vector<expr>& conditions, const expr& condition);

/// For an OR, what it implies of the columns other than `excluded`. Null if it implies nothing.
expr implied_without(const expr& condition, const column_set& excluded);

/// Whether it cannot be true while all of `columns` are NULL.
bool rejects_nulls(const expr& condition, const column_set& columns);

/// The sides of an equality: one that reads only `first`, and one that reads none of them. Both
/// vary.
std::optional<std::array<expr, 2>> sides_of(const expr& condition, const column_set& first);

/// Whether it is `=`, or one of its kin under which NULL equals NULL.
bool is_equality(const expr& condition);

/// The column that an expression equals, in the sense of `=`.
std::optional<column_id> as_equal_column(const expr& tree);

}  // namespace millrace::relational
