#include "engine/entities/work/links.hpp"

#include "engine/json/sort_key.hpp"

namespace millrace::work {

key_set keys_in(const relation_model& relation, const json::value& member) {
  key_set keys;
  for (auto& key : linked_keys(relation, member)) keys.emplace(sort_key(key), key);
  return keys;
}

key_set without(const key_set& keys, const key_set& others) {
  auto rest = keys;
  std::erase_if(rest, [&](const auto& key) { return others.contains(key.first); });
  return rest;
}

bool is_partial(const load::level& include, const json::value& member) {
  const auto filters = [](const load::selection& rows) {
    return !rows.scan.conditions.empty() || rows.callback;
  };
  if (include.skip > 0 || filters(include.rows) || (include.links && filters(*include.links)))
    return true;
  return include.take && member.is_array() && member.get_array().size() >= *include.take;
}

// If one of two reads lacks a link, and that read was complete, the link has changed.
bool known_links::compare_with(const key_set& shown, bool partial) {
  key_set changed;
  (partial ? unshown_ : changed).merge(without(keys_, shown));
  if (complete_ || had_partial_read_) (complete_ ? changed : unshown_).merge(without(shown, keys_));
  had_partial_read_ |= partial;
  return !changed.empty();
}

bool known_links::read(key_set shown, bool partial) {
  const bool changed = compare_with(shown, partial);
  if (!partial) {
    unshown_ = without(unshown_, without(keys_, shown));
    keys_.clear();
    complete_ = true;
  }
  keys_.merge(shown);
  return changed;
}

void known_links::merge_unshown_from(const known_links& other) {
  unshown_.insert(other.unshown_.begin(), other.unshown_.end());
}

bool known_links::agrees_with(const key_set& stored) const {
  return without(keys_, stored).empty() && (!complete_ || stored.size() == keys_.size());
}

}  // namespace millrace::work
