#pragma once

#include "engine/query/scan/column_cache.hpp"

namespace millrace {

/// Follows a captured table through the log. Of any other table it knows only whether the file has
/// changed at all, and only for one connection.
relational::table_history logged_history();

}  // namespace millrace
