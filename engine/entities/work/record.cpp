#include "engine/entities/work/record.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"

namespace millrace::work {
namespace {

bool overlap(const pointer& one, const pointer& other) {
  const auto ends = std::ranges::mismatch(one, other);
  return ends.in1 == one.end() || ends.in2 == other.end();
}

bool same_at(const pointer& path, const json::value& one, const json::value& other) {
  const auto* first = resolve(one, path);
  const auto* second = resolve(other, path);
  return first != nullptr && second != nullptr ? json_equal(*first, *second) : first == second;
}

// A document that carries no version may be from any copy.
bool is_at_most(const json::value& version, const json::value& limit) {
  return sort_key(version) <= sort_key(limit) || limit.is_null();
}

key_set differences(const key_set& one, const key_set& other) {
  auto keys = without(one, other);
  keys.merge(without(other, one));
  return keys;
}

key_set stored_links(sqlite::connection& db, const relation_model& relation,
                     const document_table& join, const json::value& key) {
  const auto sql = sql::select_where(join.name(), sql::quote_column(relation.link_columns.target),
                                     relation.link_columns.own);
  const bool is_boolean = join.model().find_column(relation.link_columns.target)->boolean;
  key_set keys;
  for (auto row = db.query(sql, key); row.step();) {
    const auto target = is_boolean ? json::value(row.integer(0) != 0) : row.scalar(0);
    keys.emplace(sort_key(target), target);
  }
  return keys;
}

// The documents in `list` that differ from those in `shown`. A member that one has lost is set to
// null.
json::array unread_documents(const relation_model& relation, const json::array& list,
                             const json::value* shown) {
  std::map<std::string, const json::object*> read;
  if (shown != nullptr && shown->is_array())
    for (const auto& item : shown->get_array())
      if (item.is_object())
        read.emplace(sort_key(item.at(relation.target_column)), &item.get_object());
  json::array unread;
  for (const auto& item : list) {
    if (!item.is_object() || item.get_object().size() == 1) continue;
    const auto found = read.find(sort_key(item.at(relation.target_column)));
    if (found != read.end() && item.get_object() == *found->second) continue;
    auto& members = unread.emplace_back(item).get_object();
    if (found != read.end())
      for (const auto& member : *found->second) members.emplace(member.key(), nullptr);
  }
  return unread;
}

}  // namespace

read_point make_read_point(sqlite::connection& db) {
  return std::make_shared<std::atomic<std::int64_t>>(removals::count(db));
}

bool record::changes_links() const {
  return std::ranges::any_of(relations_, [](const auto& one) { return one.wanted.has_value(); });
}

relation_state& record::state_of(const relation_model& relation) {
  const auto found = std::ranges::find(relations_, &relation, &relation_state::relation);
  return found != relations_.end() ? *found : relations_.emplace_back(relation_state{&relation});
}

void record::note_changes(const json::value& before, const json::value& after, read_number number) {
  for (auto& path : changed_paths(table_->model(), before, after))
    seen_changes_.insert_or_assign(std::move(path),
                                   seen_change{number, version_of(table_->model(), before)});
}

bool record::read(frozen document, const load::level& planned, const read_point& at,
                  read_number number) {
  const auto& model = table_->model();
  const bool was_known = base_ || added_;
  has_copies_ |= was_known;
  const auto version = version_of(model, base_ ? *base_ : *document);
  for (const auto& include : planned.includes) {
    const auto& relation = *include.relation;
    const auto& member = document->at(relation.name);
    auto& state = state_of(relation);
    const bool lists = lists_links(relation, member);
    const bool is_base = lists ? !state.wanted : !is_dirty();
    if (is_base) state.shown = {document, &member};
    if (!lists) continue;
    const auto keys = keys_in(relation, member);
    const bool partial = is_partial(include, member);
    if (is_base ? state.links.read(keys, partial) : state.links.compare_with(keys, partial))
      seen_changes_.insert_or_assign({relation.name}, seen_change{number, version});
  }
  if (!is_dirty()) {
    if (base_) note_changes(*base_, *document, number);
    if (!base_ || version != version_of(model, *document))
      read_version_ = version_of(model, *document);
    base_ = std::move(document);
    read_at_ = at;
    absent_ = false;
  }
  return std::exchange(last_read_, number) != number && was_known;
}

void record::add(json::value document) {
  std::vector<relation_state> relations;
  if (auto* members = document.if_object(); members != nullptr && added_) {
    // The document that `add` returned lacks nulls and links, so putting a copy of it must keep
    // them.
    for (const auto& name : added_->nulls) members->emplace(name, nullptr);
    for (const auto& state : relations_)
      if (state.wanted) members->emplace(state.relation->name, *state.wanted);
  }
  for (const auto& relation : table_->model().relations)
    if (const auto* listed = resolve(document, pointer{relation.name});
        listed != nullptr && lists_links(relation, *listed))
      relations.push_back({.relation = &relation, .wanted = listed->get_array()});
  auto write = table_->prepare_create(std::move(document));
  key_ = std::move(write.key);
  added_ = std::move(std::get<row_write::store_row>(write.action).row);
  included_ = std::move(write.included);
  relations_ = std::move(relations);
}

void record::put(json::value document, read_number source) {
  if (added_) return add(std::move(document));
  const auto& model = table_->model();
  to_document_json(document);  // First, so that the validator sees only bounded input.
  auto related = table_->take_relations(document);
  const auto version = version_of(model, document);
  if (model.version) document.get_object().stable_erase(model.columns[*model.version].name);
  auto completed = document;
  table_->make_next(*base_, completed);

  auto made = *this;
  made.revert();
  for (const auto& state : relations_)  // A list that is left out stays as it was last put.
    if (state.wanted) related.emplace(state.relation->name, *state.wanted);
  json::object unread;
  for (const auto& [name, member] : related)
    apply_relation_member(made.state_of(*model.find_relation(name)), member, unread);
  made.validate_lists(completed, related);
  made.included_ = included_rows(*table_, key_, completed, unread, writing::insert);
  made.changes_ = changed_paths(model, *base_, completed);
  // Called only so that it throws now, and not at the save.
  if (!made.changes_.empty()) split_row(model, completed);

  made.nulls_ = drop_nulls(model, document);
  made.next_ = std::make_shared<const json::value>(std::move(completed));
  made.source_ = source;
  made.stale_ = made.is_from_outdated_copy(version);
  if (has_copies_ && next_) made.require_pending_kept(*this);
  if (made.changes_.empty() && !made.changes_links() && made.included_.empty() && !made.stale_)
    made.next_ = nullptr;
  *this = std::move(made);
}

// Notes the links that a relation member asks for, and in `unread` the documents that it carries.
void record::apply_relation_member(relation_state& state, const json::value& member,
                                   json::object& unread) const {
  const auto& relation = *state.relation;
  if (!lists_links(relation, member)) {
    if (state.shown && json_equal(*state.shown, member)) return;
    if (member.is_number() || (state.shown && !state.shown->is_number()))
      throw unstored_relation(table_->model(), relation);
    unread[relation.name] = member;
    return;
  }
  const auto wanted = keys_in(relation, member);
  if (state.links.is_ambiguous(wanted))
    throw error{
        errc::bad_operation,
        fmt::format("this unit of work has read different parts of {}.{}, so it cannot tell "
                    "which links to drop; leave the member out, or discard the document "
                    "and read it once",
                    table_->name(), relation.name),
        {.collection = table_->name(), .key = key_}};
  const auto is_edit_of = [&](const key_set& keys) { return !differences(wanted, keys).empty(); };
  const bool was_listed = state.shown && state.shown->is_array();
  if (is_edit_of(state.links.keys()) || (was_listed && is_edit_of(keys_in(relation, *state.shown))))
    state.wanted = member.get_array();
  unread[relation.name] = unread_documents(relation, member.get_array(), state.shown.get());
}

// All lists together, since the schema may tie one to another.
void record::validate_lists(const json::value& document, const json::object& related) const {
  if (!changes_links()) return;
  json::object listed;
  std::vector<std::string> parts;
  for (const auto& state : relations_) {
    const auto* member = related.if_contains(state.relation->name);
    if (member == nullptr || !lists_links(*state.relation, *member)) continue;
    listed[state.relation->name] = *member;
    if (state.shown && !state.links.is_complete()) parts.push_back(state.relation->name);
  }
  table_->validate_links(document, listed, parts);
}

// A read returns what is stored, so a second copy lacks the pending change, and putting it would
// undo that change. A copy from the same read may change a member again, but may not revert it.
void record::require_pending_kept(const record& earlier) const {
  bool is_kept = std::ranges::all_of(earlier.changes_, [&](const pointer& path) {
    return same_at(path, *earlier.next_, *next_) ||
           (source_ == earlier.source_ && !same_at(path, *base_, *next_));
  });
  for (std::size_t i = 0; i < earlier.relations_.size(); ++i) {
    const auto& state = earlier.relations_[i];
    if (!state.wanted) continue;
    const auto edits = [&](const std::optional<json::array>& list) {
      return list ? differences(keys_in(*state.relation, *list), state.links.keys()) : key_set{};
    };
    is_kept &= without(edits(state.wanted), edits(relations_[i].wanted)).empty();
  }
  if (is_kept) return;
  throw error{
      errc::bad_operation,
      fmt::format("the {} with the key {} has been read more than once, and this put would undo "
                  "its pending change; go on with the copy that you put, or save and read again",
                  table_->name(), excerpt(key_)),
      {.collection = table_->name(), .key = key_}};
}

// Once the unit has seen another writer change a member, only a copy from after that change may
// change it again. The copy's version, or the number of its read, must show that it is one.
bool record::is_from_outdated_copy(const json::value& version) const {
  const auto& model = table_->model();
  const auto or_zero = [](const json::value& one) { return one.is_null() ? json::value(0) : one; };
  if (!version.is_null() && !(is_at_most(or_zero(read_version_), version) &&
                              is_at_most(version, or_zero(version_of(model, *base_)))))
    return true;
  auto paths = changes_;
  for (const auto& state : relations_)
    if (state.wanted) paths.push_back({state.relation->name});
  return std::ranges::any_of(seen_changes_, [&](const auto& seen) {
    return source_ < seen.second.read && is_at_most(version, seen.second.version) &&
           std::ranges::any_of(paths, [&](const pointer& one) { return overlap(one, seen.first); });
  });
}

void record::remove() {
  revert();
  removed_ = true;
}

void record::revert() {
  added_ = nullptr;
  next_ = nullptr;
  removed_ = stale_ = false;
  changes_.clear();
  included_.clear();
  for (auto& state : relations_) state.wanted.reset();
}

json::value record::check(sqlite::connection& db, const removals::history& removed) const {
  const auto& model = table_->model();
  auto row = table_->get(db, key_);
  const auto since = removals_at_read();
  if (stale_ || !row || removed.has(model, key_, since) ||
      version_of(model, *row) != version_of(model, *base_))
    conflict();

  // If the file cannot tell whether the row has been removed and added again, it must be unchanged.
  if ((removed_ || !removed.reaches_back_to(since)) && differs(model, *base_, *row)) conflict();
  for (const auto& path : changes_) {
    const auto* parent = resolve(*row, std::span{path}.first(path.size() - 1));
    if (parent == nullptr || !parent->is_object() || !same_at(path, *base_, *row)) conflict();
  }
  for (const auto& state : relations_) {
    if (!state.wanted) continue;
    const auto& join = table_->siblings().at(state.relation->through);
    if (!state.links.agrees_with(stored_links(db, *state.relation, join, key_))) conflict();
  }
  return *std::move(row);
}

json::value record::merged_into(json::value row) const {
  for (const auto& path : changes_) {
    auto& parent = resolve(row, std::span{path}.first(path.size() - 1))->get_object();
    if (const auto* value = resolve(*next_, path))
      parent[path.back()] = *value;
    else if (path.size() == 1 && std::ranges::count(nulls_, path.front()) > 0)
      parent[path.back()] = nullptr;
    else
      parent.stable_erase(path.back());
  }
  return row;
}

void record::settle(frozen saved, const read_point& at) {
  const auto& model = table_->model();
  if (added_) {
    read_version_ = version_of(model, added_->document);
    key_ = document_key(model, *saved);
    for (const auto& relation : model.relations)
      if (relation.kind == relation_kind::many_to_many) state_of(relation).links.read({}, false);
  }
  for (auto& state : relations_) {
    if (!state.wanted) continue;
    state.links.save(keys_in(*state.relation, *state.wanted));
    state.shown = std::make_shared<const json::value>(*std::move(state.wanted));
  }
  revert();
  base_ = std::move(saved);
  read_at_ = at;
  absent_ = false;
}

void record::take_place_of(const record& other, read_number now) {
  seen_changes_ = other.seen_changes_;
  has_copies_ |= other.has_copies_;
  if (other.base_ && (added_ || next_))
    note_changes(*other.base_, added_ ? added_->document : *next_, now);
  for (const auto& state : other.relations_)
    state_of(*state.relation).links.merge_unshown_from(state.links);
}

void record::conflict() const {
  throw error{errc::version_conflict,
              fmt::format("the {} with the key {} has changed or gone since it was read; discard "
                          "it, read it again and repeat the change on the new copy",
                          table_->name(), excerpt(key_)),
              {.collection = table_->name(), .key = key_}};
}

}  // namespace millrace::work
