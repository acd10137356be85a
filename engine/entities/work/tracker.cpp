#include "engine/entities/work/tracker.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"

namespace millrace::work {

std::vector<frozen> tracker::track(const load::level& planned, json::array rows,
                                   const read_point& at) {
  std::vector<frozen> documents;
  documents.reserve(rows.size());
  for (auto& row : rows) documents.push_back(std::make_shared<const json::value>(std::move(row)));
  // Only a repeated read is copied into storage that tags it. An untagged document counts as the
  // oldest read, which a first read is.
  if (const auto number = reads_.next(); refresh(planned, documents, at, number)) {
    const auto storage = reads_.storage_for(number);
    for (auto& one : documents) one = std::make_shared<const json::value>(*one, storage);
  }
  return documents;
}

// An included document is a pointer into its root. If a load has a row twice, the outer one is
// recorded last, and so wins. Returns whether any row had been read before.
bool tracker::refresh(const load::level& planned, const std::vector<frozen>& documents,
                      const read_point& at, read_number number) {
  bool is_reread = false;
  for (const auto& include : planned.includes) {
    std::vector<frozen> included;
    for (const auto& parent : documents) {
      const auto& member = parent->at(include.relation->name);
      if (member.is_object()) included.emplace_back(parent, &member);
      if (member.is_array())
        for (const auto& item : member.get_array()) included.emplace_back(parent, &item);
    }
    is_reread |= refresh(include, included, at, number);
  }
  const auto& table = *planned.table;
  for (const auto& document : documents)
    is_reread |= find_or_make(table, document_key(table.model(), *document))
                     .read(document, planned, at, number);
  return is_reread;
}

void tracker::miss(const document_table& table, const json::value& key) {
  if (auto* tracked = find(table, key)) tracked->miss();
}

frozen tracker::add(const document_table& table, json::value document) {
  record made{table, nullptr};
  made.add(std::move(document));
  made.sequence = ++last_sequence_;
  frozen completed{made.added(), &made.added()->document};
  const auto [place, is_new] = records_[&table].try_emplace(identity_of(made), table, nullptr);
  auto& earlier = place->second;
  if (!is_new && (!earlier.was_absent() || earlier.is_dirty()))
    throw error{errc::key_exists,
                fmt::format("this unit of work already tracks the {} with the key {}; use put",
                            table.name(), excerpt(made.key())),
                {.collection = table.name(), .key = made.key()}};
  made.take_place_of(earlier, reads_.next());
  earlier = std::move(made);
  return completed;
}

void tracker::put(const document_table& table, json::value document) {
  const auto key = document_key(table.model(), document);
  auto* tracked = find(table, key);
  if (tracked == nullptr || (!tracked->base() && !tracked->added()))
    throw error{errc::no_such_document,
                fmt::format("this unit of work has not read a {} with the key {}; get it first, "
                            "or add it",
                            table.name(), excerpt(key)),
                {.collection = table.name(), .key = key}};
  const bool was_dirty = tracked->is_dirty();
  const auto source = reads_.read_of(document);
  tracked->put(std::move(document), source);
  if (!was_dirty) tracked->sequence = ++last_sequence_;
}

void tracker::remove(const document_table& table, const json::value& key) {
  if (const auto* tracked = find(table, key); tracked != nullptr && tracked->added())
    return discard(table, key);
  auto& removed = find_or_make(table, key);
  removed.remove();
  removed.sequence = ++last_sequence_;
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
  std::ranges::sort(all, {}, &record::sequence);
  return all;
}

void tracker::settle(record& saved, frozen document, const read_point& at) {
  if (document && !saved.key().is_null()) return saved.settle(std::move(document), at);
  auto& known = records_[&saved.table()];
  auto node = known.extract(identity_of(saved));
  if (!document) return;
  saved.settle(std::move(document), at);
  node.key() = identity_of(saved);
  known.erase(node.key());  // The unit may have read a row with this key that was rolled back.
  known.insert(std::move(node));
}

void tracker::undo(std::vector<record> saved, const json::array& allocated) {
  for (auto* later : dirty()) {
    if (later->base())
      later->revert();
    else
      records_[&later->table()].erase(identity_of(*later));
  }
  const auto* key = allocated.begin();
  for (const auto& one : saved)
    if (one.key().is_null()) records_[&one.table()].erase(sort_key(*key++));
  for (auto& one : saved) {
    auto& known = records_[&one.table()];
    auto identity = identity_of(one);
    if (const auto later = known.find(identity); later != known.end())
      one.take_place_of(later->second, reads_.next());
    known.insert_or_assign(std::move(identity), std::move(one));
  }
}

record* tracker::find(const document_table& table, const json::value& key) {
  column_key(table.model(), key);  // Throws for a key of the wrong shape.
  auto& known = records_[&table];
  const auto found = known.find(sort_key(key));
  return found != known.end() ? &found->second : nullptr;
}

record& tracker::find_or_make(const document_table& table, const json::value& key) {
  return records_[&table].try_emplace(sort_key(key), table, key).first->second;
}

// A row that has no key yet is identified by an array, since no key is one.
std::string tracker::identity_of(const record& tracked) {
  return tracked.key().is_null() ? sort_key(json::array(1, tracked.sequence))
                                 : sort_key(tracked.key());
}

}  // namespace millrace::work
