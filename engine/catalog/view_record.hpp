#pragma once

#include "engine/catalog/catalog.hpp"
#include "millrace/view.hpp"

// What the file records of a view, for code that does not compile or run it, such as expiry.
namespace millrace {

/// The collections and views that a definition from the file reads.
std::vector<std::string> sources_of(const definition& view);

/// The file's views that read `source` directly.
std::vector<definition> views_over(sqlite::connection& db, std::string_view source);

std::optional<on_expiry> on_expiry_of(const definition& view);

/// Whether the view has yet to read some of the documents that its sources had when it was defined.
bool is_backfilling(sqlite::connection& db, std::string_view view);

/// Whether the view counts documents that have expired, so that it cannot be built again.
bool holds_history(sqlite::connection& db, std::string_view view);
void set_holds_history(sqlite::connection& db, std::string_view view, bool holds);

}  // namespace millrace
