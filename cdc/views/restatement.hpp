#pragma once

#include "engine/storage/sqlite/connection.hpp"

// A backfill usually empties the view's collection and logs nothing. One that *restates* the view
// leaves the collection as it was until the end, and then logs each row that differs.
namespace millrace {

bool is_being_restated(sqlite::connection& db, std::string_view view);
void set_being_restated(sqlite::connection& db, std::string_view view, bool is_restated);

}  // namespace millrace
