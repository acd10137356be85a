#pragma once

#include "engine/query/planner/shapes.hpp"

// Loops run in the order written, which is the order of the answer. An equality lets an inner loop
// look its rows up: in a stored index, or in a hash that the run builds once.
namespace millrace::planner {

/// Finds the equalities that tie a phrase's loops to what is bound before them.
class join_graph {
public:
  /// `tests` are conjuncts of the phrase's `$where`. `unbound` is what its clauses bind.
  join_graph(const query::phrase& clauses, std::span<const query::expr> tests,
             const slot_set& varying, const slot_set& unbound);

  struct link {
    comparison test;   ///< Its left side reads one loop's item, and its right side varies.
    std::size_t from;  ///< The position in `tests`.
    query::slot_id own;
    slot_set needs;  ///< What the right side reads of the phrase's own slots.
  };

  /// An equality whose right side is known when `loop` starts.
  const link* direct(std::size_t loop) const;

  /// For a loop that is tied to the earlier ones only through later ones: an equality, implied by
  /// the others, whose right side is a subquery over those.
  std::optional<comparison> implied(std::size_t loop) const;

private:
  slot_set bound_before(std::size_t loop) const;
  const link* find(query::slot_id own, const slot_set& bound) const;
  query::expr subquery(const link& last, const std::vector<std::size_t>& chain,
                       const std::vector<const link*>& links) const;

  const query::phrase clauses_;
  std::vector<query::expr> tests_;
  const slot_set& varying_;
  std::vector<link> links_;
};

/// Whether rows that a test rules out may be left out of the loop.
bool can_narrow(const query::for_binding& loop);

/// Numbers, filed under the hashes of values.
class hash_index {
public:
  explicit hash_index(query::frame& run) : run_{run}, cost_{run.memory()} {}

  /// Equal for values that a query or SQL finds equal. `seed` chains the parts of a key.
  static std::size_t hash(const json::value& value, std::size_t seed = 0);

  void add(std::size_t hash, std::int64_t number);
  void finish();

  /// After `finish`: the numbers under any of `hashes`, each once, in ascending order.
  std::vector<std::int64_t> find(std::vector<std::size_t> hashes) const;

private:
  query::frame& run_;
  query::lease cost_;
  std::vector<std::pair<std::size_t, std::int64_t>> entries_;
};

/// The items on the right of `test` that can match, with SQL's booleans as numbers.
query::sequence operand_values(const comparison& test, query::frame& run);

/// A source for `loop`, whose own does not vary, that yields only the items for which `key` may
/// hold. They are already unpacked.
query::expr hashed_source(query::for_binding loop, comparison key, const slot_set& reads);

}  // namespace millrace::planner
