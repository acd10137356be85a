#pragma once

#include <optional>

#include "engine/model/model.hpp"

// Keys as callers give them, and as the key column holds them.
namespace millrace {

/// What the key column holds for `key`, or nothing if no document here can have that key.
/// Throws JD2002 unless it is a string or a number.
std::optional<json::value> column_key(const collection_model& collection, const json::value& key);

/// The key inside a document of a caller-keyed collection. Throws JD2002 if there is none.
const json::value& document_key(const collection_model& collection, const json::value& document);

/// The key that `text` spells. Where keys may be either, a JSON number or a quoted string is read
/// as such, and other text is a string.
json::value parse_key(const collection_model& collection, std::string_view text);

}  // namespace millrace
