#pragma once

#include <optional>

#include "engine/model/model.hpp"

// Keys as callers give them, and as the key column holds them.
namespace millrace {

/// Whether an entity's column can hold `value` exactly.
bool column_holds(const column_model& column, const json::value& value);

/// What the key column holds for `key`, or nothing if no document here can have that key. For a
/// composite key it is an array, in column order. Throws JD2002 if `key` has the wrong shape.
std::optional<json::value> column_key(const collection_model& collection, const json::value& key);

/// Whether a stored document has its key inside it.
bool holds_key(const collection_model& collection);

/// The top-level members that `document_key` reads.
std::vector<std::string> key_members(const collection_model& collection);

/// The key inside a document of an entity or a caller-keyed collection. Throws JD2002 if there is
/// none.
json::value document_key(const collection_model& collection, const json::value& document);

/// The text that stands for a number in a column of mixed keys: the one that SQLite 3.54 gives a
/// double, since that is what @jarenjs/db leaves there.
json::value number_as_key(const json::value& number);

/// The key that `text` spells. Where keys may be either, a JSON number or a quoted string is read
/// as such, and other text is a string.
json::value parse_key(const collection_model& collection, std::string_view text);

}  // namespace millrace
