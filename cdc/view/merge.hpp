#pragma once

#include "cdc/view/plan.hpp"
#include "cdc/view/storage.hpp"

namespace millrace {

/// Adds `delta` to the stored view, and renders the row of each group that it touches. The work
/// follows the size of the delta, not of the groups.
void merge(sqlite::connection& db, const view_plan& plan, const view_storage& storage,
           const view_delta& delta);

/// The delta that a view starts from: a query with no group keys has a row even for no documents.
view_delta initial_delta(const view_plan& plan);

}  // namespace millrace
