#pragma once

#include <optional>

#include "engine/schema/shape.hpp"

// How a file carries a key that is not among its document's members: as the member `_key`, or as
// `{"_key", "_doc"}` where the document is no object or could have those members itself.
namespace millrace::app {

inline constexpr const char* key_member = "_key";

/// What to export for a document of a collection with this schema.
json::value with_key(json::value document, json::value key, const shape& schema);

/// The reverse of `with_key`: leaves the document in `item`, and returns its key if it has one.
std::optional<json::value> take_key(json::value& item, const shape& schema);

}  // namespace millrace::app
