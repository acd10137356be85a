#pragma once

#include "millrace/json.hpp"

namespace millrace {

/// How a model's entities are stored, as `{"entities", "joinTables"}`: each table's keys, columns,
/// foreign keys and indexes, and the members that stay in its JSONB. It opens no database, and
/// throws what `store::open` would for the model, but compiles no schema and no default's query.
json::object explain_mapping(const json::value& model);

}  // namespace millrace
