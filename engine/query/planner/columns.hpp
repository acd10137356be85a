#pragma once

#include "engine/query/planner/shapes.hpp"

namespace millrace::planner {

/// If `result` is a SELECT's row of the top-level members of the document in `slot`, under their
/// own names: a reader that makes that row out of what `documents` reads, and copies nothing.
std::optional<reader> read_as_row(const query::node& result, query::slot_id slot, reader documents);

}  // namespace millrace::planner
