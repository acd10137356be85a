#pragma once

#include <map>

#include "engine/catalog/admission.hpp"
#include "engine/documents/table_set.hpp"

// The file's record of a model. Callers hold a transaction or a snapshot.
namespace millrace {

/// The former definition of each collection that has been redefined, by name. It is null if the
/// name now stands for a different table.
using former_definitions = std::map<std::string, json::value>;

/// Creates the missing tables and records their definitions, writing only what differs. Throws
/// JD0002 for a difference that takes a migration.
former_definitions define_collections(sqlite::connection& db, const table_set& tables,
                                      admission& admitted);

/// As `define_collections`, for a file that cannot be written, and that may have no catalog.
void verify_collections(sqlite::connection& db, const table_set& tables);

/// The model that the file's definitions add up to.
model stored_model(sqlite::connection& db);

}  // namespace millrace
