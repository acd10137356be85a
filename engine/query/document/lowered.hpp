#pragma once

#include "engine/query/document/items.hpp"
#include "engine/query/optimiser/optimiser.hpp"
#include "engine/query/planner/analysis.hpp"

// A query document, lowered: its own tree, in which each phrase's loops over collections have
// become relational plans. The evaluator runs what is left. It is immutable and shared.
namespace millrace::document {

/// Gives parameters of a plan their values, before each run of it.
struct parameter_source {
  std::function<void(query::frame&, rel::run&, rel::arena&)> set;
  bool is_known_ahead;  ///< Whether it needs no row, so that `explain` can use it.
};

/// A plan whose rows each bind some variables.
struct row_plan {
  std::unique_ptr<const rel::adaptive_plan> plan;
  std::vector<parameter_source> parameters;
  /// The first is yielded as an item, and the others are set in the frame. They take the plan's
  /// result columns in turn.
  std::vector<column_binding> outputs;

  /// The phrase that starts again if a value makes the plan fail. See `first_that_runs`.
  std::optional<std::size_t> phrase;
  bool may_stop_early = false;
  bool counts_as_rows = true;   ///< Against a profile's `maxRows`.
  bool goes_to_caller = false;  ///< Whether nothing holds its items on their way there.

  /// What `explain` says of its scans, and of the equality that finds its rows for an outer tuple.
  json::object scan_notes;
  json::value join;
};

struct lowered_query {
  query::program program;

  /// The query as it was compiled. It runs instead if one of `unpacked` holds an array, which
  /// `$for` would take apart.
  query::program original;
  std::set<const planner::table*> unpacked;

  /// For the scans in either program, by collection as the tree names it, and by id.
  std::map<std::pair<std::string, std::optional<std::size_t>>, std::shared_ptr<const row_plan>>
      plain_scans;

  // What `explain` shows.
  std::vector<std::shared_ptr<const row_plan>> plans;
  std::vector<planner::evaluator_step> residuals;
  std::vector<planner::evaluator_step> later_steps;  ///< These read no extra rows.

  /// Whether its loops stand for one join, whose rows are the results.
  bool only_joins = false;
};

// The operators that lowering adds to the tree.

/// Runs its `std::shared_ptr<const row_plan>`.
extern const query::operator_def rows_of_plan;

/// A plan tests and sorts rows in an order of its own, so it can fail on a value that the query as
/// written would not have reached. Each form of a phrase therefore leaves more to the evaluator
/// than the one before, and takes over when that one's plan fails. Only the evaluator raises
/// errors.
struct phrase_forms {
  std::size_t phrase;
  std::vector<query::expr> forms;
};

/// Runs its `phrase_forms`.
extern const query::operator_def first_that_runs;

/// A call of one of these operators, which runs `prepared` in place of `replaced`.
query::expr stand_in(const query::operator_def& op, std::any prepared,
                     const planner::slot_set& reads, const query::node& replaced);

query::expr variable_at(query::slot_id slot, const query::node& at);

}  // namespace millrace::document
