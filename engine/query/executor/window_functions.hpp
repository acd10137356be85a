#pragma once

#include "engine/query/executor/window_frames.hpp"

namespace millrace::relational {

/// What a window call reads in each row: `inputs_of` it, and then its FILTER if it has one.
std::vector<expr> inputs_of(const window_call& call);

/// Works out a call for each row of a partition. `inputs` start at its first row. The results'
/// bytes are theirs, or in `memory`.
void apply_window(const window_call& call, const window_partition& rows,
                  std::span<const column_view> inputs, lane& in, arena& memory, value* results);

}  // namespace millrace::relational
