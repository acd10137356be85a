#pragma once

#include "engine/query/frame.hpp"

namespace millrace::query {

/// The element at `index`, from the end if it is negative. Null if `value` has none.
const json::value* element_at(const json::value& value, std::int64_t index);

/// What a singular path selects from `root`.
item select_one(const path& steps, const item& root);

/// Feeds `out` what any path selects from `root`, in document order.
bool select_each(const path& steps, const item& root, frame& run, sink out);

}  // namespace millrace::query
