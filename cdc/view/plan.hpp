#pragma once

#include <limits>
#include <string>
#include <vector>

#include "engine/query/program.hpp"

namespace millrace {

/// One collection's way into a view: each document gives rise to tuples of its own.
struct view_input {
  std::string collection;
  query::expr phrase;                   ///< Its `$for`, `$let`, `$as` and `$where` make the tuples.
  const query::scan* driver;            ///< Where the document enters `phrase`.
  std::vector<std::size_t> aggregates;  ///< Those of the plan that its tuples feed.
};

struct view_aggregate {
  enum class function { count, sum, avg, min, max };

  function computes;
  query::expr argument;
  query::slot_id slot;

  /// Whether it must remember every value, to find the next best when the best is retracted.
  bool ranks() const { return computes == function::min || computes == function::max; }
};

/// A query, taken apart into stages that each handle one weighted change at a time. Threads share
/// it.
struct view_plan {
  query::program original;  ///< For recomputing.
  query::program program;   ///< For the frames in which everything below is evaluated.

  std::vector<view_input> inputs;

  bool grouped = false;
  std::vector<query::binding> keys;  ///< With none, there is always exactly one group.
  std::vector<view_aggregate> aggregates;

  std::vector<query::order_spec> order;
  query::expr result;
  std::size_t first = 0;  ///< The window of results to show: from `first` up to `end`.
  std::size_t end = std::numeric_limits<std::size_t>::max();

  std::vector<std::string> collections() const;
};

/// Throws JD0051, with the reason, for a query whose work per change would follow its whole input.
view_plan plan_view(query::program compiled);

}  // namespace millrace
