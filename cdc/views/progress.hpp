#pragma once

#include "cdc/log/scan_cursor.hpp"
#include "engine/catalog/catalog.hpp"
#include "millrace/operation.hpp"

namespace millrace {

/// A view's checkpoint, which is committed together with its rows.
struct view_progress {
  log_position position = 0;
  std::optional<scan_cursor> backfill;  ///< While it is set, the rows are not yet to be read.
};

view_progress read_progress(sqlite::connection& db, std::string_view view);
void write_progress(sqlite::connection& db, std::string_view view, const view_progress& progress);

}  // namespace millrace
