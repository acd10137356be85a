#pragma once

#include "cdc/view/stored_view.hpp"
#include "millrace/store.hpp"

namespace millrace {

/// Verifies SQLite's pages and indexes, every document, the log and these views, in one snapshot.
check_report check_store(sqlite::connection& db, const table_set& tables,
                         std::span<const std::shared_ptr<const stored_view>> views);

}  // namespace millrace
