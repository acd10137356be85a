#pragma once

#include <set>

#include "engine/query/planner/plan.hpp"

// What the planner can tell from the shape of a tree.
namespace millrace::planner {

using slot_set = std::set<query::slot_id>;

/// Visits the slots that this node itself binds.
void each_bound_slot(const query::node& what, query::function_ref<void(query::slot_id)> visit);

/// The slots that `what` reads and does not bind.
slot_set free_slots(const query::node& what);

bool intersects(const slot_set& few, const slot_set& many);

/// The parts of a test that must all hold, in the order of their evaluation. `test` may be null.
std::vector<query::expr> conjuncts(const query::expr& test);

/// The inverse of `conjuncts`.
query::expr conjunction(std::vector<query::expr> tests);

/// The path, if `what` is the variable in `slot` or one value within it.
std::optional<member_path> member_of(const query::node& what, query::slot_id slot);

/// Whether no value can make it raise an error, unless reading one of the slots `failing` does.
bool cannot_fail(const query::node& what, const slot_set& failing);

/// Whether it only picks values and arranges them.
bool is_projection(const query::node& what);

/// The first node that rules out evaluating `what` for each row inside a statement, or null.
const query::node* unpushable(const query::node& what, bool untrusted);

/// Whether it only compares values, or looks for a text in them.
bool is_plain_test(const query::node& what);

/// The ways to read `test` as a comparison: as written, and with its sides swapped.
std::vector<comparison> comparisons_in(const query::node& test);

/// A loop over a table, for which tests are to be translated.
struct loop_scope {
  const table& from;
  query::slot_id slot;
  const slot_set& unbound;  ///< What has no value yet when the loop starts, `slot` included.
  const slot_set& varying;  ///< What can differ between two starts of the loop.
  const slot_set& failing;  ///< What may hold an error.
  std::size_t room = 200;   ///< How many more tests fit in one statement.
};

/// `test` as a condition on the loop's rows, if it has an SQL form.
std::optional<condition> translate(const query::node& test, loop_scope& scope);
std::optional<condition> translate(const comparison& test, loop_scope& scope);

/// `order` as SQL can sort the documents in `slot`, or nothing if it cannot.
std::vector<sort_term> sort_terms(std::span<const query::order_spec> order, query::slot_id slot,
                                  const table& from);

/// If `first` orders by a member that is a time: the order of its index, which is nearly the same.
std::vector<sort_term> near_order(query::order_spec first, query::slot_id slot, const table& from);

/// If `group` is one group of minimums and maximums, of members that columns order, those orders.
std::vector<sort_term> ends_of(const query::grouping& group, query::slot_id slot,
                               const table& from);

/// A call of one of the planner's own operators, which runs `prepared` in place of `replaced`.
query::expr stand_in(const query::operator_def& op, std::any prepared, const slot_set& reads,
                     const query::node& replaced);

query::expr variable_at(query::slot_id slot, const query::node& at);

}  // namespace millrace::planner
