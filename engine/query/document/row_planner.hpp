#pragma once

#include "engine/query/document/lowering.hpp"

namespace millrace::document {

/// Whether a plan can run the loop: it is over a collection, and no position counts its rows.
bool is_table_loop(const query::for_binding& loop);

/// Whether `test` says that a member of the document in `a` equals one of that in `b`.
bool equates_members(const query::node& test, query::slot_id a, query::slot_id b);

/// Builds the relational plan of some neighbouring loops of a phrase, a clause at a time.
class row_planner {
public:
  /// `unbound` is what has no value yet when the first loop starts. Unless `may_evaluate`, the plan
  /// only compares members, which no document can make fail.
  row_planner(lowering& within, planner::slot_set unbound, bool may_evaluate);

  /// Its source is a scan.
  void add_loop(const query::for_binding& loop);

  /// Returns whether the plan now decides `test`. If not, it may still leave out rows that fail it.
  bool add_test(const query::expr& test);

  /// Keeps only the rows of the loop of `slot` whose rowids `listed` yields.
  void keep_rowids(query::slot_id slot, const query::expr& listed);

  // Each does all that is asked and returns true, or does nothing.
  bool add_order(std::span<const query::order_spec> order);
  bool add_groups(const query::grouping& group);

  /// `window` is a `$subsequence` or a `$head`.
  void add_window(const query::expr& window);

  /// Whether the evaluator can work out `tree` for each row, from within the plan.
  bool can_evaluate(const query::node& tree) const;

  /// The plan binds the loops' variables, or else the groups' keys and aggregates.
  row_plan finish(bool keeps_order);
  /// For one loop: the plan yields each rowid, and binds what `keys` read of its document.
  row_plan finish_for_hash(std::span<const planner::comparison> keys);

  json::object notes;  ///< For `row_plan::scan_notes`.

private:
  struct loop {
    query::slot_id slot;
    query::scan documents;
    bool unpacks;
    std::size_t source;
  };

  struct member {
    const loop* of;
    member_path path;
    std::string name;
  };

  struct lowered_test {
    rel::expr tree;
    bool decides;
  };

  // In row_tests.cpp.
  std::optional<lowered_test> lower_test(const query::node& test);
  std::optional<lowered_test> lower_connective(rel::expression::form connective,
                                               const query::call& applied);
  std::optional<lowered_test> lower_comparison(const planner::comparison& test);
  std::optional<lowered_test> narrow_by_time(const planner::comparison& test);
  std::optional<lowered_test> narrow_by_pattern(const query::call& like);
  rel::expr is_among(const rel::expr& column, const planner::comparison& test);
  rel::expr operand(const planner::comparison& test);
  void add_semi_join(const query::node& test);

  std::optional<member> member_at(const query::node& what) const;
  std::optional<planner::index_column> index_of(const member& read) const;
  bool is_known(const query::expr& what) const;
  rel::expr column(const member& read, rel::stored_column::reading how);
  rel::expr rowid_of(const loop& of);
  rel::expr new_parameter(const query::node& standing_for);
  column_binding bind(const loop& of, const planner::member_set& members);
  rel::expr evaluate(const query::expr& tree, bool as_truth);
  rel::expr item_of(const query::expr& tree);
  rel::expr key_of(const query::expr& tree);
  std::optional<rel::aggregate_call> lower_aggregate(const query::hoisted_aggregate& one);
  void note(std::string_view member, std::string_view entry);
  row_plan assemble();

  lowering& within_;
  planner::slot_set unbound_;
  bool may_evaluate_;
  rel::plan plan_;
  row_plan made_;
  std::deque<loop> loops_;
  std::vector<rel::expr> comparisons_;
  std::vector<rel::expr> evaluated_tests_;
  std::vector<std::pair<std::size_t, std::vector<rel::expr>>> semi_joins_;  // By source.
  std::optional<rel::aggregate> groups_;
  rel::sort order_;
  std::uint32_t evaluations_ = 0;
};

}  // namespace millrace::document
