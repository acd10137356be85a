#include "engine/work/tracker.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/collection/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"

namespace millrace::work {
namespace {

related& state_of(std::vector<related>& all, const relation_model& relation) {
  const auto found = std::ranges::find(all, &relation, &related::relation);
  return found != all.end() ? *found : all.emplace_back(related{&relation});
}

record new_record(const document_table& table, json::value document) {
  record made{.table = &table};
  for (const auto& relation : table.model().relations)
    if (const auto* listed = resolve(document, pointer{relation.name});
        listed != nullptr && lists_links(relation, *listed))
      made.relations.push_back({&relation, nullptr, listed->get_array()});
  auto write = table.prepare_create(std::move(document));
  made.key = std::move(write.key);
  made.added = std::move(std::get<row_write::store_row>(write.action).row);
  return made;
}

// What `add` returns has neither links nor nulls, so a copy of it must not take them back.
json::value with_pending(const record& added, json::value document) {
  auto& members = document.as_object();
  for (const auto& name : added.added->nulls) members.emplace(name, nullptr);
  for (const auto& one : added.relations)
    if (one.wanted) members.emplace(one.relation->name, *one.wanted);
  return document;
}

[[noreturn]] void refuse_ambiguous(const record& owner, const relation_model& relation) {
  throw error{errc::bad_operation,
              fmt::format("this unit of work has read different parts of {}.{}, so it cannot tell "
                          "which links to drop; discard the document, and read it once",
                          owner.table->name(), relation.name),
              {.collection = owner.table->name(), .key = owner.key}};
}

// Notes the links that a document's relation member asks for.
void want_links(record& next, related& state, const json::value& member) {
  const auto& relation = *state.relation;
  if (state.read && json_equal(*state.read, member)) return;
  if (relation.kind != relation_kind::many_to_many) {
    if (state.read || !relates_nothing(member)) refuse_relation(next.table->model(), relation);
    return;
  }
  // A key that is missing may be one that the user's copy never showed.
  if (!keys_outside(state.doubtful(), linked_keys(relation, member)).empty())
    refuse_ambiguous(next, relation);
  state.wanted = member.get_array();
}

// All lists together, since the schema may tie one to another.
void check_lists(const record& next, const json::value& document, const json::object& given) {
  if (std::ranges::none_of(next.relations,
                           [](const related& one) { return one.wanted.has_value(); }))
    return;
  json::object listed;
  std::vector<std::string> parts;
  for (const auto& one : next.relations) {
    const auto* member = given.if_contains(one.relation->name);
    if (member == nullptr || !lists_links(*one.relation, *member)) continue;
    listed[one.relation->name] = *member;
    if (one.partial) parts.push_back(one.relation->name);
  }
  next.table->validate_links(document, listed, parts);
}

record next_record(const record& current, json::value document) {
  const auto& table = *current.table;
  record made{&table, current.turn, current.key, current.stored, current.relations};
  made.load = current.load;
  const auto stored_version = version_of(table.model(), *current.stored).value_or(0);
  const auto version = version_of(table.model(), document).value_or(stored_version);
  const auto related = table.take_relations(document);
  to_document_json(document);  // First, so that the validator sees only bounded input.
  auto completed = document;
  table.make_next(*current.stored, completed);
  for (auto& one : made.relations) one.wanted.reset();
  for (const auto& [name, member] : related)
    want_links(made, state_of(made.relations, *table.model().find_relation(name)), member);
  check_lists(made, completed, related);
  if (differs(table.model(), *current.stored, completed)) {
    split_row(table.model(), std::move(completed));  // For its refusals, which are due now.
    made.next = std::make_shared<const json::value>(std::move(document));
  }
  made.is_stale = made.is_dirty() && current.versions.is_superseded(version, stored_version);
  return made;
}

}  // namespace

std::optional<std::int64_t> version_of(const collection_model& entity,
                                       const json::value& document) {
  const auto* version =
      entity.version ? resolve(document, pointer{entity.columns[*entity.version].name}) : nullptr;
  return version != nullptr && version->is_number() ? to_int64(*version) : std::nullopt;
}

void version_history::note_read(std::int64_t version, const std::optional<std::int64_t>& stored) {
  if (version == stored) return;
  oldest_ = version;
  highest_ = std::max(highest_, stored.value_or(0));
}

bool version_history::is_superseded(std::int64_t version, std::int64_t stored) const {
  return version < oldest_ || (version > stored && version <= highest_);
}

void record::conflict() const {
  throw error{errc::version_conflict,
              fmt::format("the {} with the key {} has changed or gone since it was read; discard "
                          "it, read it again and repeat the change on the new copy",
                          table->name(), excerpt(key)),
              {.collection = table->name(), .key = key}};
}

bool record::is_dirty() const {
  return added || next || removed ||
         std::ranges::any_of(relations, [](const related& one) { return one.wanted.has_value(); });
}

std::vector<frozen> tracker::track(const load::level& planned, json::array rows) {
  std::vector<frozen> documents;
  documents.reserve(rows.size());
  for (auto& row : rows) documents.push_back(std::make_shared<const json::value>(std::move(row)));
  ++loads_;
  refresh(planned, documents);
  return documents;
}

// An included document is a pointer into its root. Where a load meets a row twice, the outer one
// comes last and stays.
void tracker::refresh(const load::level& planned, const std::vector<frozen>& documents) {
  for (const auto& include : planned.includes) {
    std::vector<frozen> included;
    for (const auto& parent : documents) {
      const auto& member = parent->at(include.relation->name);
      if (member.is_object()) included.emplace_back(parent, &member);
      if (member.is_array())
        for (const auto& item : member.get_array()) included.emplace_back(parent, &item);
    }
    refresh(include, included);
  }
  auto& known = records_[planned.table];
  for (const auto& document : documents) {
    auto key = document_key(planned.table->model(), *document);
    auto& tracked = known[sort_key(key)];
    for (const auto& include : planned.includes) {
      const auto& member = document->at(include.relation->name);
      auto& state = state_of(tracked.relations, *include.relation);
      state.shown.note_read(include, member);
      if (tracked.is_dirty()) continue;
      state.read = {document, &member};
      state.partial = is_partial(include, member);
      state.load = loads_;
    }
    if (tracked.is_dirty()) continue;
    tracked.table = planned.table;
    tracked.key = std::move(key);
    const auto& model = planned.table->model();
    if (const auto version = version_of(model, *document))
      tracked.versions.note_read(
          *version, tracked.stored ? version_of(model, *tracked.stored) : std::nullopt);
    tracked.is_missed = false;
    tracked.stored = document;
    tracked.load = loads_;
  }
}

void tracker::miss(const document_table& table, const json::value& key) {
  if (auto* tracked = find(table, key)) tracked->is_missed = true;
}

frozen tracker::add(const document_table& table, json::value document) {
  auto made = new_record(table, std::move(document));
  made.turn = ++turns_;
  frozen completed{made.added, &made.added->document};
  const auto [place, is_new] = records_[&table].try_emplace(identity_of(made));
  if (!is_new && (!place->second.is_missed || place->second.is_dirty()))
    throw error{errc::key_exists,
                fmt::format("this unit of work already tracks the {} with the key {}; use put",
                            table.name(), excerpt(made.key)),
                {.collection = table.name(), .key = made.key}};
  if (const auto version = version_of(table.model(), *completed); version && !is_new) {
    made.versions = place->second.versions;
    made.versions.note_read(*version, version_of(table.model(), *place->second.stored));
  }
  place->second = std::move(made);
  return completed;
}

void tracker::put(const document_table& table, json::value document) {
  const auto key = document_key(table.model(), document);
  auto* tracked = find(table, key);
  if (tracked == nullptr || (!tracked->stored && !tracked->added))
    throw error{errc::no_such_document,
                fmt::format("this unit of work has not read a {} with the key {}; get it first, "
                            "or add it",
                            table.name(), excerpt(key)),
                {.collection = table.name(), .key = key}};
  const auto turn = tracked->is_dirty() ? tracked->turn : ++turns_;
  const auto versions = tracked->versions;
  *tracked = tracked->added ? new_record(table, with_pending(*tracked, std::move(document)))
                            : next_record(*tracked, std::move(document));
  tracked->turn = turn;
  tracked->versions = versions;
}

void tracker::remove(const document_table& table, const json::value& key) {
  auto* tracked = find(table, key);
  if (tracked != nullptr && tracked->added) return discard(table, key);
  if (tracked == nullptr)
    tracked = &(records_[&table][sort_key(key)] = record{.table = &table, .key = key});
  tracked->turn = ++turns_;
  tracked->next = nullptr;
  tracked->is_stale = false;
  tracked->removed = true;
}

void tracker::discard(const document_table& table, const json::value& key) {
  if (find(table, key) != nullptr) records_[&table].erase(sort_key(key));
}

std::size_t tracker::size() const {
  std::size_t total = 0;
  for (const auto& entry : records_) total += entry.second.size();
  return total;
}

std::vector<record*> tracker::dirty() {
  std::vector<record*> all;
  for (auto& of_table : records_)
    for (auto& entry : of_table.second)
      if (entry.second.is_dirty()) all.push_back(&entry.second);
  std::ranges::sort(all, {}, &record::turn);
  return all;
}

void tracker::settle(record& saved, frozen stored) {
  auto& known = records_[saved.table];
  if (saved.removed) {
    known.erase(identity_of(saved));
    return;
  }
  saved.stored = std::move(stored);
  saved.is_missed = false;
  saved.added = nullptr;
  saved.next = nullptr;
  for (auto& one : saved.relations) {
    if (!one.wanted) continue;
    one.settle();
    one.load = saved.load;
  }
  if (!saved.key.is_null()) return;
  auto moved = known.extract(identity_of(saved));
  saved.key = document_key(saved.table->model(), *saved.stored);
  moved.key() = identity_of(saved);
  known.erase(moved.key());  // SQLite can reuse the key of a row that someone else removed.
  known.insert(std::move(moved));
}

void tracker::undo(std::vector<record> saved, const json::array& allocated) {
  for (auto* later : dirty()) {
    if (!later->stored) {
      records_[later->table].erase(identity_of(*later));
      continue;
    }
    later->next = nullptr;
    later->removed = false;
    later->is_stale = false;
    for (auto& one : later->relations) one.wanted.reset();
  }
  const auto* key = allocated.begin();
  for (const auto& one : saved)
    if (one.key.is_null()) records_[one.table].erase(sort_key(*key++));
  for (auto& one : saved) {
    auto& place = records_[one.table][identity_of(one)];
    for (auto& later : place.relations)  // The copies that were read since are still about.
      state_of(one.relations, *later.relation).shown = std::move(later.shown);
    place = std::move(one);
  }
}

void tracker::distrust(std::uint64_t count) {
  undone_loads_.erase(undone_loads_.upper_bound(count), undone_loads_.end());
  undone_loads_.emplace(loads_, count);
}

bool tracker::distrusts(const record& tracked) const {
  const auto run = undone_loads_.lower_bound(tracked.load);
  return run != undone_loads_.end() && tracked.load > run->second;
}

record* tracker::find(const document_table& table, const json::value& key) {
  column_key(table.model(), key);  // For its refusal of a key with the wrong shape.
  auto& known = records_[&table];
  const auto found = known.find(sort_key(key));
  return found != known.end() ? &found->second : nullptr;
}

// No key is an array, so that form is free for the rows that have none yet.
std::string tracker::identity_of(const record& tracked) {
  return tracked.key.is_null() ? sort_key(json::array(1, tracked.turn)) : sort_key(tracked.key);
}

}  // namespace millrace::work
