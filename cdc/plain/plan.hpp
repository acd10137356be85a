#pragma once

#include <limits>
#include <string>
#include <vector>

#include "cdc/dataflow/plan.hpp"
#include "engine/query/frame.hpp"
#include "engine/query/planner/members.hpp"

namespace millrace {

/// One collection's way into a view: each document gives rise to tuples of its own.
struct view_input {
  std::string collection;
  query::expr phrase;                   ///< Its `$for`, `$let`, `$as` and `$where` make the tuples.
  const query::scan* driver;            ///< Where the document enters `phrase`.
  planner::member_set members;          ///< What the query reads of a document.
  std::vector<std::size_t> aggregates;  ///< Those of the plan that its tuples feed.

  /// The loop that takes the documents, if they can be tested before it. One that fails any of
  /// `guards` is passed over, errors and all, just as a statement would filter it out.
  std::optional<query::for_binding> loop;
  std::vector<query::expr> guards;

  /// Whether `loop` is the phrase's own, so that later clauses can read its variable.
  bool loops_over_documents() const {
    return loop && phrase->as<query::phrase>()->fors.front().slot == loop->slot;
  }
};

/// Two expressions that must be equal: one over the tuple so far, and one over the joined row.
struct join_key {
  query::expr left;
  query::expr right;
  bool sql;  ///< Whether they compare by SQL's rules.
};

/// One level of a query's nested loops, after the first.
struct view_step {
  enum class kind { unnest, inner, left, exists };

  kind does;
  query::expr unnested;  ///< For `unnest`, the phrase of its one `$for`. It has nothing below.

  std::size_t input = 0;
  query::slot_id row = 0;   ///< Where the input's phrase, the keys and `test` have the joined row.
  query::slot_id slot = 0;  ///< Where later clauses have it, or for `exists` whether there is one.
  std::vector<join_key> keys;
  query::expr test;                     ///< What a pair must pass besides. May be null.
  std::vector<query::slot_id> carried;  ///< The variables of the tuple so far.
};

struct view_aggregate {
  enum class function { count, sum, avg, min, max, variance, deviation };

  function computes;
  bool distinct;
  query::expr argument;
  query::slot_id slot;
  bool sql = false;  ///< Whether true and 1 are one value, as are false and 0.

  bool ranks() const { return computes == function::min || computes == function::max; }
  bool squares() const { return computes == function::variance || computes == function::deviation; }
  /// Whether it must remember every value, to know what retracting one changes.
  bool keeps_values() const { return ranks() || distinct; }
};

/// A query, taken apart into stages that each handle one weighted change at a time. Threads share
/// it.
struct view_plan {
  query::program original;  ///< For recomputing.

  /// Why the query has to be run again after every change. If it is set, only `original` is.
  std::optional<error> rerun_reason;

  /// If set, it does all the work. `original` and `inputs` then only say what is read.
  std::shared_ptr<const relational::dataflow::circuit_plan> circuit;

  /// Whether a tuple that makes the query fail is left out, rather than failing the answer.
  bool skips_failures = false;

  /// Whether an expired document stays counted. Only a plan that `can_keep` meets one.
  bool keeps_expired = false;

  query::program program;  ///< For the frames in which everything below is evaluated.
  std::vector<view_input> inputs;

  /// With joins, the first input is the outermost loop, and `finish` has the `$let` and `$where`.
  std::vector<view_step> steps;
  query::expr finish;

  bool grouped = false;
  std::vector<query::binding> keys;  ///< With none, there is always exactly one group.
  std::vector<view_aggregate> aggregates;

  std::vector<query::order_spec> order;
  query::expr result;
  std::size_t first = 0;  ///< The window of results to show: from `first` up to `end`.
  std::size_t end = std::numeric_limits<std::size_t>::max();

  bool reads_clock() const { return circuit && circuit->reads_clock; }
  bool has_joins() const { return !steps.empty(); }
  /// Any other plan keeps state by rowid, which SQLite hands out again.
  bool can_keep() const { return !rerun_reason && grouped && !has_joins(); }
  bool has_window() const { return first > 0 || end != std::numeric_limits<std::size_t>::max(); }
  /// Whether its rows are read by their `sort` bytes.
  bool is_sorted() const { return !order.empty() || has_window(); }

  std::vector<std::string> collections() const {
    return {original.collections.begin(), original.collections.end()};
  }
};

/// A program whose work per change would follow its whole input gets a `rerun_reason`: a JD0051.
/// Of the plan, only the window depends on `externals`.
view_plan plan_view(query::program compiled, const json::object& externals = {});

/// Plans a SELECT as a circuit. Throws as `plan_circuit` does.
view_plan plan_view(relational::plan bound);

}  // namespace millrace
