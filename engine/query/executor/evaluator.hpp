#pragma once

#include "engine/query/executor/run.hpp"
#include "millrace/error.hpp"

// Expressions, a batch at a time. What they make lies in the lane's scratch memory. A part of an
// expression is evaluated only in the rows that need it.
namespace millrace::relational {

/// `rows` is not empty.
column_view evaluate(const expression& tree, lane& in, selection rows);

/// The value of a tree that reads no column. It lasts as long as the lane.
value constant_of(const expression& tree, lane& in);

/// The rows in which every test is true.
selection keep_true(std::span<const expr> tests, lane& in, selection rows);

/// The value of `tree_of` each item.
template <class Items, class Tree = std::identity>
std::span<column_view> evaluate_each(const Items& items, lane& in, selection rows,
                                     Tree tree_of = {}) {
  const std::span views{in.scratch.allocate<column_view>(items.size()), items.size()};
  for (auto view = views.begin(); const auto& item : items)
    *view++ = evaluate(*std::invoke(tree_of, item), in, rows);
  return views;
}

/// The values that an IN tests against in `row`. `lists` holds its operands but the first.
void each_candidate(const expression& among, std::span<const column_view> lists, std::uint32_t row,
                    lane& in, function_ref<void(value)> visit);

/// The rows for which `passes` holds.
selection keep_if(selection rows, arena& memory, const auto& passes) {
  auto* kept = memory.allocate<std::uint32_t>(rows.size());
  std::size_t count = 0;
  for (const auto row : rows) {
    kept[count] = row;
    count += passes(row) ? 1 : 0;
  }
  return {kept, count};
}

/// Rethrows the error in hand, with `place` if a value caused it and it has none yet.
[[noreturn]] void rethrow_at(const error& failure, const std::string& place);

/// Runs `action`, and gives a value's error this place in the query.
decltype(auto) placed(const std::string& place, const auto& action) {
  try {
    return action();
  } catch (const error& failure) {
    rethrow_at(failure, place);
  }
}

}  // namespace millrace::relational
