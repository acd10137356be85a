#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "engine/json/pointer.hpp"
#include "millrace/json.hpp"

namespace millrace {

/// The way to one value in a document: member names, and array positions (negative from the end).
using member_path = std::vector<std::variant<std::string, std::int64_t>>;

enum class column_type { text, integer, real, any };

/// Who chooses a document's key.
enum class identity { caller, uuid, integer };

/// The virtual column that exposes one indexed path.
struct column_model {
  std::string name;
  member_path path;
  column_type type;
};

struct index_model {
  std::string name;                  ///< As in SQLite, with the collection's name in front.
  std::vector<std::size_t> columns;  ///< Positions in `collection_model::columns`.
  bool unique = false;
};

struct collection_model {
  std::string name;
  json::object definition;  ///< As the model document gives it.
  millrace::identity identity = millrace::identity::caller;
  pointer key_path;  ///< Empty unless the caller chooses keys.
  column_type key_type = column_type::text;
  bool mixed_keys = false;  ///< Whether a text key column may hold numbers too.
  std::vector<column_model> columns;
  std::vector<index_model> indexes;

  const json::value& schema() const { return definition.at("schema"); }
  std::string doc_path() const { return "/collections/" + name; }
};

/// A checked model document, with its physical mapping.
struct model {
  std::vector<collection_model> collections;
};

/// Throws JD0005 or JD0004, with the place in the document.
model parse_model(const json::value& document);

/// The subschema that `properties`, `prefixItems` and `items` give for `path`, or null.
const json::object* schema_at(const json::value& schema, const member_path& path);

}  // namespace millrace
