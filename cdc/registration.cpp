#include "cdc/registration.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "cdc/consumer/selection.hpp"
#include "engine/model/tables.hpp"

namespace millrace {
namespace {

// The tables do not show which member is the key, yet rows stored under another would be lost.
void require_same_key(const collection_model& collection, const json::value& stored) {
  for (const auto* member : {"key", "identity"}) {
    const auto value_in = [&](const json::object& definition) {
      return definition.contains(member) ? definition.at(member) : json::value{};
    };
    const auto before = value_in(stored.as_object());
    if (before != value_in(collection.definition))
      throw error{
          errc::model_drift,
          fmt::format(R"(the file holds "{}" with the {} {}, which cannot change)", collection.name,
                      member, to_json(before)),
          {.doc_path = collection.doc_path() + "/" + member, .collection = collection.name}};
  }
}

void ensure_collection(sqlite::connection& db, const collection_model& collection,
                       bool has_catalog) {
  ensure_table(db, collection);
  if (!has_catalog) return;
  if (const auto stored = catalog{db}.find(kind::collection, collection.name))
    require_same_key(collection, stored->body);
}

}  // namespace

registration::registration(const table_set& tables, const options& settings) : tables_{tables} {
  if (const auto* named = std::get_if<std::vector<std::string>>(&settings.capture))
    for (const auto& name : *named) captured_.push_back(tables.at(name).name());
  else if (std::get<bool>(settings.capture))
    captured_ = tables.names();
  for (const auto& [name, view] : settings.views) {
    views_.push_back(std::make_shared<stored_view>(stored_view::definition_of(name, view), tables));
    for (const auto& input : views_.back()->plan().inputs) captured_.push_back(input.collection);
  }
  for (const auto& entry : settings.consumers) {
    const auto wanted = std::make_shared<selection>(entry.first, entry.second, tables);
    for (const auto& source : wanted->sources())
      if (tables.find(source) != nullptr) captured_.push_back(source);
    define_consumers_.emplace_back([=](sqlite::connection& db) {
      wanted->require_sources(db, entry.second.start);
      ledger::define(db, entry.first, entry.second, wanted->sources());
    });
  }
}

void registration::apply(database_file& file) {
  auto& db = file.writer();
  if (file.read_only()) return verify_only(db);
  try {
    db.execute("PRAGMA query_only = ON");
    const on_exit allow_writes{[&] { db.execute("PRAGMA query_only = OFF"); }};
    const sqlite::snapshot one_state{db};
    return define_all(db);
  } catch (const sqlite::failure& refused) {
    if (refused.status() != SQLITE_READONLY) throw;
  }
  file.begin_write();
  define_all(db);  // If it throws, the store does not open, and closing the file rolls back.
  db.run("COMMIT");
}

void registration::define_all(sqlite::connection& db) {
  catalog definitions{db};
  if (!definitions.installed()) definitions.install();
  for (const auto& one : tables_) {
    if (definitions.generation(kind::view, one.name()))
      throw error{errc::model_drift,
                  fmt::format("the file has a view named \"{}\"", one.name()),
                  {.doc_path = one.model().doc_path()}};
    ensure_collection(db, one.model(), true);
    definitions.define(kind::collection, {one.name(), one.model().definition});
  }
  for (const auto& name : captured_) {
    definitions.define(kind::capture, {name, true});
    db.execute(sql::create_guards(name));
  }
  for (const auto& view : views_) view->define(db);
  for (const auto& define : define_consumers_) define(db);
}

void registration::verify_only(sqlite::connection& db) {
  const sqlite::snapshot one_state{db};
  const bool has_catalog = catalog{db}.installed();
  for (const auto& one : tables_) ensure_collection(db, one.model(), has_catalog);
  if (!has_catalog) return;
  for (const auto& view : views_) view->recognise(db);
}

}  // namespace millrace
