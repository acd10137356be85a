#include "engine/documents/document_table.hpp"

#include <fmt/format.h>

#include "engine/documents/edit.hpp"
#include "engine/documents/indexable.hpp"
#include "engine/documents/keys.hpp"
#include "engine/documents/table_set.hpp"
#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/missing.hpp"
#include "engine/overloaded.hpp"
#include "engine/storage/removals.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

validator compile(const collection_model& model, const schema_compiler& compile_schema) {
  if (!compile_schema) return {};
  const auto at = model.doc_path() + "/schema";
  try {
    return compile_schema(model.write_schema());
  } catch (const error& refusal) {
    throw error{errc::bad_model,
                refusal.reason(),
                {.doc_path = at + refusal.details().doc_path.value_or("")}};
  } catch (const std::exception& refusal) {
    throw error{errc::bad_model, refusal.what(), {.doc_path = at}};
  }
}

// Describes the first finding. A user's own validator may report in any shape.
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

json::value printable(json::value key) {
  if (key.is_string()) return json::string{valid_utf8(key.get_string())};
  if (auto* parts = key.if_object())
    for (auto& part : *parts) part.value() = printable(part.value());
  return key;
}

// SQLite does not say which foreign key failed, or what to do about a column.
std::string with_remedy(const collection_model& model, const std::string& reason, bool removing) {
  if (reason.starts_with("cannot store REAL value in INTEGER column"))
    return reason + R"(: an indexed integer must fit in 64 signed bits; declare it a "number")";
  if (!reason.starts_with("FOREIGN KEY")) return reason;
  if (removing)
    return reason + R"(: rows with "onDelete": "restrict" depend on it; remove them first)";
  std::vector<std::string> rules;
  for (const auto& column : model.columns)
    if (column.references)
      rules.push_back(
          fmt::format("{} must be the key of a stored {}", column.name, column.references->table));
  return fmt::format("{}: {}", reason, fmt::join(rules, ", and "));
}

// The outcome of a write whose key is stored just as another document's is. The document that it
// names is absent, and cannot be added.
write_result on_key_collision(const collection_model& model, const row_write& write) {
  if (write.is<row_write::remove>() || write.is<row_update>()) return {false, false};
  if (!write.is<row_write::store>() && !write.is<row_write::store_row>())
    throw missing_document(model.name, write.key);
  throw error{
      errc::bad_key,
      fmt::format("the key {} is stored just as that of another document in \"{}\", {}",
                  excerpt(write.key), model.name,
                  model.mixed_keys ? "of another type; give the key one type in the schema"
                                   : "in the same millisecond; spell it as that one does, or take "
                                     R"("column" off the key)")};
}

}  // namespace

document_table::document_table(collection_model model, const schema_compiler& compile_schema,
                               environment& env, const table_set& siblings)
    : model_{std::move(model)},
      sql_{model_},
      validator_{compile(model_, compile_schema)},
      env_{env},
      siblings_{siblings},
      managed_{model_, env, siblings.operators()} {}

void document_table::validate(const json::value& document) const {
  require_indexable(model_, document);
  if (validator_) refuse_if_any(validator_(document), document);
}

void document_table::refuse_if_any(const json::array& findings, const json::value& document) const {
  if (findings.empty()) return;
  error_details details{
      .doc_path = model_.doc_path() + "/schema", .collection = name(), .errors = findings};
  const auto path =
      model_.keys.size() == 1 ? pointer{model_.columns[model_.keys.front()].name} : model_.key_path;
  const auto* key = path.empty() ? nullptr : resolve(document, path);
  if (key != nullptr && key->is_primitive()) details.key = *key;
  throw error{errc::invalid_document,
              fmt::format("not valid in \"{}\": {}", name(), summary(findings)),
              std::move(details)};
}

row_write document_table::prepare_store(const json::value& document, if_exists conflict,
                                        const std::optional<json::value>& key) const {
  auto text = to_document_json(document);  // First, so that the validator sees only bounded input.
  const auto bytes = text.size();
  if (!model_.is_collection()) {
    auto write = prepare_row(document, conflict, key);
    write.bytes = 2 * bytes;
    return write;
  }
  validate(document);
  return {this, key_to_store(document, key), row_write::store{std::move(text), conflict}, bytes};
}

json::value document_table::key_to_store(const json::value& document,
                                         const std::optional<json::value>& key) const {
  const bool inside = model_.identity == identity::caller ||
                      (!model_.is_collection() &&
                       document.get_object().contains(model_.columns[model_.keys.front()].name));
  if (!inside && !key)
    return model_.identity == identity::uuid ? json::value(random_uuid(env_)) : json::value();
  auto chosen = inside ? document_key(model_, document) : *key;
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

write_result document_table::apply_action(sqlite::connection& db, const row_write& write) const {
  const overloaded cases{
      [&](const row_write::store& action) { return store(db, write.key, action); },
      [&](const row_write::store_row& action) { return store(db, write.key, action); },
      [&](const row_write::insert_rows& action) { return insert(db, action); },
      [&](const row_write::patch&) { return edit(db, write); },
      [&](const row_write::increment&) { return edit(db, write); },
      [&](const row_update& action) { return write_result{{}, update(db, action)}; },
      [&](const row_write::remove&) {
        with_key(db, sql_.remove, write.key).step();
        return write_result{db.changes() > 0, db.changes() > 0};
      }};
  return std::visit(cases, write.action);
}

write_result document_table::apply(sqlite::connection& db, const row_write& write) const {
  if (model_.is_view())
    throw error{errc::bad_operation,
                fmt::format("\"{}\" is a view; write to what it reads", name()),
                {.collection = name()}};
  try {
    if (is_taken_by_twin(db, write.key)) return on_key_collision(model_, write);
    for (const auto& row : write.included)
      if (!row.is_true(db)) throw row.refusal();
    return write.links.empty() ? apply_action(db, write) : apply_linked(db, write);
  } catch (const sqlite::failure& failure) {
    const bool removing = write.is<row_write::remove>();
    throw about(write.key, {failure.code(), with_remedy(model_, failure.reason(), removing),
                            failure.details()});
  } catch (const error& failure) {
    throw about(write.key, failure);
  }
}

sqlite::statement document_table::with_key(sqlite::connection& db, std::string_view sql,
                                           const json::value& key) const {
  const auto stored = column_key(model_, key);
  if (!stored || !stored->is_array()) return db.query(sql, stored);  // NULL matches no row.
  auto statement = db.query(sql);
  for (const auto& part : stored->get_array()) statement.bind(part);
  return statement;
}

// Different keys can be stored alike. Where keys may be numbers or strings, the number 1 is stored
// as the string "1.0" is. A time that is stored as an epoch has many spellings.
bool document_table::is_twin(const json::value& document, const json::value& key) const {
  return (model_.mixed_keys || model_.has_epoch_key()) &&
         !json_equal(document_key(model_, document), key);
}

bool document_table::is_taken_by_twin(sqlite::connection& db, const json::value& key) const {
  const bool may_be = model_.mixed_keys ? !key.is_string() || parse_number(key.get_string())
                                        : model_.has_epoch_key() && !key.is_null();
  if (!may_be) return false;
  auto row = with_key(db, sql_.select, key);
  return row.step() && is_twin(jsonb::decode_members(row.bytes(0), key_members(model_)), key);
}

void document_table::key_taken(const json::value& key) const {
  throw error{errc::key_exists, fmt::format("\"{}\" already has the key {}; use put to replace it",
                                            name(), excerpt(key))};
}

void document_table::require_same_key(const json::value& document, const json::value& key) const {
  if (!json_equal(document_key(model_, document), key))
    throw error{errc::bad_key, "an update cannot change the key; insert a new document instead"};
}

write_result document_table::store(sqlite::connection& db, const json::value& key,
                                   const row_write::store& action) const {
  if (key.is_null()) {
    const auto allocated = removals::allocate_keys(db, model_);
    db.run(sql_.insert, allocated, action.text);
    return {allocated, true};
  }
  const auto& sql = action.conflict == if_exists::replace ? sql_.upsert : sql_.insert;
  const bool changed = db.run(sql, column_key(model_, key), action.text) > 0;
  if (!changed && action.conflict == if_exists::fail) key_taken(key);
  return {key, changed};
}

write_result document_table::edit(sqlite::connection& db, const row_write& write) const {
  std::string stored;
  std::int64_t rowid = 0;
  if (auto row = with_key(db, sql_.select, write.key); row.step()) {
    stored = row.bytes(0);
    rowid = row.integer(1);
  } else {
    throw missing_document(name(), write.key);
  }

  auto document = jsonb::decode(stored);
  const auto* increment = std::get_if<row_write::increment>(&write.action);
  const auto in_place =
      increment == nullptr
          ? apply_and_translate(document, std::get<row_write::patch>(write.action).steps)
          : apply_and_translate(
                document, std::array{increment_step(document, increment->path, increment->by)});
  const auto text = to_document_json(document);
  if (!model_.is_collection()) {
    const auto planned = revise(jsonb::decode(stored), document);
    std::vector<std::string> added_to;
    for (const auto& links : write.links) added_to.push_back(links.first->name);
    if (!added_to.empty())
      validate_links(document, std::get<row_write::patch>(write.action).listed, added_to);
    const bool changed = planned && update(db, *planned);
    ++(planned && planned->whole ? patch_fallback_ : patch_translated_);
    return {std::move(document), changed};
  }
  validate(document);
  if (model_.identity == identity::caller) require_same_key(document, write.key);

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
    auto row = with_key(db, sql_.select, key);
    if (!row.step()) return std::nullopt;
    auto found = jsonb::decode(row.bytes(0));
    if (is_twin(found, key)) return std::nullopt;
    return found;
  } catch (const error& failure) {
    throw about(key, failure);
  }
}

sqlite::statement document_table::scan(sqlite::connection& db, std::int64_t from_rowid) const {
  return db.query(sql_.scan, from_rowid);
}

json::value document_table::scanned_key(const sqlite::statement& row) const {
  if (model_.is_view()) return parse_json(row.bytes(2));
  const bool is_plain = model_.key_type == column_type::integer ||
                        (model_.key_type == column_type::text && !model_.mixed_keys);
  if (is_plain && (model_.is_collection() || !model_.columns[model_.keys[0]].boolean))
    return row.scalar(2);
  // The column may hold the key 7 as "7.0" or as 7.0, and true as 1.
  return document_key(model_, jsonb::decode_members(row.bytes(0), key_members(model_)));
}

error document_table::about(const json::value& key, const error& cause) const {
  auto details = cause.details();
  details.collection = name();
  if (!details.doc_path && cause.id().starts_with("JD")) details.doc_path = model_.doc_path();
  if (key.is_string() || (!key.is_null() && cause.code() != errc::bad_key))
    details.key = printable(key);
  return {cause.code(), cause.reason(), std::move(details)};
}

}  // namespace millrace
