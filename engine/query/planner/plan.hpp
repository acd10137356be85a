#pragma once

#include "engine/query/operators/operator.hpp"
#include "engine/query/planner/table.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"
#include "millrace/query.hpp"

// A plan is the query's own tree, in which `fetch` operators stand in for scans and for the clauses
// that their statements take over. The evaluator runs the rest. It is immutable and shared.
namespace millrace::planner {

enum class relation { exists, equal, not_equal, less, at_most, greater, at_least, starts_with };

inline bool is_upward(relation holds) {
  return holds == relation::greater || holds == relation::at_least;
}

inline bool is_downward(relation holds) {
  return holds == relation::less || holds == relation::at_most;
}

inline bool is_range(relation holds) {
  return is_upward(holds) || is_downward(holds);
}

inline sql::comparator comparator_of(relation holds) {
  switch (holds) {
    case relation::not_equal: return sql::comparator::not_equal;
    case relation::less: return sql::comparator::less;
    case relation::at_most: return sql::comparator::at_most;
    case relation::greater: return sql::comparator::greater;
    case relation::at_least: return sql::comparator::at_least;
    default: return sql::comparator::equal;
  }
}

/// Holds if `left` is in the relation with some item of `right`.
struct comparison {
  query::expr left;
  relation holds;
  std::vector<query::expr> right;
  bool sql = false;      ///< Null is missing, booleans are 0 and 1, and all kinds are in one order.
  bool spreads = false;  ///< Whether an operand that is one array stands for its elements.
};

/// A test of a row that SQLite can make.
struct condition {
  enum class form { test, all, any, negation };

  form shape = form::test;
  std::vector<condition> parts;

  comparison test;
  member_path path;  ///< Of `test.left`.
  reader value;
  std::optional<index_column> column;

  /// If not, it only narrows the search through an index, and the test stays in the query.
  bool decides = true;
  /// Whether its operands change from one run of the statement to the next.
  bool varies = false;
  /// Whether it is an equality through which the statement finds rows for an outer tuple.
  bool joins() const { return shape == form::test && test.holds == relation::equal && varies; }

  bool uses_index() const {
    switch (shape) {
      case form::all: return std::ranges::any_of(parts, &condition::uses_index);
      case form::any: return std::ranges::all_of(parts, &condition::uses_index);
      case form::negation: return false;
      default: return column && column->leads;
    }
  }
};

/// The SQL of a condition that has parts, from what `write` gives for each.
inline std::string combine(const condition& whole,
                           query::function_ref<std::string(const condition&)> write) {
  sql::fragments parts;
  parts.reserve(whole.parts.size());
  for (const auto& part : whole.parts) parts.push_back(write(part));
  if (whole.shape == condition::form::negation) return sql::negation(parts.front());
  return whole.shape == condition::form::all ? sql::all_of(parts) : sql::any_of(parts);
}

/// Values that are read from each row into slots, for expressions that run inside the statement.
struct row_slots {
  struct entry {
    query::slot_id slot;
    member_path path;
    reader value;
    std::size_t first_column;
  };

  std::vector<entry> entries;
  std::vector<std::string> columns;
};

struct sort_term {
  query::order_spec spec;
  member_path path;
  reader value;
  std::optional<index_column> column;  ///< Set if its order is proven to be the key's.
};

/// One statement, which is run each time that its loop starts.
struct scan_plan {
  enum class output {
    documents,
    results,     ///< Documents that nothing reads on their way to the caller.
    count,       ///< One item: how many rows there are.
    aggregates,  ///< For each row, `aggregated` in the frame, from within an aggregate function.
  };

  const table* from;
  member_set members;
  reader documents;

  std::vector<condition> conditions;
  /// Those of `conditions` to look up in an index that the run builds, for want of a stored one.
  std::vector<std::size_t> hashed;

  /// A test that SQLite calls for the rows that pass `conditions`, with `tested` in the frame.
  query::expr callback;
  row_slots tested;

  std::vector<sort_term> order;
  query::expr window;  ///< The `$subsequence` or `$head` whose bounds apply, or null.

  output yields = output::documents;
  row_slots aggregated;
  bool grouped = false;
  /// If set, the aggregates need only the first row with a value in each of these orders.
  std::vector<sort_term> ends;
};

/// Work on rows that is left to the evaluator.
struct evaluator_step {
  std::string construct;
  std::string reason;
  std::string doc_path;
  bool residual;  ///< False for what follows the statements at no cost in rows read.
};

/// Throws JD0010.
[[noreturn]] void refuse_residual(const evaluator_step& step);

struct plan {
  query::program program;

  /// The query as compiled. It runs instead if a parameter is missing, or if one of `unpacked`
  /// holds an array, which `$for` would take apart.
  query::program unplanned;
  std::vector<const table*> unpacked;

  /// For the scans in either program, by collection as the tree names it, and by id.
  std::map<std::pair<std::string, std::optional<std::size_t>>, std::shared_ptr<const scan_plan>>
      plain_scans;

  bool groups_by_key = false;  ///< As SQL's are, in SQLite and in views.
  std::optional<profile> bounds;
  std::vector<std::shared_ptr<const scan_plan>> scans;  ///< Those of `program`.
  std::vector<evaluator_step> steps;

  bool gathers_rows = false;  ///< Whether it puts what a statement gives into an array.

  /// The profile's bound on one statement. A join's stand for one, whose rows are the results.
  std::optional<std::size_t> max_fetched() const {
    const bool only_joins = scans.size() > 1 && first_residual() == nullptr && !gathers_rows;
    return bounds && !only_joins ? std::optional{bounds->max_rows} : std::nullopt;
  }

  const evaluator_step* first_residual() const {
    const auto found = std::ranges::find(steps, true, &evaluator_step::residual);
    return found == steps.end() ? nullptr : &*found;
  }
};

/// A path as a query would write it.
std::string spell(const member_path& path);

}  // namespace millrace::planner
