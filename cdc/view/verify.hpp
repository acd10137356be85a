#pragma once

#include "cdc/view/stored_view.hpp"

namespace millrace {

/// Runs the view's query afresh, over the tables as they were at the view's own position, and
/// describes the first way in which the stored answer differs. The caller holds a snapshot.
std::optional<std::string> find_difference(sqlite::connection& db, const stored_view& view,
                                           const table_set& tables);

}  // namespace millrace
