#include "engine/work/related.hpp"

#include <set>
#include <utility>

#include "engine/json/sort_key.hpp"

namespace millrace::work {

json::array keys_outside(const json::array& keys, const json::array& others) {
  std::set<std::string> seen;
  for (const auto& key : others) seen.insert(sort_key(key));
  json::array rest;
  for (const auto& key : keys)
    if (seen.insert(sort_key(key)).second) rest.push_back(key);
  return rest;
}

bool is_partial(const load::level& include, const json::value& member) {
  const auto& rows = include.rows.scan();
  if (include.skip > 0 || !rows.conditions.empty() || rows.callback) return true;
  return include.take && member.is_array() && member.get_array().size() >= *include.take;
}

void links_shown::note_read(const load::level& include, const json::value& member) {
  if (!lists_links(*include.relation, member)) return;
  const auto keys = linked_keys(*include.relation, member);
  for (auto& key : keys_outside(keys, by_any)) by_any.push_back(std::move(key));
  if (!is_partial(include, member)) return;
  by_each_part = by_each_part ? keys_outside(keys, keys_outside(keys, *by_each_part)) : keys;
}

json::array related::keys() const {
  return read && read->is_array() ? linked_keys(*relation, *read) : json::array{};
}

json::array related::doubtful() const {
  if (!read || !read->is_array()) return shown.by_any;
  return shown.by_each_part ? keys_outside(shown.by_any, *shown.by_each_part) : json::array{};
}

void related::settle() {
  const auto before = keys();
  read = std::make_shared<const json::value>(std::exchange(wanted, {}).value_or(json::array{}));
  shown.by_any = keys_outside(shown.by_any, keys_outside(before, keys()));
  if (shown.by_each_part)  // The caller knows of those that it added.
    for (auto& added : keys_outside(keys(), before))
      shown.by_each_part->push_back(std::move(added));
}

}  // namespace millrace::work
