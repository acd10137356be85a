#include <algorithm>

#include <fmt/format.h>

#include "engine/collection/keys.hpp"
#include "engine/collection/table_set.hpp"
#include "engine/json/writer.hpp"

// The parts of `document_table` that only a table with columns of its own needs.
namespace millrace {
namespace {

// A key given beside the document supplies the key members that the document lacks.
void adopt_key(const collection_model& model, json::object& members, const json::value& key) {
  if (!column_key(model, key)) return;
  to_document_json(key);
  for (const auto column : model.keys) {
    const auto& name = model.columns[column].name;
    members.emplace(name, key.is_object() ? key.at(name) : key);
  }
}

// The version is the store's to give, and of the relations only links are an entity's own.
json::value without_derived(const collection_model& entity, json::value document) {
  auto* members = document.if_object();
  if (members == nullptr) return document;
  if (entity.version) members->stable_erase(entity.columns[*entity.version].name);
  for (const auto& relation : entity.relations)
    if (relation.kind != relation_kind::many_to_many) members->stable_erase(relation.name);
  return document;
}

bool has(const json::value& document, std::string_view member) {
  return document.is_object() && document.get_object().contains(member);
}

}  // namespace

json::object document_table::take_relations(json::value& document) const {
  if (!document.is_object())
    throw error{errc::invalid_document,
                fmt::format("not valid in \"{}\": an entity is an object, not {}", name(),
                            kind_name(document)),
                {.collection = name()}};
  json::object related;
  auto& members = document.get_object();
  for (const auto& relation : model_.relations)
    if (auto* member = members.find(relation.name); member != members.end()) {
      related[relation.name] = std::move(member->value());
      members.stable_erase(member);
    }
  return related;
}

row_write document_table::prepare_create(json::value document) const {
  // First, so that the validator sees only bounded input.
  const auto bytes = to_document_json(document).size();
  std::vector<std::string> left_out;
  for (const auto& name : model_.required_when_new)
    if (!has(document, name)) left_out.push_back(name);
  for (const auto& relation : model_.relations)
    if (relation.required &&
        (!has(document, relation.name) || document.at(relation.name).is_null()))
      left_out.push_back(relation.name);
  auto write =
      prepare_row(without_derived(model_, std::move(document)), if_exists::fail, std::nullopt);
  write.bytes = 2 * bytes;
  const auto& row = *std::get<row_write::store_row>(write.action).row;
  for (const auto& name : left_out)
    if (std::ranges::count(row.nulls, name) == 0) require_member(row.document, name);
  return write;
}

row_write document_table::prepare_update(const json::value& key, json::value changes) const {
  if (!changes.is_object())
    throw error{errc::bad_operation, "the changes must be an object, not " + excerpt(changes)};
  const auto bytes = to_document_json(changes).size();
  row_write::patch action;
  for (auto& member : take_relations(changes))
    if (model_.find_relation(member.key())->kind == relation_kind::many_to_many &&
        !member.value().is_null())
      action.listed[member.key()] = std::move(member.value());
  for (auto& member : changes.get_object())
    action.steps.push_back({.verb = patch_verb::add,
                            .path = {std::string{member.key()}},
                            .value = std::move(member.value())});
  auto links = links_in(action.listed);
  return {this, key, std::move(action), bytes, {}, std::move(links)};
}

void document_table::require_member(const json::value& document, const std::string& member) const {
  if (validator_ && !has(document, member)) refuse_member(model_, document, member, "is required");
}

entity_row document_table::make_row(json::value document, const json::object& listed) const {
  auto filled = managed_.fill(document);
  validate(document);
  if (!listed.empty()) validate_links(document, listed, {});
  auto nulls = drop_nulls(model_, document);
  auto row = split_row(model_, std::move(document));
  row.filled = std::move(filled);
  row.nulls = std::move(nulls);
  return row;
}

row_write document_table::prepare_row(json::value document, if_exists conflict,
                                      const std::optional<json::value>& key) const {
  json::object listed;
  for (auto& member : take_relations(document)) {
    const auto& relation = *model_.find_relation(member.key());
    auto& given = member.value();
    // A put may be of a document that was loaded with related ones, or with their count.
    const bool is_loaded = conflict == if_exists::replace &&
                           (given.is_number() || (relation.kind != relation_kind::many_to_many &&
                                                  given.is_structured()));
    if (lists_links(relation, given))
      listed[member.key()] = std::move(given);
    else if (!is_loaded && !relates_nothing(given))
      refuse_relation(model_, relation);
  }
  row_write write{.target = this, .links = links_in(listed)};
  if (key) adopt_key(model_, document.get_object(), *key);
  auto row = std::make_shared<entity_row>(make_row(std::move(document), listed));
  write.key = key_to_store(row->document, key);
  write.action = row_write::store_row{std::move(row), conflict};
  return write;
}

void document_table::make_next(const json::value& before, json::value& after) const {
  for (const auto& member : take_relations(after))
    refuse_relation(model_, *model_.find_relation(member.key()));
  managed_.touch(before, after);
  managed_.restore(before, after);
  for (const auto& name : model_.required_when_new)
    if (has(before, name)) require_member(after, name);
  validate(after);
  drop_nulls(model_, after);
  require_same_key(after, document_key(model_, before));
}

std::optional<row_update> document_table::revise(const json::value& before,
                                                 json::value& after) const {
  make_next(before, after);
  if (!differs(model_, before, after) && !managed_.has_touched(before, after)) return std::nullopt;
  return plan_update(model_, before, after);
}

write_result document_table::store(sqlite::connection& db, const json::value& key,
                                   const row_write::store_row& action) const {
  const auto& row = *action.row;
  const bool replaces = action.conflict == if_exists::replace && !key.is_null();
  if (const auto before = replaces ? get(db, key) : std::nullopt) {
    auto after = managed_.refill(*before, row);
    if (!differs(model_, *before, after)) return {key, false};
    managed_.touch(*before, after);
    if (model_.version || !row.filled.empty()) validate(after);  // It is not as it was checked.
    if (!row.filled.empty()) require_same_key(after, document_key(model_, *before));
    return {key, update(db, plan_update(model_, *before, after))};
  }
  auto insert = db.query(sql_.insert);
  bind_row(insert, row);
  insert.step();
  const bool changed = db.changes() > 0;
  if (!changed && action.conflict == if_exists::fail) key_taken(key);
  return {key.is_null() ? json::value(db.last_rowid()) : key, changed};
}

write_result document_table::insert(sqlite::connection& db,
                                    const row_write::insert_rows& action) const {
  auto insert = db.query(action.sql);
  for (const auto* row : action.rows) bind_row(insert, *row);
  std::vector<std::int64_t> keys;
  while (insert.step()) keys.push_back(insert.integer(0));
  if (!action.allocating) return {db.changes(), db.changes() > 0};
  std::ranges::sort(keys);  // RETURNING has no order, but SQLite allocates upward.
  return {json::array(keys.begin(), keys.end()), true};
}

void document_table::bind_row(sqlite::statement& insert, const entity_row& row) const {
  for (const auto& value : row.columns) insert.bind(value);
  if (model_.has_doc_column()) insert.bind(row.rest);
}

bool document_table::update(sqlite::connection& db, const row_update& action) {
  auto update = db.query(action.sql);
  for (const auto& parameter : action.parameters) update.bind(parameter);
  update.step();
  return db.changes() > 0;
}

}  // namespace millrace
