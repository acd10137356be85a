#include "engine/model/model.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

[[noreturn]] void refuse(std::string reason, const std::string& at) {
  throw error{errc::bad_model, std::move(reason), {.doc_path = at}};
}

const json::object& object_with(const json::value& value, const std::vector<std::string>& members,
                                std::string_view what, const std::string& at) {
  if (!value.is_object()) refuse(fmt::format("{} must be an object", what), at);
  for (const auto& member : value.get_object())
    if (std::ranges::find(members, std::string_view{member.key()}) == members.end())
      refuse(fmt::format("{} has no member {}{}", what, excerpt(member.key()),
                         did_you_mean(member.key(), members)),
             child_pointer(at, member.key()));
  return value.get_object();
}

const json::value& member_or_null(const json::object& object, std::string_view name) {
  static const json::value null;
  const auto* found = object.if_contains(name);
  return found != nullptr ? *found : null;
}

void require_identifier(const json::value& name, const std::string& at) {
  if (!name.is_string() || !is_identifier(name.get_string()))
    refuse("a name must be letters, digits and underscores, and not start with a digit", at);
}

// SQLite keeps tables and indexes in one namespace, and ignores case.
class sql_names {
public:
  void claim(const std::string& name, const std::string& at) {
    const auto folded = ascii_lower(name);
    if (folded.starts_with("sqlite_") || folded.starts_with("_millrace_"))
      refuse("names that start with sqlite_ or _millrace_ are reserved", at);
    if (!taken_.insert(folded).second)
      refuse(fmt::format("two tables or indexes would be named {} (case does not count)", name),
             at);
  }

private:
  std::set<std::string> taken_;
};

void read_allocated_key(collection_model& collection, const json::value& strategy) {
  if (strategy != "uuid" && strategy != "integer")
    refuse(R"(give "key" a JSON Pointer such as "/id", or set "identity" to "uuid" or "integer")",
           collection.doc_path() + (collection.definition.contains("key") ? "/identity" : "/key"));
  collection.identity = strategy == "uuid" ? identity::uuid : identity::integer;
  collection.key_type = strategy == "uuid" ? column_type::text : column_type::integer;
}

void read_key(collection_model& collection) {
  const auto& key = member_or_null(collection.definition, "key");
  const auto& strategy = member_or_null(collection.definition, "identity");
  if (key.is_null()) return read_allocated_key(collection, strategy);
  if (!strategy.is_null())
    refuse(R"("identity" is only for a collection whose "key" is null)",
           collection.doc_path() + "/identity");
  auto path = key.is_string() ? parse_pointer(key.get_string()) : std::nullopt;
  if (!path || path->empty())
    refuse(R"("key" must be a JSON Pointer to a member, such as "/id")",
           collection.doc_path() + "/key");
  collection.key_path = *std::move(path);
  map_key(collection);
}

index_model read_index(collection_model& collection, const json::value& value,
                       const std::string& at) {
  const auto& index = object_with(value, {"name", "path", "unique"}, "an index", at);
  const auto& name = member_or_null(index, "name");
  require_identifier(name, at + "/name");
  if (index.contains("unique") && !index.at("unique").is_bool())
    refuse(R"("unique" must be true or false)", at + "/unique");
  index_model result{.name = collection.name + '_' + name.get_string().c_str(),
                     .unique = member_or_null(index, "unique") == true};

  const auto add = [&](const json::value& path, const std::string& where) {
    if (!path.is_string())
      refuse(R"("path" must be a JSONPath such as "$.email", or a list of them)", where);
    result.columns.push_back(map_column(collection, path.get_string(), where));
  };
  const auto& paths = member_or_null(index, "path");
  if (!paths.is_array() || paths.get_array().empty())
    add(paths, at + "/path");
  else
    for (const auto& path : paths.get_array())
      add(path, fmt::format("{}/path/{}", at, result.columns.size()));
  return result;
}

collection_model read_collection(const json::key_value_pair& member, sql_names& names) {
  const auto at = child_pointer("/collections", member.key());
  require_identifier(member.key(), at);
  collection_model collection{
      .name = member.key(),
      .definition = object_with(member.value(), {"schema", "key", "identity", "indexes"},
                                "a collection", at)};
  names.claim(collection.name, at);
  if (!member_or_null(collection.definition, "schema").is_object())
    refuse(R"("schema" must be a JSON Schema object)", at + "/schema");
  read_key(collection);

  const auto* indexes = collection.definition.if_contains("indexes");
  if (indexes == nullptr) return collection;
  if (!indexes->is_array()) refuse(R"("indexes" must be an array)", at + "/indexes");
  for (const auto& index : indexes->get_array()) {
    const auto where = fmt::format("{}/indexes/{}", at, collection.indexes.size());
    collection.indexes.push_back(read_index(collection, index, where));
    names.claim(collection.indexes.back().name, where + "/name");
  }
  return collection;
}

}  // namespace

model parse_model(const json::value& document) {
  const auto& root = object_with(document, {"$model", "$schema", "collections"}, "a model", "");
  if (member_or_null(root, "$model") != "0.1") refuse(R"("$model" must be "0.1")", "/$model");
  const auto& collections = member_or_null(root, "collections");
  if (!collections.is_object() || collections.get_object().empty())
    refuse(R"("collections" must be an object with at least one collection)", "/collections");

  model result;
  sql_names names;
  for (const auto& member : collections.get_object())
    result.collections.push_back(read_collection(member, names));
  return result;
}

const json::object* schema_at(const json::value& schema, const member_path& path) {
  const auto* node = &schema;
  for (const auto& step : path) {
    const auto* name = std::get_if<std::string>(&step);
    const auto* next =
        name != nullptr
            ? resolve(*node, pointer{"properties", *name})
            : resolve(*node, pointer{"prefixItems", std::to_string(std::get<std::int64_t>(step))});
    if (next == nullptr && name == nullptr) next = resolve(*node, pointer{"items"});
    if (next == nullptr) return nullptr;
    node = next;
  }
  return node->if_object();
}

}  // namespace millrace
