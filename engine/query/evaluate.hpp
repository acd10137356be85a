#pragma once

#include "engine/query/frame.hpp"

// Evaluates any node in a frame. Each function throws what the node raises.
namespace millrace::query {

/// Feeds `out` the program's results, within `limits::result_items`.
bool run_program(const program& compiled, frame& run, sink out);

/// Every result of the program, as values that outlive the run.
json::array results_of(const program& compiled, run_options options);

/// Feeds `out` the node's items. Returns false if `out` stopped it.
bool each(const node& what, frame& run, sink out);

/// As `each`, for a sink that is known to stop within `wanted` items, so that a sort keeps no more.
bool each_of_first(const node& what, std::size_t wanted, frame& run, sink out);

struct first_item {
  item value;         ///< None if the sequence is empty.
  bool more = false;  ///< Whether there is a second.
};

/// Evaluates no further than the second item.
first_item first_of(const node& what, frame& run);

/// The node's item, or none. Throws JQ2001 if it has several.
item single(const node& what, frame& run);

/// Evaluates no further than the first item.
bool exists(const node& what, frame& run);

/// The effective boolean value. Throws JQ2003 if there are several items.
bool truth(const node& what, frame& run);

sequence collect(const node& what, frame& run);

/// The node's whole sequence, for a slot.
slot_value bound_value(const node& what, frame& run);

/// Feeds `out` what a slot holds, or throws its error.
bool each_held(const slot_value& held, frame& run, sink out);

/// Whether the values that a query met are to blame, rather than a limit, an interrupt or the
/// source. Only such an error may be put off or skipped.
bool is_data_error(const error& failure);

/// A path or a variable as it was written, in quotes, or `X` for anything else. For messages.
std::string spelling(const node& what);

}  // namespace millrace::query
