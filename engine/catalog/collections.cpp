#include "engine/catalog/collections.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/model/tables.hpp"

namespace millrace {
namespace {

// The tables do not show which member is the key, yet rows stored under another would be lost.
void require_same_key(const collection_model& collection, const json::value& stored) {
  for (const auto* member : {"key", "identity", "mirror"}) {
    const auto value_in = [&](const json::object& definition) {
      return definition.contains(member) ? definition.at(member) : json::value{};
    };
    const auto before = value_in(stored.as_object());
    if (before != value_in(collection.definition))
      throw error{
          errc::model_drift,
          fmt::format(
              R"(the file holds "{}" with the {} {}, which opening cannot change; run `millrace migrate`)",
              collection.name, member, to_json(before)),
          {.doc_path = collection.doc_path() + "/" + member, .collection = collection.name}};
  }
}

void ensure_collection(sqlite::connection& db, const collection_model& collection,
                       bool has_catalog) {
  const auto stored =
      has_catalog ? catalog{db}.find(kind::collection, collection.name) : std::nullopt;
  // Otherwise a restart of the old release would bring back the schema that was migrated from.
  if (stored && !json_equal(stored->body, collection.definition) && catalog{db}.migrations() > 0)
    throw error{errc::model_drift,
                fmt::format("the file has been migrated, and {} \"{}\"; open it with the model "
                            "that it was migrated to, or run `millrace migrate`",
                            stored->body.is_null() ? "no longer has" : "has another definition of",
                            collection.name),
                {.doc_path = collection.doc_path(), .collection = collection.name}};
  // A file that has the definition already must still open.
  if (!db.read_only() && (!stored || !json_equal(stored->body, collection.definition)))
    require_spelling(collection);
  ensure_table(db, collection);
  if (stored) require_same_key(collection, stored->body);
}

}  // namespace

former_definitions define_collections(sqlite::connection& db, const table_set& tables,
                                      admission& admitted) {
  catalog definitions{db};
  former_definitions redefined;
  for (const auto& one : tables) {
    if (definitions.generation(kind::view, one.name()))
      throw error{errc::model_drift,
                  fmt::format("the file has a view named \"{}\"", one.name()),
                  {.doc_path = one.model().doc_path()}};
    ensure_collection(db, one.model(), true);
    const auto former = definitions.find(kind::collection, one.name());
    const definition wanted{one.name(), one.model().definition};
    if (admitted.admit(db, kind::collection, wanted) &&
        definitions.define(kind::collection, wanted))
      redefined.emplace(one.name(), former ? former->body : json::value());
  }
  return redefined;
}

void verify_collections(sqlite::connection& db, const table_set& tables) {
  const bool has_catalog = catalog{db}.installed();
  for (const auto& one : tables) ensure_collection(db, one.model(), has_catalog);
}

// Join tables follow from the entities, and only a collection says where its keys come from.
model stored_model(sqlite::connection& db) {
  json::object collections;
  json::object entities;
  for (const auto& [name, body, settings, generation] : catalog{db}.all(kind::collection)) {
    const auto& members = body.as_object();
    if (members.contains("joins")) continue;
    const bool is_collection =
        members.contains("key") || members.contains("identity") || members.contains("mirror");
    (is_collection ? collections : entities)[name] = body;
  }
  return parse_model({{"$model", "0.1"}, {"collections", collections}, {"entities", entities}});
}

}  // namespace millrace
