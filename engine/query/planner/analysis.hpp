#pragma once

#include <set>

#include "engine/query/planner/scan_plan.hpp"

// What can be told of a query document's tree without running it.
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

/// Whether no value can make it raise an error.
bool cannot_fail(const query::node& what);

/// Whether it only picks values and arranges them.
bool is_projection(const query::node& what);

/// The first node that rules out evaluating `what` for each row inside a statement, or null.
const query::node* unpushable(const query::node& what, bool untrusted);

/// Whether it only compares values, or looks for a text in them.
bool is_plain_test(const query::node& what);

/// The ways to read `test` as a comparison: as written, and with its sides swapped.
std::vector<comparison> comparisons_in(const query::node& test);

/// The member, if `what` is the instant of one that is a time.
query::expr timed_member(const query::node& what);

/// The items on the right of `test` that can match, with SQL's booleans as numbers.
query::sequence operand_values(const comparison& test, query::frame& run);

/// Whether rows that a test rules out may be left out of the loop.
bool can_narrow(const query::for_binding& loop);

}  // namespace millrace::planner
