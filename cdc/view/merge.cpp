#include "cdc/view/merge.hpp"

#include <algorithm>
#include <cmath>

#include "cdc/bytes.hpp"
#include "cdc/view/row.hpp"
#include "engine/query/aggregate.hpp"

namespace millrace {
namespace {

struct aggregate_state {
  std::int64_t count = 0;
  std::int64_t failures = 0;
  exact_sum sum;
};

struct group_state {
  std::int64_t tuples = 0;
  std::vector<aggregate_state> aggregates;
};

template <class T>
T intact(std::optional<T> field) {
  if (!field) throw error{errc::database, "the stored state of a view is damaged"};
  return *std::move(field);
}

group_state decode(std::string_view bytes) {
  const auto take_count = [&] { return static_cast<std::int64_t>(intact(take_varint(bytes))); };
  group_state state{take_count()};
  while (!bytes.empty())
    state.aggregates.push_back(
        {take_count(), take_count(), intact(exact_sum::from_bytes(intact(take_sized(bytes))))});
  return state;
}

std::string encode(const group_state& state) {
  std::string bytes;
  append_varint(bytes, state.tuples);
  for (const auto& aggregate : state.aggregates) {
    append_varint(bytes, aggregate.count);
    append_varint(bytes, aggregate.failures);
    append_sized(bytes, aggregate.sum.to_bytes());
  }
  return bytes;
}

class group_merger {
public:
  group_merger(sqlite::connection& db, const view_plan& plan, const view_storage& storage)
      : db_{db}, plan_{plan}, storage_{storage}, run_{plan.program} {}

  void merge(std::string_view key, const group_delta& delta) {
    const auto stored = storage_.state(db_, key);
    auto state = stored ? decode(*stored) : group_state{};
    state.aggregates.resize(plan_.aggregates.size());
    state.tuples += delta.tuples;
    for (std::size_t i = 0; i < state.aggregates.size(); ++i)
      add({key, i}, delta.aggregates[i], state.aggregates[i]);
    if (state.tuples == 0 && !plan_.keys.empty()) return storage_.remove_row(db_, key);

    for (std::size_t i = 0; i < plan_.keys.size(); ++i)
      run_.set(plan_.keys[i].slot,
               delta.keys[i] ? query::item::borrow(*delta.keys[i]) : query::item{});
    for (std::size_t i = 0; i < state.aggregates.size(); ++i)
      run_.set(plan_.aggregates[i].slot, outcome({key, i}, state.aggregates[i]));
    const auto row = render_row(plan_, run_, [](const error& failure) { return failure; });
    storage_.put_row(db_, key, row, encode(state));
  }

private:
  static multiset_id failures_of(multiset_id values) {
    return {values.group, values.aggregate, true};
  }

  void add(const multiset_id& values, const aggregate_delta& delta, aggregate_state& state) {
    state.count += delta.count;
    state.sum.merge(delta.sum);
    for (const auto& failure : delta.failures) state.failures += failure.second.weight;
    storage_.add_terms(db_, values, delta.values);
    storage_.add_terms(db_, failures_of(values), delta.failures);
  }

  query::slot_value outcome(const multiset_id& values, const aggregate_state& state) {
    using function = view_aggregate::function;
    const auto& aggregate = plan_.aggregates[values.aggregate];
    if (state.failures > 0)
      return parse_error(storage_.extreme_term(db_, failures_of(values), false));
    if (aggregate.computes == function::count) return query::item::integer(state.count);
    if (aggregate.computes == function::sum) return query::item::copy_number(state.sum.total());
    if (state.count == 0) return query::item{};
    if (aggregate.computes == function::avg)
      return query::item::copy_number(state.sum.mean(state.count));
    return extreme(values, aggregate);
  }

  // The two ends tell the rest: numbers sort before strings, and a NaN, which wins, before both.
  query::slot_value extreme(const multiset_id& values, const view_aggregate& aggregate) {
    auto least = parse_scalar(storage_.extreme_term(db_, values, false));
    auto greatest = parse_scalar(storage_.extreme_term(db_, values, true));
    try {
      check_same_kind(least, greatest, *aggregate.argument);
    } catch (const error& mixed) {
      return mixed;
    }
    const bool has_nan = least.is_double() && std::isnan(least.get_double());
    const bool wants_least = has_nan || aggregate.computes == view_aggregate::function::min;
    return run_.own(std::move(wants_least ? least : greatest));
  }

  sqlite::connection& db_;
  const view_plan& plan_;
  const view_storage& storage_;
  query::frame run_;
};

}  // namespace

void merge(sqlite::connection& db, const view_plan& plan, const view_storage& storage,
           const view_delta& delta) {
  for (const auto& [key, row] : delta.rows) {
    if (row)
      storage.put_row(db, key, *row);
    else
      storage.remove_row(db, key);
  }
  group_merger groups{db, plan, storage};
  for (const auto& [key, group] : delta.groups) groups.merge(key, group);
}

view_delta initial_delta(const view_plan& plan) {
  view_delta delta;
  if (plan.grouped && plan.keys.empty())
    delta.groups[{static_cast<char>(key_space::group)}].aggregates.resize(plan.aggregates.size());
  return delta;
}

}  // namespace millrace
