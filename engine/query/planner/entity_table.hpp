#pragma once

#include "engine/query/planner/table.hpp"

namespace millrace::planner {

/// An entity or a join table, whose scalar members are read from their own columns.
std::unique_ptr<const table> map_entity(const collection_model& model);

/// Reads a column that is the only home of its member. `column` outlives the result.
reader column_reader(const column_model& column);

}  // namespace millrace::planner
