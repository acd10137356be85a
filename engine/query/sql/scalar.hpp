#pragma once

#include "engine/query/plan/expression.hpp"
#include "engine/query/sql/forms.hpp"

// SQL's scalar functions as nodes of a query tree. A value stays an SQL value from one such node to
// the next, and becomes JSON only where some other node reads it.
namespace millrace::select {

/// The node for one part of a bound expression: a call, CASE, COALESCE or a constant. `args` stand
/// for its operands. `op` is `scalar`, or one that planners know, such as `like`. For `instant`,
/// `part` is the operand itself.
query::node_form scalar_call(const operator_def& op, const relational::expr& part,
                             std::vector<query::expr> args);

extern const operator_def scalar;

/// Whether two calls of one operator do the same to their operands.
bool same_function(const query::call& a, const query::call& b);

/// Makes what `instant` gives a time of this type again.
const relational::function& from_instant(relational::type known);

/// Applies `conversion` to a value, or to each element of an array.
query::item converted(const relational::function& conversion, const query::operands& args);

/// Whether WHERE would keep a value that is not NULL.
bool is_truthy(const json::value& value);

}  // namespace millrace::select
