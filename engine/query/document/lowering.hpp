#pragma once

#include "engine/query/document/lowered.hpp"

namespace millrace::document {

/// What a query is lowered for.
struct lowering_inputs {
  const table_set& tables;
  const planner::query_engine& stored;
  std::string_view collection;  ///< What `$` is, or empty for the store.
  const std::optional<profile>& bounds;
  bool groups_by_key;  ///< As SQL's are, and not in order of first appearance.
};

lowered_query lower(query::program compiled, const lowering_inputs& inputs);

/// What becomes of a node's items.
enum class item_use : std::uint8_t { read, returned, counted, tested };

/// The state of `lower`, which the lowering of each phrase shares.
class lowering {
public:
  lowering(lowered_query& made, const lowering_inputs& inputs);

  /// The lowered form of a node.
  query::expr visit(const query::expr& what, item_use use = item_use::read);

  const collection_model& model_of(const query::scan& which) const;
  const planner::table& table_of(const query::scan& which) const;
  /// What the query reads of the scan's documents.
  planner::member_set members_of(const query::scan& which) const;

  /// Whether `what` can differ between two evaluations in one run.
  bool varies(const query::node& what) const;
  bool is_untrusted() const { return inputs.bounds.has_value(); }

  void residual(std::string construct, std::string reason, const query::node& at);
  void follows(std::string construct, std::string reason, const query::node& at);

  lowered_query& made;
  const lowering_inputs& inputs;
  planner::slot_set varying;  ///< The slots that can take several values in one run.
  std::size_t phrases = 0;
  bool gathers_rows = false;  ///< Whether the query puts rows into an array.

private:
  void survey(const query::node& what);
  void add_plain_scan(const query::scan& which, const query::node& at);
  query::expr lower_node(const query::expr& what, item_use use);
  query::expr lower_call(const query::expr& what, item_use use);
  query::expr as_phrase(const query::expr& what);
  query::expr as_group(const query::call& aggregate, const query::node& at);

  std::vector<planner::member_set> members_;  // By `scan::id`.
  std::map<std::pair<query::expr, item_use>, query::expr> visited_;
};

/// Lowers a phrase, and with it `window` unless that is null: the `$subsequence` or `$head` of it.
query::expr lower_phrase(lowering& within, const query::expr& what, const query::expr& window,
                         item_use use);

}  // namespace millrace::document
