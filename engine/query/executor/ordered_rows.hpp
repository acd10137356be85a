#pragma once

#include "engine/query/executor/run.hpp"

namespace millrace::relational {

/// Starts the state of a call, which takes the values of `inputs_of` it.
std::unique_ptr<accumulators> start_call(const aggregate_call& call, run& in, arena& memory);

/// Its arguments, and then the keys of its ORDER BY.
std::vector<expr> inputs_of(const aggregate_call& call);

}  // namespace millrace::relational
