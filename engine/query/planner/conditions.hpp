#pragma once

#include "engine/query/planner/analysis.hpp"

// Tests and orders of one document, as parts of a statement. Mandatory predicates, loads and live
// queries use them.
namespace millrace::planner {

/// The rows of a table, for which tests are to be translated.
struct loop_scope {
  const table& from;
  query::slot_id slot;     ///< Of the document.
  std::size_t room = 200;  ///< How many more tests fit in one statement.
};

/// `test` as a condition on the loop's rows, if it has an SQL form.
std::optional<condition> translate(const query::node& test, loop_scope& scope);
std::optional<condition> translate(const comparison& test, loop_scope& scope);

/// `order` as SQL can sort the documents in `slot`, or nothing if it cannot.
std::vector<sort_term> sort_terms(std::span<const query::order_spec> order, query::slot_id slot,
                                  const table& from);

/// If `first` orders by a member that is a time: the order of its index, which is nearly the same.
std::vector<sort_term> near_order(query::order_spec first, query::slot_id slot, const table& from);

}  // namespace millrace::planner
