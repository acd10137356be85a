#pragma once

#include "engine/query/operators/operator.hpp"
#include "engine/query/planner/table.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"
#include "millrace/query.hpp"

// What one statement asks of one table.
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

struct sort_term {
  query::order_spec spec;
  member_path path;
  reader value;
  std::optional<index_column> column;  ///< Set if its order is proven to be the key's.
};

struct scan_plan {
  const table* from;
  sql::fragments columns;  ///< With none, it selects the rowid.
  std::vector<condition> conditions;
  std::vector<sort_term> order;  ///< Rows that tie come by rowid.
  bool only_counts = false;
};

/// A part of a query that runs outside its plan's operators.
struct evaluator_step {
  std::string construct;
  std::string reason;
  std::string doc_path;

  json::object described() const {
    return {{"construct", construct}, {"reason", reason}, {"docPath", doc_path}};
  }
};

/// Throws JD0010.
[[noreturn]] void refuse_residual(const evaluator_step& step);

/// A path as a query would write it.
std::string spell(const member_path& path);

}  // namespace millrace::planner
