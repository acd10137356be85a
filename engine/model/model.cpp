#include "engine/model/model.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "engine/model/reading.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace reading {

void refuse(std::string reason, const std::string& at, errc code) {
  throw error{code, std::move(reason), {.doc_path = at}};
}

const json::object& object_with(const json::value& value, const std::vector<std::string>& members,
                                std::string_view what, const std::string& at, errc unknown) {
  if (!value.is_object()) refuse(fmt::format("{} must be an object", what), at);
  for (const auto& member : value.get_object())
    if (std::ranges::find(members, std::string_view{member.key()}) == members.end())
      refuse(fmt::format("{} has no member {}{}", what, excerpt(member.key()),
                         did_you_mean(member.key(), members)),
             child_pointer(at, member.key()), unknown);
  return value.get_object();
}

const json::value& member_or_null(const json::object& object, std::string_view name) {
  static const json::value null;
  const auto* found = object.if_contains(name);
  return found != nullptr ? *found : null;
}

bool flag(const json::object& object, std::string_view name, const std::string& at) {
  if (object.contains(name) && !object.at(name).is_bool())
    refuse(fmt::format("\"{}\" must be true or false", name), child_pointer(at, name));
  return member_or_null(object, name) == true;
}

void require_identifier(const json::value& name, const std::string& at) {
  if (!name.is_string() || !is_identifier(name.get_string()))
    refuse("a name must be letters, digits and underscores, and not start with a digit", at);
}

void sql_names::claim(const std::string& name, const std::string& at) {
  const auto folded = ascii_lower(name);
  if (folded.starts_with("sqlite_") || folded.starts_with("_millrace_"))
    refuse("names that start with sqlite_ or _millrace_ are reserved", at);
  if (!taken_.insert(folded).second)
    refuse(fmt::format("two tables or indexes would be named {} (case does not count)", name), at);
}

}  // namespace reading

namespace {

using namespace reading;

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
  collection.is_mirror = flag(collection.definition, "mirror", collection.doc_path());
  if (collection.is_mirror && (!key.is_null() || !strategy.is_null()))
    refuse(R"(a mirror's keys come from its sources, so leave out "key" and "identity")",
           collection.doc_path() + "/mirror");
  if (collection.is_mirror) return read_allocated_key(collection, "uuid");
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

// Each path may take a column, of which SQLite allows 2,000.
constexpr std::size_t max_index_paths = 1000;

index_model read_index(collection_model& collection, const json::value& value,
                       const std::string& at) {
  const auto& index = object_with(value, {"name", "path", "unique"}, "an index", at);
  const auto& name = member_or_null(index, "name");
  require_identifier(name, at + "/name");
  index_model result{.name = collection.name + '_' + name.get_string().c_str(),
                     .unique = flag(index, "unique", at)};
  if (result.unique && collection.is_mirror)
    refuse("a mirror's index cannot be unique, since two sources may agree", at + "/unique");

  std::size_t earlier_paths = 0;
  for (const auto& earlier : collection.indexes) earlier_paths += earlier.columns.size();
  const auto add = [&](const json::value& path, const std::string& where) {
    if (earlier_paths + result.columns.size() == max_index_paths)
      refuse(fmt::format("a collection's indexes may list {} paths in all", max_index_paths),
             where);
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
      .definition = object_with(member.value(), {"schema", "key", "identity", "indexes", "mirror"},
                                "a collection", at)};
  names.claim(collection.name, at);
  if (!member_or_null(collection.definition, "schema").is_object())
    refuse(R"("schema" must be a JSON Schema object)", at + "/schema");
  refuse_unread(collection.schema(), at + "/schema");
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

const json::object& section(const json::object& root, std::string_view name) {
  static const json::object none;
  const auto* found = root.if_contains(name);
  if (found != nullptr && !found->is_object())
    refuse(fmt::format("\"{}\" must be an object", name), child_pointer("", name));
  return found != nullptr ? found->get_object() : none;
}

}  // namespace

std::string collection_model::doc_path() const {
  if (kind == table_kind::join)
    return "/entities/" + std::string{definition.at("joins").at(0).as_string()};
  return (is_collection() ? "/collections/" : "/entities/") + name;
}

const column_model* collection_model::find_column(std::string_view column) const {
  const auto found = std::ranges::find(columns, column, &column_model::name);
  return found == columns.end() ? nullptr : &*found;
}

const relation_model* collection_model::find_relation(std::string_view member) const {
  const auto found = std::ranges::find(relations, member, &relation_model::name);
  return found == relations.end() ? nullptr : &*found;
}

bool collection_model::has_epoch_key() const {
  return std::ranges::any_of(
      keys, [&](std::size_t key) { return columns[key].source == column_source::epoch; });
}

bool collection_model::key_is_rowid() const {
  return (keys.size() == 1 ? columns[keys.front()].type : key_type) == column_type::integer;
}

json::value collection_model::write_schema() const {
  auto whole = schema();
  for (const auto& relation : relations)
    if (relation.kind == relation_kind::many_to_many)
      whole.at("properties").get_object()[relation.name] =
          definition.at("schema").at("properties").at(relation.name);
  return whole;
}

bool collection_model::is_indexed(const column_model& column) const {
  return &columns[keys.front()] == &column ||
         std::ranges::any_of(indexes, [&](const index_model& index) {
           return &columns[index.columns.front()] == &column;
         });
}

bool collection_model::is_unique(const column_model& column) const {
  return (keys.size() == 1 && &columns[keys.front()] == &column) ||
         std::ranges::any_of(indexes, [&](const index_model& index) {
           return index.unique && &columns[index.columns.front()] == &column;
         });
}

model parse_model(const json::value& document) {
  const auto& root =
      object_with(document, {"$model", "$schema", "collections", "entities"}, "a model", "");
  if (member_or_null(root, "$model") != "0.1") refuse(R"("$model" must be "0.1")", "/$model");

  model result;
  sql_names names;
  for (const auto& member : section(root, "collections"))
    result.collections.push_back(read_collection(member, names));
  std::vector<entity_draft> entities;
  for (const auto& member : section(root, "entities")) entities.push_back(read_entity(member));
  for (auto& table : relate(std::move(entities))) {
    names.claim(table.name, table.doc_path());
    for (const auto& index : table.indexes) names.claim(index.name, table.doc_path());
    result.collections.push_back(std::move(table));
  }
  if (result.collections.empty())
    refuse(R"(declare at least one collection in "collections", or one entity in "entities")",
           "/collections");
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
