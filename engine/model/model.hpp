#pragma once

#include <cstdint>
#include <optional>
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

enum class table_kind {
  collection,  ///< A key column, and the whole document as JSONB.
  entity,      ///< A column for each scalar member, and the other members as JSONB.
  join,        ///< The two keys of a many-to-many link, and nothing else.
};

enum class column_source {
  generated,  ///< A virtual column that exposes one indexed path.
  member,     ///< Holds a top-level member, which the JSONB then lacks. NULL stands for absent.
  epoch,      ///< The milliseconds of a date whose text stays in the JSONB.
  text,       ///< The JSON text of a member that stays in the JSONB.
};

enum class on_delete { cascade, restrict, set_null };

struct foreign_key {
  std::string table;
  std::string column;
  on_delete rule;

  bool operator==(const foreign_key&) const = default;
};

struct column_model {
  std::string name;
  member_path path;
  column_type type;
  column_source source = column_source::generated;
  bool boolean = false;    ///< Whether a member's 0 and 1 stand for false and true.
  bool date_only = false;  ///< Whether an epoch's text is a date with no time.
  json::array allowed;     ///< A member's only values, unless this is empty.
  std::optional<foreign_key> references;
  bool nullable = false;  ///< Whether the schema allows null, or a parent's removal sets it.
};

struct index_model {
  std::string name;                  ///< As in SQLite, with the collection's name in front.
  std::vector<std::size_t> columns;  ///< Positions in `collection_model::columns`.
  bool unique = false;
  bool optional = false;  ///< Whether a file may lack it.
};

enum class relation_kind { to_one, one_to_many, many_to_many };

/// A relation from one entity to another. Rows are related where `own_column` equals
/// `target_column`. For many-to-many, each instead equals its column of `link_columns` in the join
/// table `through`.
struct relation_model {
  std::string name;
  std::string target;
  relation_kind kind;
  std::string own_column;
  std::string target_column;
  std::string through;
  struct {
    std::string own;
    std::string target;
  } link_columns;
  bool required = false;  ///< Whether a new document must list its links.
};

enum class default_kind { now, updated, uuid, value, query };

struct default_model {
  std::string member;
  default_kind kind;
  json::value operand;     ///< The literal or the query.
  bool date_only = false;  ///< Whether a stamp has no time.
  std::string doc_path;    ///< The query's place in the model.
};

/// One table: a collection, an entity or a join table.
struct collection_model {
  std::string name;
  json::object definition;  ///< As the model document gives it.
  table_kind kind = table_kind::collection;
  millrace::identity identity = millrace::identity::caller;
  pointer key_path;  ///< A collection's, and empty unless the caller chooses keys.
  column_type key_type = column_type::text;  ///< `any` for a composite key, or an epoch.
  bool mixed_keys = false;                   ///< Whether a text key column may hold numbers too.
  bool is_mirror = false;  ///< Whether it holds other stores' documents, and so is read-only.
  std::vector<column_model> columns;
  std::vector<index_model> indexes;

  // A collection has none of these.
  std::vector<std::size_t> keys;       ///< Positions in `columns`.
  std::optional<std::size_t> version;  ///< A position in `columns`.
  std::vector<relation_model> relations;
  std::vector<default_model> defaults;
  /// The `required` columns that a read can lack, since a write or a removed parent may leave them
  /// null. `stored_schema` leaves them optional.
  std::vector<std::string> required_when_new;
  json::value stored_schema;  ///< With inferred foreign keys, and without relations.

  /// Set if it holds a view's rows: the collections that those come from, however indirectly.
  std::optional<std::vector<std::string>> made_from;

  bool is_view() const { return made_from.has_value(); }
  bool is_collection() const { return kind == table_kind::collection; }
  bool has_doc_column() const { return kind != table_kind::join; }
  bool has_epoch_key() const;
  bool key_is_rowid() const;

  /// What a stored document must match.
  const json::value& schema() const {
    return is_collection() ? definition.at("schema") : stored_schema;
  }
  /// `schema`, with the rules for a write's lists of links.
  json::value write_schema() const;
  std::string doc_path() const;

  /// Each gives null if there is none of that name.
  const column_model* find_column(std::string_view column) const;
  const relation_model* find_relation(std::string_view member) const;

  /// For one of an entity's `columns`: whether it comes first in an index or the key, and whether
  /// no two rows can have the same value in it.
  bool is_indexed(const column_model& column) const;
  bool is_unique(const column_model& column) const;
};

/// A checked model document, with its physical mapping.
struct model {
  std::vector<collection_model> collections;  ///< Then the entities, then the join tables.
};

/// Throws JD0005, JD0004, JD0030 or JD0031, with the place in the document.
model parse_model(const json::value& document);

/// The subschema that `properties`, `prefixItems` and `items` give for `path`, or null.
const json::object* schema_at(const json::value& schema, const member_path& path);

/// The name of a member's column in SQLite. It is the member's own, unless that is "doc" or
/// "rowid".
std::string stored_name(std::string_view member);

/// The name of `entity`'s column in a join table.
inline std::string join_column(const std::string& entity) {
  return entity + "_key";
}

}  // namespace millrace
