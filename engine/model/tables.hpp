#pragma once

#include "engine/model/model.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace {

/// Creates the collection's table and indexes if the file lacks the table. Otherwise verifies them,
/// and throws JD0002 naming the first difference. On a read-only connection it only verifies.
void ensure_table(sqlite::connection& db, const collection_model& collection);

/// Throws JD0005 for a misspelled keyword in its schema.
void require_spelling(const collection_model& collection);

}  // namespace millrace
