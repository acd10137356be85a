#include "engine/collection/keys.hpp"

#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// As SQLite writes a double into a text column, which is how @jarenjs/db stores a number there.
json::value number_as_text(const json::value& number) {
  auto text = to_json(number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return json::string{text};
}

}  // namespace

std::optional<json::value> column_key(const collection_model& collection, const json::value& key) {
  if (!key.is_string() && !(key.is_number() && std::isfinite(exact_value(key))))
    throw error{errc::bad_key,
                "a key must be a string or a number, not " + excerpt(key),
                {.collection = collection.name}};
  if (collection.key_type == column_type::text) {
    if (key.is_string()) return key;
    return collection.mixed_keys ? std::optional{number_as_text(key)} : std::nullopt;
  }
  if (key.is_string()) return std::nullopt;
  const bool fits = collection.key_type == column_type::integer
                        ? to_int64(key).has_value()
                        : static_cast<double>(exact_value(key)) == exact_value(key);
  return fits ? std::optional{key} : std::nullopt;
}

const json::value& document_key(const collection_model& collection, const json::value& document) {
  if (const auto* key = resolve(document, collection.key_path)) return *key;
  throw error{errc::bad_key,
              "the document has no key at " + to_json(collection.definition.at("key")),
              {.collection = collection.name}};
}

json::value parse_key(const collection_model& collection, std::string_view text) {
  const bool is_text = collection.key_type == column_type::text;
  if (is_text && !collection.mixed_keys) return json::string{text};
  json::value key;
  try {
    key = parse_json(text);
  } catch (const error&) {
    key = text;
  }
  if (key.is_number()) return key;
  if (is_text) return key.is_string() ? key : json::value(text);
  throw error{errc::bad_key,
              fmt::format("the keys of \"{}\" are numbers, not {}", collection.name,
                          excerpt(json::value(text))),
              {.collection = collection.name}};
}

}  // namespace millrace
