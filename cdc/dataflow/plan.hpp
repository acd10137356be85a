#pragma once

#include "cdc/dataflow/image_reader.hpp"

// A *circuit* runs a SELECT's plan on changes: each operator takes rows with weights, +1 to add and
// -1 to retract, and gives the changes to its own rows (Budiu and others, "DBSP").
namespace millrace::relational::dataflow {

/// A plan in the form that a circuit runs. It depends only on the query and the schemas, since the
/// stored state depends on it. Threads share it.
struct circuit_plan {
  plan tree;
  column_id order = 0;  ///< Bytes that tell the result's rows apart, and put them in order.
  column_id name = 0;   ///< A row's key in the view's collection.
  bool reads_clock = false;

  struct input {
    std::size_t source;
    image_reader reader;
  };

  std::vector<input> inputs;  ///< One for each scan.
  /// Where, among the shared rows, an operator puts those that it hands to the executor.
  std::size_t given_rows = 0;
  column_id spare = 0;  ///< Above every column of the plan, for an operator's own use.
};

/// Throws MR0003 for a recursion, a parameter, or a reading of the clock that cannot be followed.
std::shared_ptr<const circuit_plan> plan_circuit(plan bound);

// The steps of `plan_circuit`.

/// Gives every operator that depends on the order of its rows one order for them: the one in which
/// a query meets them. Sets `order` and `name`.
void trace_lineage(circuit_plan& made);

/// Orders the joins, and finds their keys.
void arrange_joins(const plan& within, node& root);

/// Moves each comparison that reads the clock to a projection of its own, which is then a timer.
/// Throws MR0003 for any other reading of the clock.
void isolate_clock(plan& within, node& root);

}  // namespace millrace::relational::dataflow
