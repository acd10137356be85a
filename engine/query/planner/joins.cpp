#include "engine/query/planner/joins.hpp"

#include <algorithm>

#include <boost/container_hash/hash.hpp>

#include "engine/json/sort_key.hpp"
#include "engine/query/phrase.hpp"

namespace millrace::planner {
namespace {

using namespace query;

// Runs `action`, and returns whether no value made it fail.
bool succeeds(function_ref<void()> action) {
  try {
    action();
    return true;
  } catch (const error& failure) {
    if (!is_data_error(failure)) throw;
    return false;
  }
}

struct hash_join {
  phrase items;  // The loop alone.
  comparison key;
};

struct hashed_items {
  sequence items;
  hash_index index;
  bool usable = false;
};

std::shared_ptr<hashed_items> build(const hash_join& join, frame& run) {
  auto built =
      std::make_shared<hashed_items>(hashed_items{sequence{run.memory()}, hash_index{run}});
  built->usable = succeeds([&] {
    each_tuple(join.items, run, [&] {
      const auto number = static_cast<std::int64_t>(built->items.size());
      built->items.push_back(std::get<item>(run.get(join.items.fors.front().slot)));
      return each(*join.key.left, run, [&](const item& key) {
        built->index.add(hash_index::hash(*key), number);
        return true;
      });
    });
  });
  built->index.finish();
  return built;
}

// After an error it yields every item, and the query meets the error where it would have.
bool probe(const operands& args, sink out) {
  auto& run = args.run;
  const auto& join = std::any_cast<const hash_join&>(args.applied.prepared);
  auto& kept = run.memo(args.site);
  if (!kept.has_value()) kept = build(join, run);
  const auto& built = *std::any_cast<const std::shared_ptr<hashed_items>&>(kept);
  std::vector<std::size_t> hashes;
  const auto hash_keys = [&] {
    for (const auto& key : operand_values(join.key, run)) hashes.push_back(hash_index::hash(*key));
  };
  if (!built.usable || !succeeds(hash_keys))
    return each_tuple(join.items, run, [&] {
      const auto next = std::get<item>(run.get(join.items.fors.front().slot));
      return out(next);
    });
  return std::ranges::all_of(built.index.find(std::move(hashes)), [&](std::int64_t number) {
    run.tick();
    return out(built.items.begin()[number]);
  });
}

constexpr operator_def hashed{
    .name = "hash join", .takes = {0, any_number}, .count = cardinality::many, .stream = probe};

}  // namespace

join_graph::join_graph(const phrase& clauses, std::span<const expr> tests, const slot_set& varying,
                       const slot_set& unbound)
    : clauses_{clauses}, tests_{tests.begin(), tests.end()}, varying_{varying} {
  for (std::size_t i = 0; i < tests.size(); ++i)
    for (auto& way : comparisons_in(*tests[i])) {
      if (way.holds != relation::equal || way.spreads) continue;
      auto left = free_slots(*way.left);
      std::erase_if(left, [&](slot_id s) { return !varying.contains(s) && !unbound.contains(s); });
      auto right = free_slots(*way.right.front());
      if (left.size() != 1 || !intersects(right, varying)) continue;
      std::erase_if(right, [&](slot_id slot) { return !unbound.contains(slot); });
      links_.push_back({std::move(way), i, *left.begin(), std::move(right)});
    }
}

slot_set join_graph::bound_before(std::size_t loop) const {
  const auto slots = tuple_slots(
      phrase{.fors = {clauses_.fors.begin(), clauses_.fors.begin() + static_cast<int>(loop)}});
  return {slots.begin(), slots.end()};
}

const join_graph::link* join_graph::find(slot_id own, const slot_set& bound) const {
  const auto found = std::ranges::find_if(links_, [&](const link& one) {
    return one.own == own && std::ranges::includes(bound, one.needs);
  });
  return found == links_.end() ? nullptr : &*found;
}

const join_graph::link* join_graph::direct(std::size_t loop) const {
  return find(clauses_.fors[loop].slot, bound_before(loop));
}

std::optional<comparison> join_graph::implied(std::size_t loop) const {
  auto bound = bound_before(loop);
  std::vector<std::size_t> chain;
  std::vector<const link*> links;
  for (auto next = loop + 1; next < clauses_.fors.size(); ++next) {
    const auto& later = clauses_.fors[next];
    const auto* reached = bound.contains(later.slot) ? nullptr : find(later.slot, bound);
    if (reached == nullptr || !can_narrow(later) || intersects(free_slots(*later.source), varying_))
      continue;
    chain.push_back(next);
    links.push_back(reached);
    bound.insert(later.slot);
    if (const auto* last = find(clauses_.fors[loop].slot, bound))
      return comparison{
          last->test.left, relation::equal, {subquery(*last, chain, links)}, last->test.sql};
    next = loop;  // A loop that was passed over may be reachable now.
  }
  return std::nullopt;
}

// Of the chain, it takes only the loops that lead to `last`.
expr join_graph::subquery(const link& last, const std::vector<std::size_t>& chain,
                          const std::vector<const link*>& links) const {
  phrase values{.result = last.test.right.front()};
  std::vector<expr> tests;
  auto needed = last.needs;
  for (auto i = chain.size(); i-- > 0;) {
    if (!needed.contains(links[i]->own)) continue;
    needed.insert(links[i]->needs.begin(), links[i]->needs.end());
    values.fors.insert(values.fors.begin(), clauses_.fors[chain[i]]);
    tests.push_back(tests_[links[i]->from]);
  }
  values.where = conjunction(std::move(tests));
  return make_node(std::move(values), tests_[last.from]->doc_path);
}

bool can_narrow(const for_binding& loop) {
  return !loop.position && !loop.windows && !loop.allowing_empty;
}

std::size_t hash_index::hash(const json::value& value, std::size_t seed) {
  if (value.is_bool()) return hash(value.get_bool() ? 1 : 0, seed);
  std::string key;
  append_sort_key(key, &value);
  boost::hash_combine(seed, key);
  return seed;
}

void hash_index::add(std::size_t hash, std::int64_t number) {
  cost_.add(2 * sizeof(entries_.front()));
  entries_.emplace_back(hash, number);
}

void hash_index::finish() {
  std::ranges::sort(entries_, [&](const auto& a, const auto& b) {
    run_.tick();
    return a < b;
  });
}

std::vector<std::int64_t> hash_index::find(std::vector<std::size_t> hashes) const {
  const auto sort_unique = [](auto& list) {
    if (!std::ranges::is_sorted(list)) std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
  };
  sort_unique(hashes);
  std::vector<std::int64_t> numbers;
  for (const auto hash : hashes)
    for (auto at = std::ranges::lower_bound(entries_, std::pair{hash, INT64_MIN});
         at != entries_.end() && at->first == hash; ++at)
      numbers.push_back(at->second);
  run_.tick(numbers.size());
  sort_unique(numbers);
  return numbers;
}

sequence operand_values(const comparison& test, frame& run) {
  sequence values{run.memory()};
  const auto add = [&](const item& next) {
    run.tick();
    if (test.sql && next->is_bool())
      values.push_back(item::integer(next->get_bool() ? 1 : 0));
    else if (!test.sql || !next->is_null())
      values.push_back(next);
  };
  for (const auto& operand : test.right)
    each(*operand, run, [&](const item& next) {
      if (!test.spreads || operand->count == cardinality::many || !next->is_array())
        add(next);
      else
        for (const auto& element : next->get_array()) add(next.part(element));
      return true;
    });
  return values;
}

expr hashed_source(for_binding loop, comparison key, const slot_set& reads) {
  const auto source = loop.source;
  return stand_in(hashed, hash_join{phrase{.fors = {std::move(loop)}}, std::move(key)}, reads,
                  *source);
}

}  // namespace millrace::planner
