#pragma once

#include "cdc/views/tree.hpp"
#include "millrace/store.hpp"

namespace millrace {

/// Verifies SQLite's pages and indexes, every document, the log and these views, in one snapshot.
check_report check_store(sqlite::connection& db, const table_set& tables, const view_forest& views);

}  // namespace millrace
