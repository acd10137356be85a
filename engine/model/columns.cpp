#include "engine/model/columns.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/compile.hpp"
#include "engine/query/time/moment.hpp"
#include "engine/storage/sqlite/dialect.hpp"
#include "engine/text.hpp"
#include "millrace/mapping.hpp"

namespace millrace {
namespace {

column_type type_named(const json::value& type) {
  if (type == "string") return column_type::text;
  if (type == "integer" || type == "boolean") return column_type::integer;
  return type == "number" ? column_type::real : column_type::any;
}

// A typed column would refuse or convert the values of a union's other types.
column_type type_of(const json::object* schema) {
  const auto* type = schema != nullptr ? schema->if_contains("type") : nullptr;
  if (type == nullptr) return column_type::any;
  if (!type->is_array()) return type_named(*type);
  std::set<column_type> needed;
  for (const auto& one : type->get_array())
    if (one != "null") needed.insert(type_named(one));
  if (needed.contains(column_type::real)) needed.erase(column_type::integer);
  return needed.size() == 1 ? *needed.begin() : column_type::any;
}

member_path singular_path(std::string_view text, const std::string& at) {
  const auto refusal = [&](std::string_view why) {
    return error{
        errc::bad_index_path, fmt::format("cannot index {}: {}", text, why), {.doc_path = at}};
  };
  query::expr compiled;
  try {
    compiled = query::compile(json::value(text)).root;
  } catch (const error& malformed) {
    throw refusal(malformed.reason());
  }
  const auto* steps = compiled->as<query::path>();
  if (steps == nullptr || !steps->singular || steps->root->as<query::input>() == nullptr)
    throw refusal("an index path starts at $ and selects exactly one member, as $.a.b[0] does");

  member_path path;
  for (const auto& segment : steps->segments) {
    const auto* name = std::get_if<std::string>(&segment.selectors.front());
    if (name == nullptr)
      path.emplace_back(std::get<std::int64_t>(segment.selectors.front()));
    else if (sql::can_name(*name))
      path.emplace_back(*name);
    else
      throw refusal("a name in it has a quote or a control character");
  }
  return path;
}

std::string column_name(const collection_model& collection, const member_path& path) {
  static const RE2 separators{"[^A-Za-z0-9]+"};
  auto stem = "gx" + sql::json_path(path);
  RE2::GlobalReplace(&stem, separators, "_");
  if (stem != "gx_") stem.pop_back();  // A path ends in a quote or a bracket.

  std::set<std::string> taken;
  for (const auto& column : collection.columns) taken.insert(ascii_lower(column.name));
  auto name = stem;
  for (int suffix = 2; taken.contains(ascii_lower(name)); ++suffix)
    name = fmt::format("{}_{}", stem, suffix);
  return name;
}

json::object explain_column(const collection_model& entity, std::size_t position) {
  static constexpr std::array sources{"document", "document", "epoch(document)", "json(document)"};
  const auto& column = entity.columns[position];
  json::object facts{{"name", column.name},
                     {"storage", json_type_of(column)},
                     {"source", sources.at(static_cast<std::size_t>(column.source))},
                     {"key", std::ranges::count(entity.keys, position) > 0}};
  if (!column.allowed.empty()) facts["check"] = column.allowed;
  return facts;
}

json::object explain_entity(const collection_model& entity) {
  static constexpr std::array rules{"cascade", "restrict", "setNull"};
  json::array keys;
  json::array columns;
  json::array foreign_keys;
  json::array indexes;
  json::array in_document;
  for (const auto key : entity.keys) keys.emplace_back(entity.columns[key].name);
  for (std::size_t i = 0; i < entity.columns.size(); ++i) {
    columns.push_back(explain_column(entity, i));
    if (const auto& parent = entity.columns[i].references)
      foreign_keys.push_back(
          json::object{{"column", entity.columns[i].name},
                       {"references", parent->table},
                       {"referencesKey", parent->column},
                       {"onDelete", rules.at(static_cast<std::size_t>(parent->rule))},
                       {"unique", entity.is_unique(entity.columns[i])}});
  }
  for (const auto& index : entity.indexes)
    if (const auto& column = entity.columns[index.columns.front()]; !column.references)
      indexes.push_back(json::object{{"property", column.name}, {"unique", index.unique}});
  for (const auto& property : entity.schema().at("properties").as_object())
    if (entity.find_column(property.key()) == nullptr) in_document.emplace_back(property.key());
  return {
      {"table", entity.name},
      {"keys", keys},
      {"columns", columns},
      {"foreignKeys", foreign_keys},
      {"indexes", indexes},
      {"document", in_document},
      {"version", entity.version ? json::value(entity.columns[*entity.version].name) : nullptr}};
}

json::object explain_join(const collection_model& join) {
  json::object facts;
  for (const auto& column : join.columns)
    if (const auto& parent = column.references)
      facts[facts.empty() ? "left" : "right"] = json::object{
          {"entity", parent->table}, {"column", column.name}, {"referencesKey", parent->column}};
  facts["onDelete"] = "cascade";
  return facts;
}

}  // namespace

json::object explain_mapping(const json::value& model) {
  json::object entities;
  json::object joins;
  for (const auto& table : parse_model(model).collections) {
    if (table.kind == table_kind::entity) entities[table.name] = explain_entity(table);
    if (table.kind == table_kind::join) joins[table.name] = explain_join(table);
  }
  return {{"entities", entities}, {"joinTables", joins}};
}

std::string_view json_type_of(const column_model& column) {
  if (column.type == column_type::any) return "any";
  if (column.boolean) return "boolean";
  if (column.type == column_type::text) return "string";
  return column.type == column_type::integer ? "integer" : "number";
}

// Only UTC is accepted. With offsets, epochs and texts would sort in different orders.
std::optional<std::int64_t> epoch_in(const column_model& column, const json::value& member) {
  const std::string_view text = member.is_string() ? member.get_string().subview() : "";
  const auto when = query::parse_moment(text);
  const bool in_utc = when && when->time && text.ends_with('Z') && text.find('T') != text.npos;
  if (!when || !when->date || (column.date_only ? when->time.has_value() : !in_utc))
    return std::nullopt;
  return query::epoch_of(*when).count();
}

std::string stored_name(std::string_view member) {
  const auto folded = ascii_lower(member);
  return std::string{member} + (folded == "doc" || folded == "rowid" ? " member" : "");
}

void map_key(collection_model& collection) {
  const auto* schema =
      schema_at(collection.schema(), {collection.key_path.begin(), collection.key_path.end()});
  const auto type = type_of(schema);
  collection.key_type = type == column_type::any ? column_type::text : type;
  collection.mixed_keys =
      type == column_type::any || (type == column_type::text && schema->at("type").is_array());
}

std::size_t map_column(collection_model& collection, std::string_view path, const std::string& at) {
  auto steps = singular_path(path, at);
  auto& columns = collection.columns;
  const auto found = std::ranges::find(columns, steps, &column_model::path);
  if (found != columns.end()) return static_cast<std::size_t>(found - columns.begin());
  const auto type = type_of(schema_at(collection.schema(), steps));
  columns.push_back({column_name(collection, steps), std::move(steps), type});
  return columns.size() - 1;
}

}  // namespace millrace
