#pragma once

#include "engine/query/frame.hpp"

namespace millrace::query {

/// Called with a tuple's variables set in the frame. Returns whether it wants more tuples.
using tuple_sink = function_ref<bool()>;

/// Visits the tuples that come through `$for`, `$let`, `$as` and `$where`.
bool each_tuple(const phrase& clauses, frame& run, tuple_sink visit);

/// As `each_tuple`, for the tuples that stem from one document of `driver`, which is the phrase's
/// `driving_scan`.
bool each_tuple_of(const phrase& clauses, const scan& driver, const item& document, frame& run,
                   tuple_sink visit);

/// Visits the groups of a phrase with `$groupby`, with its keys, hoisted aggregates and collected
/// variables set.
bool each_group(const phrase& clauses, frame& run, tuple_sink visit);

/// Feeds `out` the results of a node that is a phrase. `out` stops within `wanted` items.
bool run_phrase(const node& what, std::size_t wanted, frame& run, sink out);

}  // namespace millrace::query
