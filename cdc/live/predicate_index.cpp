#include "cdc/live/predicate_index.hpp"

#include <algorithm>

#include "engine/json/sort_key.hpp"
#include "engine/sqlite/jsonb.hpp"

namespace millrace {

std::string index_key(const json::value& value) {
  if (value.is_bool()) return index_key(value.get_bool() ? 1 : 0);
  std::string key;
  append_sort_key(key, &value);
  return key;
}

void predicate_index::interval_tree::add(query_id query, const key_range& range) {
  const auto by_least = [](const node& one) -> const std::string& { return one.range->least; };
  nodes_.insert(std::ranges::upper_bound(nodes_, range.least, {}, by_least), {&range, query, {}});
  measured_ = false;
}

void predicate_index::interval_tree::remove(query_id query, const key_range& range) {
  std::erase_if(nodes_, [&](const node& one) { return one.query == query && one.range == &range; });
  measured_ = false;
}

std::string_view predicate_index::interval_tree::measure(std::span<node> subtree) {
  if (subtree.empty()) return {};
  const auto middle = subtree.size() / 2;
  return subtree[middle].highest =
             std::max({std::string_view{subtree[middle].range->greatest},
                       measure(subtree.first(middle)), measure(subtree.subspan(middle + 1))});
}

void predicate_index::interval_tree::stab(std::string_view key,
                                          query::function_ref<void(query_id)> visit) {
  if (!std::exchange(measured_, true)) measure(nodes_);
  stab(nodes_, key, visit);
}

void predicate_index::interval_tree::stab(std::span<const node> subtree, std::string_view key,
                                          query::function_ref<void(query_id)> visit) const {
  const auto middle = subtree.size() / 2;
  if (subtree.empty() || subtree[middle].highest < key) return;
  stab(subtree.first(middle), key, visit);
  if (key < subtree[middle].range->least) return;
  if (key <= subtree[middle].range->greatest) visit(subtree[middle].query);
  stab(subtree.subspan(middle + 1), key, visit);
}

// Roughly how many other queries a document that passes the test would meet.
std::size_t predicate_index::crowd(const range_test& test) const {
  std::size_t others = 0;
  for (const auto& range : test) {
    others += range.is_point() ? 0 : 1;
    const auto member = members_.find(range.path);
    if (member == members_.end()) continue;
    if (!range.is_point())
      others += member->second.ranges.size();
    else if (const auto found = member->second.points.find(range.least);
             found != member->second.points.end())
      others += found->second.size();
  }
  return others;
}

const range_test* predicate_index::add(query_id query, const std::vector<range_test>& tests) {
  if (tests.empty()) {
    unfiled_.insert(query);
    return nullptr;
  }
  const auto& best =
      *std::ranges::min_element(tests, {}, [&](const auto& test) { return crowd(test); });
  for (const auto& range : best) {
    auto& member = members_[range.path];
    if (range.is_point())
      member.points[range.least].insert(query);
    else
      member.ranges.add(query, range);
  }
  return &best;
}

void predicate_index::remove(query_id query, const range_test* filed_under) {
  if (filed_under == nullptr) return void(unfiled_.erase(query));
  for (const auto& range : *filed_under) {
    auto& member = members_[range.path];
    if (!range.is_point()) {
      member.ranges.remove(query, range);
    } else if (auto& queries = member.points[range.least]; queries.erase(query), queries.empty()) {
      member.points.erase(range.least);
    }
    if (member.points.empty() && member.ranges.size() == 0) members_.erase(range.path);
  }
}

void predicate_index::each_match(std::string_view image,
                                 query::function_ref<void(query_id)> visit) {
  for (const auto query : unfiled_) visit(query);
  for (auto& [path, member] : members_) {
    const auto value = jsonb::decode_at(image, path);
    if (!value) continue;
    const auto key = index_key(*value);
    if (const auto found = member.points.find(key); found != member.points.end())
      for (const auto query : found->second) visit(query);
    member.ranges.stab(key, visit);
  }
}

}  // namespace millrace
