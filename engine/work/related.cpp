#include "engine/work/related.hpp"

#include "engine/json/sort_key.hpp"

namespace millrace::work {
namespace {

bool may_lack_some(const load::level& include, const json::value& member) {
  const auto& rows = include.rows.scan();
  if (include.counts || include.skip > 0 || !rows.conditions.empty() || rows.callback) return true;
  return include.take && member.is_array() && member.get_array().size() >= *include.take;
}

}  // namespace

json::array keys_outside(const json::array& keys, const json::array& others) {
  std::set<std::string> seen;
  for (const auto& key : others) seen.insert(sort_key(key));
  json::array rest;
  for (const auto& key : keys)
    if (seen.insert(sort_key(key)).second) rest.push_back(key);
  return rest;
}

json::array related::keys() const {
  return read && read->is_array() ? linked_keys(*relation, *read) : json::array{};
}

void related::note_read(const load::level& include, frozen member, std::uint64_t by_load) {
  const bool had_list = relation->kind == relation_kind::many_to_many && read && read->is_array();
  const auto before = had_list ? keys() : json::array{};
  const bool was_partial = std::exchange(partial, may_lack_some(include, *member));
  read = std::move(member);
  load = by_load;
  const auto doubt = [&](const json::array& shown, const json::array& part) {
    for (auto& key : keys_outside(keys_outside(shown, part), doubtful))
      doubtful.push_back(std::move(key));
  };
  if (had_list && partial) doubt(before, keys());
  if (had_list && was_partial) doubt(keys(), before);
}

}  // namespace millrace::work
