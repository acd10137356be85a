#pragma once

#include "engine/query/planner/predicates.hpp"
#include "engine/query/planner/shapes.hpp"

namespace millrace::planner {

/// What a query is planned against.
struct planning_inputs {
  const table_map& tables;
  std::string_view collection;  ///< What `$` is, or empty for the store.
  const predicate_set& predicates;
  std::optional<profile> bounds;
};

plan make_plan(query::program compiled, const planning_inputs& inputs);

/// The state of `make_plan`, which the planning of each phrase shares.
class planning {
public:
  planning(plan& made, const planning_inputs& inputs);

  /// The planned form of a node. `is_root` says that its items go straight to the caller.
  query::expr visit(const query::expr& what, bool is_root = false);

  /// The statement that reads all of a scan's visible documents.
  const std::shared_ptr<const scan_plan>& plain(const query::scan& which) const;

  /// Records a statement, and returns the node that runs it.
  query::expr add_scan(scan_plan planned, const slot_set& reads, const query::node& replaced);

  void residual(std::string construct, std::string reason, const query::node& at);
  void follows(std::string construct, std::string reason, const query::node& at);

  bool untrusted() const { return made.bounds.has_value(); }

  plan& made;
  slot_set varying;  ///< The slots that can take several values in one run.
  slot_set failing;  ///< Those that may hold an error in place of a value.

private:
  void survey(const query::node& what, const planning_inputs& inputs,
              const std::vector<member_set>& members);
  query::expr plan_node(const query::expr& what, bool is_root);
  query::expr plan_call(const query::expr& what, bool is_root);
  query::expr as_phrase(const query::expr& what);
  query::expr as_group(const query::call& aggregate, const query::node& at);

  std::map<query::expr, query::expr> visited_;
};

/// Plans a phrase, and with it `window` unless that is null: the `$subsequence` or `$head` of it.
query::expr plan_phrase(planning& within, const query::expr& what, const query::expr& window,
                        bool is_root);

}  // namespace millrace::planner
