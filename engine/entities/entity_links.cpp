#include <algorithm>

#include "engine/documents/table_set.hpp"

// The parts of `document_table` that check and add the links that a write lists.
namespace millrace {
namespace {

// Whether the finding says only that one of `lists` lacks items.
bool misses_items(const json::value& finding, std::span<const std::string> lists) {
  const auto has = [&](const char* member, const std::string& text) {
    const auto* found = resolve(finding, pointer{member});
    return found != nullptr && *found == json::value(text);
  };
  return (has("keyword", "minItems") || has("keyword", "contains") ||
          has("keyword", "minContains")) &&
         std::ranges::any_of(
             lists, [&](const std::string& name) { return has("path", child_pointer("", name)); });
}

}  // namespace

link_lists document_table::links_in(const json::object& listed) const {
  link_lists links;
  for (const auto& member : listed) {
    const auto* relation = model_.find_relation(member.key());
    links.emplace_back(relation, linked_keys(*relation, member.value()));
  }
  return links;
}

void document_table::validate_links(json::value document, const json::object& listed,
                                    std::span<const std::string> parts) const {
  if (!validator_) return;
  const auto findings = [&] {
    auto all = validator_(document);
    const auto is_excused = [&](const json::value& one) { return misses_items(one, parts); };
    all.erase(std::remove_if(all.begin(), all.end(), is_excused), all.end());
    return all;
  };
  auto& members = document.get_object();
  for (auto& [relation, keys] : links_in(listed)) members[relation->name] = std::move(keys);
  if (findings().empty()) return;
  for (const auto& member : listed) members[member.key()] = member.value();
  refuse_if_any(findings(), document);
}

write_result document_table::apply_linked(sqlite::connection& db, const row_write& write) const {
  db.run("SAVEPOINT links");
  try {
    auto result = apply_action(db, write);
    const auto* stores = std::get_if<row_write::store_row>(&write.action);
    bool linked = false;
    if (result.changed || stores == nullptr || stores->conflict == if_exists::replace)
      for (const auto& [relation, targets] : write.links)
        for (const auto& target : targets) {
          const auto& join = siblings_.at(relation->through);
          const auto link = link_document(*relation, write.key_after(result), target);
          linked |= join.apply(db, join.prepare_store(link, if_exists::ignore)).changed;
        }
    // New links raise the version, or saving a copy from before them would remove them.
    if (linked && !result.changed && model_.version) raise_version(db, write.key);
    db.run("RELEASE links");
    return result;
  } catch (...) {
    if (db.in_transaction()) db.execute("ROLLBACK TO links; RELEASE links");
    throw;
  }
}

}  // namespace millrace
