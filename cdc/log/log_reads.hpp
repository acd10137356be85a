#pragma once

#include "engine/documents/table_set.hpp"
#include "engine/query/planner/predicates.hpp"
#include "millrace/change.hpp"

// What the public API reads from the log. A file has no log until a writable store opens it.
namespace millrace {

log_position read_head(sqlite::connection& db);

/// Throws JD2004 or JD2051 unless each of `from` is captured. If `from` is empty, any capture will
/// do.
void require_captured(sqlite::connection& db, const table_set& tables,
                      const std::vector<std::string>& from);

/// Throws MR2009 unless the log can go on from `after`.
void require_kept(sqlite::connection& db, log_position after);

change_page read_changes(sqlite::connection& db, const table_set& tables,
                         const planner::predicate_set& predicates, const change_query& query);

}  // namespace millrace
