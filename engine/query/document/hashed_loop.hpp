#pragma once

#include "engine/query/planner/analysis.hpp"

namespace millrace::document {

/// For a loop that starts again for each outer tuple, with a source that does not vary: a source
/// that reads its items once, and then yields only those for which all of `keys` may hold. They are
/// already unpacked. The left side of each key reads the item, and the right side the outer tuple.
query::expr hashed_source(query::for_binding loop, std::vector<planner::comparison> keys,
                          const planner::slot_set& reads);

}  // namespace millrace::document
