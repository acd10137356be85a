#include <algorithm>

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/documents/table_set.hpp"
#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/removals.hpp"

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

json::object lists_in(const collection_model& entity, const json::object& related) {
  json::object listed;
  for (const auto& [name, member] : related)
    if (lists_links(*entity.find_relation(name), member)) listed[name] = member;
  return listed;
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
  if (model_.version && document.is_object())  // The store assigns the version.
    document.get_object().stable_erase(model_.columns[*model_.version].name);
  auto write = prepare_row(std::move(document), if_exists::fail, std::nullopt);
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
  const auto related = take_relations(changes);
  action.listed = lists_in(model_, related);
  auto included = included_rows(*this, key, changes, related, writing::update);
  for (auto& member : changes.get_object())
    action.steps.push_back({.verb = patch_verb::add,
                            .path = {std::string{member.key()}},
                            .value = std::move(member.value())});
  auto links = links_in(action.listed);
  return {this, key, std::move(action), bytes, std::move(links), std::move(included)};
}

void document_table::require_member(const json::value& document, const std::string& member) const {
  if (validator_ && !has(document, member)) refuse_member(model_, document, member, "is required");
}

entity_row document_table::make_row(json::value document, const json::object& listed) const {
  auto version = version_of(model_, document);
  auto filled = managed_.fill(document);
  validate(document);
  if (!listed.empty()) validate_links(document, listed, {});
  auto nulls = drop_nulls(model_, document);
  auto row = split_row(model_, std::move(document));
  row.filled = std::move(filled);
  row.nulls = std::move(nulls);
  row.version = std::move(version);
  return row;
}

row_write document_table::prepare_row(json::value document, if_exists conflict,
                                      const std::optional<json::value>& key) const {
  const auto related = take_relations(document);
  const auto listed = lists_in(model_, related);
  // A number here is a count from a load, so only a put of that document may have one.
  for (const auto& [name, member] : related)
    if (member.is_number() && conflict != if_exists::replace)
      throw unstored_relation(model_, *model_.find_relation(name));
  row_write write{.target = this, .links = links_in(listed)};
  if (key) adopt_key(model_, document.get_object(), *key);
  auto row = std::make_shared<entity_row>(make_row(std::move(document), listed));
  write.key = key_to_store(row->document, key);
  write.included = included_rows(*this, write.key, row->document, related,
                                 conflict == if_exists::replace ? writing::put : writing::insert);
  write.action = row_write::store_row{std::move(row), conflict};
  return write;
}

void document_table::make_next(const json::value& before, json::value& after) const {
  for (const auto& member : take_relations(after))
    throw unstored_relation(model_, *model_.find_relation(member.key()));
  require_version(model_, before, version_of(model_, after));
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
    require_version(model_, *before, row.version);
    auto after = managed_.refill(*before, row);
    if (!differs(model_, *before, after)) return {key, false};
    managed_.touch(*before, after);
    // It has changed since it was validated.
    if (model_.version || !row.filled.empty()) validate(after);
    if (!row.filled.empty()) require_same_key(after, document_key(model_, *before));
    return {key, update(db, plan_update(model_, *before, after))};
  }
  const auto allocated = key.is_null() ? json::value(removals::allocate_keys(db, model_)) : nullptr;
  auto inserted = to_insert(db, key, action.row);
  auto insert = db.query(sql_.insert);
  bind_row(insert, *inserted, allocated);
  insert.step();
  const bool changed = db.changes() > 0;
  if (!changed && action.conflict == if_exists::fail) key_taken(key);
  return {key.is_null() ? allocated : key, changed, std::move(inserted)};
}

std::shared_ptr<const entity_row> document_table::to_insert(
    sqlite::connection& db, const json::value& key, std::shared_ptr<const entity_row> row) const {
  if (!model_.version || !row->version.is_null() || key.is_null()) return row;
  const auto last = removals::last_version(db, model_, key);
  const auto& first = version_of(model_, row->document);
  if (last.is_null() || (first.is_number() && exact_value(last) < exact_value(first))) return row;
  auto later = std::make_shared<entity_row>(*row);
  later->columns[*model_.version] = add_numbers(last, 1);
  later->document.get_object()[model_.columns[*model_.version].name] = add_numbers(last, 1);
  return later;
}

write_result document_table::insert(sqlite::connection& db,
                                    const row_write::insert_rows& action) const {
  const auto count = action.rows.size();
  json::array keys(count);
  if (action.allocating) {
    const auto first = removals::allocate_keys(db, model_, count);
    for (std::size_t i = 0; i < count; ++i) keys[i] = first + static_cast<std::int64_t>(i);
  }
  auto insert = db.query(action.sql);
  for (std::size_t i = 0; i < count; ++i) bind_row(insert, *action.rows[i], keys[i]);
  insert.step();
  if (action.allocating) return {std::move(keys), true};
  return {db.changes(), db.changes() > 0};
}

void document_table::bind_row(sqlite::statement& insert, const entity_row& row,
                              const json::value& allocated_key) const {
  for (std::size_t i = 0; i < row.columns.size(); ++i)
    insert.bind(i == model_.keys.front() && !allocated_key.is_null() ? allocated_key
                                                                     : row.columns[i]);
  if (model_.has_doc_column()) insert.bind(row.rest);
}

void document_table::raise_version(sqlite::connection& db, const json::value& key) const {
  const auto before = get(db, key);
  if (!before) return;
  auto after = *before;
  if (const auto planned = revise(*before, after)) update(db, *planned);
}

bool document_table::update(sqlite::connection& db, const row_update& action) {
  auto update = db.query(action.sql);
  for (const auto& parameter : action.parameters) update.bind(parameter);
  update.step();
  return db.changes() > 0;
}

}  // namespace millrace
