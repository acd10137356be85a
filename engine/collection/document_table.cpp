#include "engine/collection/document_table.hpp"

#include <fmt/format.h>

#include "engine/collection/edit.hpp"
#include "engine/collection/keys.hpp"
#include "engine/json/writer.hpp"
#include "engine/sqlite/jsonb.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

validator compile(const collection_model& model, const schema_compiler& compile_schema) {
  if (!compile_schema) return {};
  const auto at = model.doc_path() + "/schema";
  try {
    return compile_schema(model.schema());
  } catch (const error& refusal) {
    throw error{errc::bad_model,
                refusal.reason(),
                {.doc_path = at + refusal.details().doc_path.value_or("")}};
  } catch (const std::exception& refusal) {
    throw error{errc::bad_model, refusal.what(), {.doc_path = at}};
  }
}

// A replacement validator may report in any shape.
std::string summary(const json::array& findings) {
  const auto* path = resolve(findings.front(), pointer{"path"});
  const auto* message = resolve(findings.front(), pointer{"message"});
  if (path == nullptr || message == nullptr || !path->is_string() || !message->is_string())
    return excerpt(findings.front());
  const std::string_view place = path->get_string();
  return fmt::format("{} {}{}", place.empty() ? "the document" : place,
                     std::string_view{message->get_string()},
                     findings.size() > 1 ? fmt::format(" (and {} more)", findings.size() - 1) : "");
}

}  // namespace

document_table::document_table(collection_model model, const schema_compiler& compile_schema,
                               environment& world)
    : model_{std::move(model)},
      sql_{model_.name},
      validator_{compile(model_, compile_schema)},
      world_{world} {}

void document_table::validate(const json::value& document) const {
  if (!validator_) return;
  auto findings = validator_(document);
  if (findings.empty()) return;
  error_details details{.collection = name(), .errors = findings};
  const auto* key = model_.key_path.empty() ? nullptr : resolve(document, model_.key_path);
  if (key != nullptr && key->is_primitive()) details.key = *key;
  throw error{errc::invalid_document,
              fmt::format("not valid in \"{}\": {}", name(), summary(findings)),
              std::move(details)};
}

row_write document_table::prepare_store(const json::value& document, if_exists conflict,
                                        const std::optional<json::value>& key) const {
  auto text = to_document_json(document);  // First, so that the validator sees only bounded input.
  validate(document);
  const auto bytes = text.size();
  return {this, key_to_store(document, key), row_write::store{std::move(text), conflict}, bytes};
}

json::value document_table::key_to_store(const json::value& document,
                                         const std::optional<json::value>& key) const {
  if (model_.identity != identity::caller && !key)
    return model_.identity == identity::uuid ? json::value(random_uuid(world_)) : json::value();
  const auto& chosen = model_.identity == identity::caller ? document_key(model_, document) : *key;
  if (!column_key(model_, chosen) ||
      (key && chosen.is_string() && valid_utf8(chosen.get_string()) != chosen.get_string()))
    throw about(chosen, {errc::bad_key, fmt::format("the key column of \"{}\" cannot hold {}",
                                                    name(), excerpt(chosen))});
  if (key && !json_equal(*key, chosen))
    throw about(chosen, {errc::bad_key, fmt::format("the document's key is {}, not {}",
                                                    excerpt(chosen), excerpt(*key))});
  return chosen;
}

row_write document_table::prepare_patch(const json::value& key, const json::value& steps) const {
  const auto bytes = to_json(steps).size();
  return {this, key, row_write::patch{parse_patch(steps)}, bytes};
}

row_write document_table::prepare_increment(const json::value& key, std::string_view path,
                                            const json::value& by) const {
  auto tokens = parse_pointer(path);
  if (!tokens)
    throw error{errc::patch_pointer,
                excerpt(json::value(path)) + " is not a JSON Pointer such as \"/total\""};
  if (!by.is_number())
    throw error{errc::bad_operation, "an increment must be a number, not " + excerpt(by)};
  return {this, key, row_write::increment{*std::move(tokens), by}};
}

row_write document_table::prepare_remove(const json::value& key) const {
  return {this, key, row_write::remove{}};
}

write_result document_table::apply(sqlite::connection& db, const row_write& write) const {
  try {
    if (const auto* action = std::get_if<row_write::store>(&write.action))
      return store(db, write.key, *action);
    if (!std::holds_alternative<row_write::remove>(write.action)) return edit(db, write);
    const bool removed = db.run(sql_.remove, column_key(model_, write.key)) > 0;
    return {removed, removed};
  } catch (const error& failure) {
    throw about(write.key, failure);
  }
}

write_result document_table::store(sqlite::connection& db, const json::value& key,
                                   const row_write::store& action) const {
  if (key.is_null()) {
    db.run(sql_.insert, std::nullopt, action.text);
    return {db.last_rowid(), true};
  }
  const auto& sql = action.conflict == if_exists::replace ? sql_.upsert : sql_.insert;
  const bool changed = db.run(sql, column_key(model_, key), action.text) > 0;
  if (!changed && action.conflict == if_exists::fail)
    throw error{
        errc::key_exists,
        fmt::format("\"{}\" already has the key {}; use put to replace it", name(), excerpt(key))};
  return {key, changed};
}

write_result document_table::edit(sqlite::connection& db, const row_write& write) const {
  std::string stored;
  std::int64_t rowid = 0;
  if (auto row = db.query(sql_.select, column_key(model_, write.key)); row.step()) {
    stored = row.bytes(0);
    rowid = row.integer(1);
  } else {
    throw error{errc::no_such_document,
                fmt::format("\"{}\" has no document with the key {}", name(), excerpt(write.key))};
  }

  auto document = jsonb::decode(stored);
  const auto* increment = std::get_if<row_write::increment>(&write.action);
  const auto in_place =
      increment == nullptr
          ? apply_and_translate(document, std::get<row_write::patch>(write.action).steps)
          : apply_and_translate(
                document, std::array{increment_step(document, increment->path, increment->by)});
  const auto text = to_document_json(document);
  validate(document);
  if (model_.identity == identity::caller && !json_equal(document_key(model_, document), write.key))
    throw error{errc::bad_key, "a patch cannot change the key; insert a new document instead"};

  const bool changed = !jsonb::holds(stored, document);
  if (changed && in_place) {
    auto update = db.query(sql::edit_in_place(name(), in_place->verbs));
    for (const auto& parameter : in_place->parameters) update.bind(parameter);
    update.bind(rowid).step();
  } else if (changed) {
    db.run(sql_.update, text, rowid);
  }
  ++(in_place ? patch_translated_ : patch_fallback_);
  return {std::move(document), changed};
}

std::optional<json::value> document_table::get(sqlite::connection& db,
                                               const json::value& key) const {
  try {
    auto row = db.query(sql_.select, column_key(model_, key));
    if (!row.step()) return std::nullopt;
    return jsonb::decode(row.bytes(0));
  } catch (const error& failure) {
    throw about(key, failure);
  }
}

sqlite::statement document_table::scan(sqlite::connection& db, std::int64_t from_rowid) const {
  return db.query(sql_.scan, from_rowid);
}

error document_table::about(const json::value& key, const error& cause) const {
  auto details = cause.details();
  details.collection = name();
  if (key.is_string()) details.key = json::string{valid_utf8(key.get_string())};
  if (key.is_number() && cause.code() != errc::bad_key) details.key = key;
  return {cause.code(), cause.reason(), std::move(details)};
}

}  // namespace millrace
