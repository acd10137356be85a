#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/query/tree.hpp"

namespace millrace::query {

inline constexpr std::size_t bounded_pattern_work = std::size_t{1} << 23;

struct limits {
  std::optional<std::size_t> sequence_items;  ///< Of a phrase or a `$fold`: JQ2009.
  std::optional<std::size_t> result_items;    ///< Of the whole query: JQ2009.
  std::optional<std::size_t> steps;           ///< Nodes evaluated in a frame: JQ2009.
  std::optional<std::size_t> depth;           ///< Of nested expressions, when compiling: JQ0011.

  /// What a run may hold at one time in built values, groups, sorts and sequences: JQ2009.
  std::size_t memory_bytes = std::size_t{1} << 30;

  /// A pattern's size in RE2 instructions times the bytes of its text: JQ2009. One match cannot be
  /// interrupted, so this bounds how far a run overshoots a deadline. If unset, a query whose
  /// `steps` are limited gets `bounded_pattern_work`, and any other has no bound.
  std::optional<std::size_t> pattern_work;
};

struct external {
  std::string name;
  slot_id slot;
  std::string hint;  ///< Ends the message if it is not passed, with a variable that may be meant.
};

/// A compiled query. Copies share the tree, and any number of threads may run one at once.
struct program {
  expr root;
  std::size_t slots = 0;            ///< Every `slot_id` in the tree is below this.
  std::size_t scans = 0;            ///< Every `scan::id` is below this.
  std::vector<external> externals;  ///< In order of first use.
  query::limits limits;

  // The names that the document uses.
  std::set<std::string> operators;
  std::set<std::string> collections;  ///< Only of a store.

  slot_id new_slot() { return slots++; }
};

}  // namespace millrace::query
