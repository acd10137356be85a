#pragma once

#include "cdc/view/plan.hpp"
#include "cdc/view/storage.hpp"

namespace millrace {

/// Visits the items of the stored rows, in the plan's order and within its window. Throws a stored
/// error just where the query, run afresh, would meet it.
void read_answer(sqlite::connection& db, const view_plan& plan, const view_storage& storage,
                 const std::function<void(json::value)>& visit);

}  // namespace millrace
