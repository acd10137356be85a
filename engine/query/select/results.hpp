#pragma once

#include "engine/query/executor/run.hpp"

namespace millrace::relational {

/// One row of the lane's batch, which has the plan's result columns.
json::object result_row(lane& in, std::uint32_t row);

/// Runs the lane's plan, and gives each row of its result as JSON. Throws JD2007 or JQ2009 for more
/// rows than `bounds` allows.
void each_result(lane& in, const std::optional<profile>& bounds,
                 function_ref<void(json::object)> take);

}  // namespace millrace::relational
