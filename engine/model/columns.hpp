#pragma once

#include "engine/model/model.hpp"

// The physical mapping: which columns a collection has, and their types.
namespace millrace {

/// Types the key column from the schema at `key_path`.
void map_key(collection_model& collection);

/// The position of the column for the JSONPath `path`, added if it is new. Throws JD0004 at `at`.
std::size_t map_column(collection_model& collection, std::string_view path, const std::string& at);

/// The schema's word for what an entity's column holds, such as "string".
std::string_view json_type_of(const column_model& column);

/// The milliseconds that an epoch column holds for `member`, or nothing if it refuses that.
std::optional<std::int64_t> epoch_in(const column_model& column, const json::value& member);

}  // namespace millrace
