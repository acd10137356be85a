#pragma once

#include <optional>
#include <vector>

#include "engine/query/program.hpp"

// An operand is a concatenation over a root if it yields, for each item of the root in turn,
// something that depends on that item alone: the root itself, a path on it, or a phrase over it
// with only `$for`, `$let`, `$as`, `$where` and `$return`. An aggregate of one needs no sequence.
namespace millrace::query {

/// Moves each aggregate of a concatenation over a grouped variable out of `$orderby` and `$return`,
/// into `group->aggregates`. The compiler does this to every phrase with `$groupby`.
void hoist_aggregates(phrase& clauses, program& compiled);

/// The scan whose documents each give rise to their own tuples, whatever the other documents are:
/// the first `$for` is a concatenation over it, with no position, window or `$allowing-empty`.
/// Null if there is none, or the phrase has a `$fold`. Other clauses may hold further scans.
const scan* driving_scan(const phrase& clauses);

struct input_aggregate {
  const operator_def* function;
  scan scanned;
  slot_id document;  ///< The same for every aggregate of a query.
  expr argument;     ///< The share of the document in the slot `document`.
  slot_id slot;
};

struct aggregated_input {
  std::vector<input_aggregate> aggregates;
  program rest;  ///< Reads the aggregates' slots and not the input. Make frames from this one.
};

/// Splits a query that reads its input only through aggregates of concatenations over scans.
/// Returns nothing for any other query, and for one that does not read its input.
std::optional<aggregated_input> hoist_over_input(const program& compiled);

}  // namespace millrace::query
