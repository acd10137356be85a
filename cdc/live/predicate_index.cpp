#include "cdc/live/predicate_index.hpp"

#include <algorithm>

#include "engine/invariant.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {

std::string index_key(const json::value& value) {
  if (value.is_bool()) return index_key(value.get_bool() ? 1 : 0);
  std::string key;
  append_sort_key(key, &value);
  return key;
}

void predicate_index::interval_tree::node::update_highest() {
  highest = range->greatest;
  for (const auto* child : {left.get(), right.get()})
    if (child != nullptr) highest = std::max(highest, child->highest);
}

auto predicate_index::interval_tree::join(link low, link high) -> link {
  if (!low) return high;
  if (!high) return low;
  if (low->priority > high->priority) {
    low->right = join(std::move(low->right), std::move(high));
    low->update_highest();
    return low;
  }
  high->left = join(std::move(low), std::move(high->left));
  high->update_highest();
  return high;
}

// Splits the tree into the nodes before `at` and the rest.
auto predicate_index::interval_tree::split(link tree, const node& at) -> std::pair<link, link> {
  if (!tree) return {};
  const bool is_low = tree->order() < at.order();
  auto& inner = is_low ? tree->right : tree->left;
  auto parts = split(std::move(inner), at);
  auto& own_side = is_low ? parts.first : parts.second;
  inner = std::move(own_side);
  tree->update_highest();
  own_side = std::move(tree);
  return parts;
}

void predicate_index::interval_tree::erase(link& tree, const node& like) {
  INVARIANT(tree != nullptr);
  if (tree->order() == like.order()) {
    tree = join(std::move(tree->left), std::move(tree->right));
    return;
  }
  erase(like.order() < tree->order() ? tree->left : tree->right, like);
  tree->update_highest();
}

void predicate_index::interval_tree::add(query_id query, const key_range& range) {
  auto added = std::make_unique<node>(node{&range, query, priorities_(), range.greatest});
  auto [low, high] = split(std::move(root_), *added);
  root_ = join(join(std::move(low), std::move(added)), std::move(high));
  ++size_;
}

void predicate_index::interval_tree::remove(query_id query, const key_range& range) {
  erase(root_, {&range, query});
  --size_;
}

void predicate_index::interval_tree::stab(const node* tree, std::string_view key,
                                          query::function_ref<void(query_id)> visit) {
  if (tree == nullptr || tree->highest < key) return;
  stab(tree->left.get(), key, visit);
  if (key < tree->range->least) return;
  if (key <= tree->range->greatest) visit(tree->query);
  stab(tree->right.get(), key, visit);
}

// Roughly how many other queries a document that passes the test would meet.
std::size_t predicate_index::competing_queries(const range_test& test) const {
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
    unindexed_.insert(query);
    return nullptr;
  }
  const auto& best = *std::ranges::min_element(
      tests, {}, [&](const auto& test) { return competing_queries(test); });
  for (const auto& range : best) {
    auto& member = members_[range.path];
    if (range.is_point())
      member.points[range.least].insert(query);
    else
      member.ranges.add(query, range);
  }
  return &best;
}

void predicate_index::remove(query_id query, const range_test* indexed_by) {
  if (indexed_by == nullptr) {
    unindexed_.erase(query);
    return;
  }
  for (const auto& range : *indexed_by) {
    auto& member = members_[range.path];
    if (!range.is_point()) {
      member.ranges.remove(query, range);
    } else {
      auto& queries = member.points[range.least];
      queries.erase(query);
      if (queries.empty()) member.points.erase(range.least);
    }
    if (member.points.empty() && member.ranges.size() == 0) members_.erase(range.path);
  }
}

void predicate_index::each_match(std::string_view image,
                                 query::function_ref<void(query_id)> visit) {
  for (const auto query : unindexed_) visit(query);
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
