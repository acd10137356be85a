#pragma once

#include "engine/query/executor/run.hpp"

namespace millrace::relational {

/// The plan of the lane's run, with what was measured if it was. Only with `shows_rows` does it
/// say how many rows there are, or are thought to be.
json::object describe_run(lane& in, bool shows_rows);

/// Throws JD0010 if the plan has a *residual*: work that no index or hash table could make quick.
void require_no_residual(const plan& planned);

}  // namespace millrace::relational
