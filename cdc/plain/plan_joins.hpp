#pragma once

#include "cdc/plain/plan.hpp"

namespace millrace {

/// Throws the JD0051 that becomes a plan's `rerun_reason`.
[[noreturn]] void not_incremental(std::string_view what, const query::node& at);

/// The input for a phrase that reads one collection, through its first `$for`.
view_input input_of(const view_plan& plan, const query::expr& tuples);

/// Sets the input's `loop` and `guards`, from a phrase whose first `$for` is over its scan.
void guard(view_input& input, const query::phrase& clauses, const view_plan& plan);

/// Fills in the plan's `inputs`, `steps` and `finish` for the phrase `root`. Returns its clauses,
/// in which each test for existence has become a variable.
query::phrase plan_joins(view_plan& plan, const query::node& root);

}  // namespace millrace
