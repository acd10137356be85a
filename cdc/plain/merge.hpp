#pragma once

#include "cdc/plain/plan.hpp"
#include "cdc/plain/storage.hpp"

namespace millrace {

/// Told of a stored row that changed. `before` is null for a new one, and `after` for one that
/// went.
using row_listener =
    query::function_ref<void(std::string_view key, const view_row* before, const view_row* after)>;

/// Adds `delta` to the stored view, and renders the row of each group that it touches. The work
/// follows the size of the delta, not of the groups.
void merge(const view_plan& plan, const view_storage& storage, const view_delta& delta,
           row_listener changed, query::run_options options = {});

/// A delta that every view takes once: a query with no group keys has a row even for no documents.
view_delta initial_delta(const view_plan& plan);

/// How many tuples a group's stored state counts.
std::int64_t tuples_in(std::string_view group);

}  // namespace millrace
