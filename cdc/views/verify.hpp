#pragma once

#include "cdc/views/tree.hpp"

namespace millrace {

/// Works a view's answer out afresh, over the tables as they were at its own position, and
/// describes the first way in which the stored one differs. The caller holds a snapshot.
std::optional<std::string> find_difference(sqlite::connection& db, const view_tree& tree,
                                           std::size_t view);

}  // namespace millrace
