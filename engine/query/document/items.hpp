#pragma once

#include "engine/query/frame.hpp"
#include "engine/query/plan/expression.hpp"

// A query document's items as the values of a plan. A missing item is NULL.
namespace millrace::document {

namespace rel = relational;

/// Throws JQ2001 for what no value can hold, such as an infinity.
rel::value value_of(const json::value& item, rel::arena& memory);

/// A variable whose value comes from some columns of a plan.
struct column_binding {
  query::slot_id slot = 0;
  /// The first columns are these members. If one more follows, it is the value itself, or else an
  /// object of the other members.
  std::vector<std::string> members;
  std::vector<rel::expr> columns;
  /// If not, nothing sees the order of the members.
  bool is_whole = false;

  bool is_one_column() const { return members.empty() && columns.size() == 1; }

  /// `values` are those of `columns`. It reuses what `into` holds from the row before.
  void read(std::span<const rel::value> values, json::value& into) const;
};

/// Has the evaluator work out `tree` in each row, as a truth or else as one item. `number` is
/// unique in the plan.
rel::expr evaluated(query::expr tree, std::vector<column_binding> variables, bool as_truth,
                    std::uint32_t number);

// What the language of documents means beyond SQL's operators.

/// Unless `=` has equated a boolean and a number.
extern const rel::function both_or_neither_boolean;
/// For two numbers or two strings, which alone have an order.
extern const rel::function have_an_order;
extern const rel::function items_differ;
/// Makes a boolean something that no number equals.
extern const rel::function apart_from_numbers;
/// False only for a string that does not start with the second argument.
extern const rel::function may_start_with;

// Each passes on its argument, or throws JQ2001.
extern const rel::function checked_number;
extern const rel::function checked_key;  ///< For numbers in all rows, or strings in all.

}  // namespace millrace::document
