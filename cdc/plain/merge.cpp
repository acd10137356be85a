#include "cdc/plain/merge.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "cdc/plain/row.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/values/stored_numbers.hpp"

namespace millrace {
namespace {

struct aggregate_state {
  std::int64_t count = 0;  // Of different values, if the aggregate keeps them.
  std::int64_t failures = 0;
  exact_sum sum;
  exact_sum squares;
};

struct group_state {
  std::int64_t tuples = 0;
  std::vector<aggregate_state> aggregates;
};

using relational::intact;

group_state decode_state(std::string_view bytes) {
  const auto take_count = [&] { return static_cast<std::int64_t>(intact(take_varint(bytes))); };
  const auto take_sum = [&] { return intact(exact_sum::from_bytes(intact(take_sized(bytes)))); };
  group_state state{take_count()};
  while (!bytes.empty())
    state.aggregates.push_back({take_count(), take_count(), take_sum(), take_sum()});
  return state;
}

std::string encode_state(const group_state& state) {
  std::string bytes;
  append_varint(bytes, state.tuples);
  for (const auto& aggregate : state.aggregates) {
    append_varint(bytes, aggregate.count);
    append_varint(bytes, aggregate.failures);
    append_sized(bytes, aggregate.sum.to_bytes());
    append_sized(bytes, aggregate.squares.to_bytes());
  }
  return bytes;
}

// Its key, or a list of its keys.
json::value group_name(const group_delta& group) {
  json::array names;
  for (const auto& key : group.keys)
    names.push_back(key.value_or(json::object{{"$missing", true}}));
  if (names.size() == 1) return std::move(names.front());
  return names;
}

class merger {
public:
  merger(const view_plan& plan, const view_storage& storage, row_listener changed,
         query::run_options options)
      : plan_{plan}, storage_{storage}, changed_{changed}, run_{plan.program, std::move(options)} {}

  void set_row(std::string_view key, const std::optional<view_storage::entry>& before,
               const std::optional<view_row>& after, std::string_view state = {}) {
    const bool same_row = before ? before->row == after : !after;
    if (after && (!same_row || before->state != state)) storage_.put_row(key, *after, state);
    if (before && !after) storage_.remove_row(key);
    if (!same_row) changed_(key, before ? &before->row : nullptr, after ? &*after : nullptr);
  }

  void merge_group(std::string_view key, const group_delta& delta) {
    const auto stored = storage_.find(key);
    auto state = stored ? decode_state(stored->state) : group_state{};
    state.aggregates.resize(plan_.aggregates.size());
    state.tuples += delta.tuples;
    for (std::size_t i = 0; i < state.aggregates.size(); ++i)
      add({key, i}, delta.aggregates[i], state.aggregates[i]);
    if (state.tuples == 0 && !plan_.keys.empty()) return set_row(key, stored, std::nullopt);

    for (std::size_t i = 0; i < plan_.keys.size(); ++i)
      run_.set(plan_.keys[i].slot,
               delta.keys[i] ? query::item::borrow(*delta.keys[i]) : query::item{});
    for (std::size_t i = 0; i < state.aggregates.size(); ++i)
      run_.set(plan_.aggregates[i].slot, outcome({key, i}, state.aggregates[i]));
    const auto name = group_name(delta);
    const auto blame = [&](const error& failure) {
      if (failure.details().key || plan_.keys.empty()) return failure;
      return error{
          failure.code(),
          fmt::format("the query fails on the group {}: {}", excerpt(name), failure.reason()),
          failure.details()};
    };
    set_row(key, stored, render_row(plan_, run_, name, blame), encode_state(state));
  }

private:
  static multiset_id failures_of(multiset_id values) {
    return {values.group, values.aggregate, multiset_id::part::failures};
  }

  void add(const multiset_id& values, const aggregate_delta& delta, aggregate_state& state) {
    const auto& aggregate = plan_.aggregates[values.aggregate];
    state.count += delta.count;
    state.sum.merge(delta.sum);
    state.squares.merge(delta.squares);
    for (const auto& [term, change] : delta.values) {
      if (change.weight == 0) continue;
      const auto before = storage_.add_term(values, term, change);
      const int arrived = (before == 0 ? 1 : 0) - (before + change.weight == 0 ? 1 : 0);
      state.count += arrived;
      if (aggregate.distinct && aggregate.computes != view_aggregate::function::count)
        state.sum.add(parse_scalar(change.value), arrived);
    }
    // Even with no weight: a document that still fails may now fail in other words.
    for (const auto& [term, change] : delta.failures) {
      storage_.add_term(failures_of(values), term, change);
      state.failures += change.weight;
    }
    if (!delta.expired.empty()) keep_ends(values, delta.expired, state);
  }

  // Of the values that can never be retracted, only the two ends can still decide the outcome.
  void keep_ends(const multiset_id& values, const multiset_delta& newly, aggregate_state& state) {
    const multiset_id ends{values.group, values.aggregate, multiset_id::part::expired};
    auto expired = storage_.terms(ends);
    for (const auto& [term, held] : expired) storage_.add_term(ends, term, {-held.weight});
    for (const auto& [term, change] : newly)
      expired.try_emplace(term, term_delta{0, change.value}).first->second.weight += change.weight;
    for (const auto& [term, held] : expired) {
      const bool stays = term == expired.begin()->first || term == expired.rbegin()->first;
      if (stays) storage_.add_term(ends, term, {1, held.value});
      const auto spare = held.weight - (stays ? 1 : 0);
      if (spare > 0 && storage_.add_term(values, term, {-spare, held.value}) == spare)
        --state.count;
    }
  }

  query::slot_value outcome(const multiset_id& values, const aggregate_state& state) {
    using function = view_aggregate::function;
    const auto& aggregate = plan_.aggregates[values.aggregate];
    if (state.failures > 0) return parse_error(storage_.extreme_term(failures_of(values), false));
    if (aggregate.computes == function::count) return query::item::integer(state.count);
    if (aggregate.computes == function::sum) return query::item::copy_number(state.sum.total());
    if (aggregate.squares())
      return query::spread_of(state.count, state.sum, state.squares,
                              aggregate.computes == function::deviation);
    if (state.count == 0) return query::item{};
    if (aggregate.computes == function::avg)
      return query::item::copy_number(state.sum.mean(state.count));
    return extreme(values, aggregate);
  }

  // The two ends tell the rest: numbers sort before strings, and a NaN, which wins, before both.
  query::slot_value extreme(const multiset_id& values, const view_aggregate& aggregate) {
    auto least = parse_scalar(storage_.extreme_term(values, false));
    auto greatest = parse_scalar(storage_.extreme_term(values, true));
    try {
      check_same_kind(least, greatest, *aggregate.argument);
    } catch (const error& mixed) {
      return mixed;
    }
    const bool has_nan = least.is_double() && std::isnan(least.get_double());
    const bool wants_least = has_nan || aggregate.computes == view_aggregate::function::min;
    return run_.own(std::move(wants_least ? least : greatest));
  }

  const view_plan& plan_;
  const view_storage& storage_;
  row_listener changed_;
  query::frame run_;
};

}  // namespace

void merge(const view_plan& plan, const view_storage& storage, const view_delta& delta,
           row_listener changed, query::run_options options) {
  storage.circuit_state().apply(delta.state);
  if (delta.rows.empty() && delta.groups.empty()) return;
  merger into{plan, storage, changed, std::move(options)};
  for (const auto& [key, row] : delta.rows) into.set_row(key, storage.find(key), row);
  for (const auto& [key, group] : delta.groups) into.merge_group(key, group);
}

std::int64_t tuples_in(std::string_view group) {
  return decode_state(group).tuples;
}

view_delta initial_delta(const view_plan& plan) {
  view_delta delta;
  if (plan.grouped && plan.keys.empty())
    delta.groups[{static_cast<char>(key_space::group)}].aggregates.resize(plan.aggregates.size());
  return delta;
}

}  // namespace millrace
