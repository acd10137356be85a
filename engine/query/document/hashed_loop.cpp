#include "engine/query/document/hashed_loop.hpp"

#include <boost/container_hash/hash.hpp>

#include "engine/json/sort_key.hpp"
#include "engine/query/document/lowered.hpp"
#include "engine/query/phrase.hpp"

namespace millrace::document {
namespace {

using namespace query;

struct hashed_loop {
  phrase items;  // The loop alone.
  std::vector<planner::comparison> keys;

  item current(const frame& run) const { return std::get<item>(run.get(items.fors.front().slot)); }
};

struct hash_table {
  sequence items;
  lease cost;
  std::vector<std::pair<std::size_t, std::size_t>> entries;  // A hash and a place in `items`.
  bool is_usable = false;
};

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

// The hash of each way to take one value for every key. SQL finds a boolean equal to a number.
std::vector<std::size_t> hashes_of(const hashed_loop& loop, frame& run,
                                   function_ref<sequence(const planner::comparison&)> values_of) {
  std::vector<std::size_t> hashes{0};
  for (const auto& key : loop.keys) {
    const auto seeds = std::exchange(hashes, {});
    for (const auto& next : values_of(key)) {
      const auto bytes = next->is_bool() ? sort_key(next->get_bool() ? 1 : 0) : sort_key(*next);
      run.tick(seeds.size());
      for (const auto seed : seeds) boost::hash_combine(hashes.emplace_back(seed), bytes);
    }
  }
  return hashes;
}

std::shared_ptr<hash_table> build_table(const hashed_loop& loop, frame& run) {
  auto table = std::make_shared<hash_table>(sequence{run.memory()}, lease{run.memory()});
  const auto own_values = [&](const planner::comparison& key) { return collect(*key.left, run); };
  table->is_usable = succeeds([&] {
    each_tuple(loop.items, run, [&] {
      for (const auto hash : hashes_of(loop, run, own_values)) {
        table->cost.add(2 * sizeof table->entries.front());
        table->entries.emplace_back(hash, table->items.size());
      }
      table->items.push_back(loop.current(run));
      return true;
    });
  });
  std::ranges::sort(table->entries,
                    [&](const auto& a, const auto& b) { return run.tick(), a < b; });
  return table;
}

// After an error it yields every item, and the query meets the error where it would have.
bool probe(const operands& args, sink out) {
  auto& run = args.run;
  const auto& loop = std::any_cast<const hashed_loop&>(args.applied.prepared);
  auto& kept = run.memo(args.site);
  if (!kept.has_value()) kept = build_table(loop, run);
  const auto& table = *std::any_cast<const std::shared_ptr<hash_table>&>(kept);
  std::vector<std::size_t> hashes;
  const auto outer_values = [&](const planner::comparison& key) {
    return planner::operand_values(key, run);
  };
  if (!table.is_usable || !succeeds([&] { hashes = hashes_of(loop, run, outer_values); }))
    return each_tuple(loop.items, run, [&] { return out(loop.current(run)); });
  std::vector<std::size_t> places;
  for (const auto hash : std::set(hashes.begin(), hashes.end()))
    for (const auto& entry : std::ranges::equal_range(table.entries, hash, {},
                                                      [](const auto& one) { return one.first; }))
      places.push_back(entry.second);
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  return std::ranges::all_of(places, [&](std::size_t place) {
    run.tick();
    return out(table.items.begin()[static_cast<std::ptrdiff_t>(place)]);
  });
}

constexpr operator_def hash_probe{
    .name = "hash join", .takes = {0, any_number}, .count = cardinality::many, .stream = probe};

}  // namespace

expr hashed_source(for_binding loop, std::vector<planner::comparison> keys,
                   const planner::slot_set& reads) {
  const auto source = loop.source;
  return stand_in(hash_probe, hashed_loop{phrase{.fors = {std::move(loop)}}, std::move(keys)},
                  reads, *source);
}

}  // namespace millrace::document
