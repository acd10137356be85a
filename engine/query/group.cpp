#include <algorithm>
#include <deque>

#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/json/sort_key.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/phrase.hpp"

namespace millrace::query {
namespace {

struct group {
  std::string bytes;
  std::vector<item> keys;
  std::vector<running_aggregate> aggregates;
  std::vector<std::shared_ptr<sequence>> collected;
};

class group_table {
public:
  group_table(const grouping& clause, frame& run)
      : clause_{clause}, run_{run}, keys_(clause.keys.size()), cost_{run.memory()} {
    if (clause.keys.empty()) open_group();
  }

  void add_tuple() {
    auto& into = group_of_tuple();
    for (auto& aggregate : into.aggregates) aggregate.feed(run_);
    for (std::size_t i = 0; i < into.collected.size(); ++i)
      each_held(run_.get(clause_.collected[i]), run_, [&](const item& next) {
        into.collected[i]->push_back(next);
        return true;
      });
  }

  bool each(tuple_sink visit) {
    std::vector<const group*> order;
    order.reserve(groups_.size());
    for (const auto& next : groups_) order.push_back(&next);
    if (run_.options().groups_by_key)
      std::ranges::sort(order, [&](const group* a, const group* b) {
        run_.tick();
        return a->bytes < b->bytes;
      });
    return std::ranges::all_of(order, [&](const group* next) {
      bind(*next);
      return visit();
    });
  }

private:
  group& group_of_tuple() {
    bytes_.clear();
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      keys_[i] = single(*clause_.keys[i].value, run_);
      append_group_key(bytes_, keys_[i], run_);
    }
    const auto found = by_bytes_.find(bytes_);
    return found != by_bytes_.end() ? *found->second : open_group();
  }

  group& open_group() {
    constexpr std::size_t bytes_per_part = 160;
    const auto parts = 1 + keys_.size() + clause_.aggregates.size() + clause_.collected.size();
    cost_.add(bytes_.size() + parts * bytes_per_part);
    auto& opened = groups_.emplace_back(group{bytes_});
    for (const auto& key : keys_) {
      const bool respelt = run_.options().groups_by_key && key && key->is_structured();
      opened.keys.push_back(respelt ? run_.own(with_sorted_members(*key)) : run_.detach(key));
    }
    for (const auto& aggregate : clause_.aggregates)
      opened.aggregates.emplace_back(*aggregate.function, *aggregate.argument);
    for (std::size_t i = 0; i < clause_.collected.size(); ++i)
      opened.collected.push_back(std::make_shared<sequence>(run_.memory()));
    by_bytes_.emplace(opened.bytes, &opened);
    return opened;
  }

  void bind(const group& next) {
    for (std::size_t i = 0; i < next.keys.size(); ++i) run_.set(clause_.keys[i].slot, next.keys[i]);
    for (std::size_t i = 0; i < next.aggregates.size(); ++i)
      run_.set(clause_.aggregates[i].slot, next.aggregates[i].outcome(run_));
    for (std::size_t i = 0; i < next.collected.size(); ++i)
      run_.set(clause_.collected[i], next.collected[i]);
  }

  const grouping& clause_;
  frame& run_;
  std::vector<item> keys_;  // Of the tuple in hand, as is `bytes_`.
  std::string bytes_;
  std::deque<group> groups_;
  boost::unordered_flat_map<std::string_view, group*, boost::hash<std::string_view>> by_bytes_;
  lease cost_;
};

}  // namespace

bool each_group(const phrase& clauses, frame& run, tuple_sink visit) {
  group_table groups{*clauses.group, run};
  each_tuple(clauses, run, [&] {
    groups.add_tuple();
    return true;
  });
  return groups.each(visit);
}

}  // namespace millrace::query
