#pragma once

#include <map>
#include <memory>

#include <boost/container/flat_set.hpp>

#include "engine/query/function_ref.hpp"
#include "engine/query/functions/function.hpp"

namespace millrace::relational {

using query::function_ref;

/// Each column in a plan has a number of its own, wherever it is read.
using column_id = std::uint32_t;
using column_set = boost::container::flat_set<column_id>;

struct expression;
using expr = std::shared_ptr<const expression>;

/// An immutable tree that gives one value for each row.
struct expression {
  enum class form : std::uint8_t {
    column,
    constant,
    parameter,
    subquery,  ///< The first value of one of the plan's `shared` rows, which read no outer column.
    call,
    all,     ///< AND
    any,     ///< OR
    choice,  ///< CASE: tests and results in turn, and perhaps a last result.
    coalesce,
    /// IN. An operand that is an array stands for its elements. `callee`, if set, converts each.
    among,
  };

  form is;
  type result = type::any;
  std::vector<expr> args;
  const function* callee = nullptr;
  std::uint32_t index = 0;  ///< Of the column, the parameter or the shared rows.
  value constant{};
  std::string name;                   ///< A column or a parameter as it was written.
  std::string place;                  ///< Such as "line 1, column 8".
  std::shared_ptr<const void> owned;  ///< A constant's bytes, or a registered `callee`.

  // Derived.
  bool varies = false;  ///< Whether it reads a column.
  std::size_t size = 1;

  bool calls(std::string_view function_name) const {
    return is == form::call && callee->name == function_name;
  }
};

/// Fills in what is derived.
expr finish(expression made);

expr column_expr(column_id id, type known = type::any, std::string name = {});
expr constant_expr(value given);
expr call_expr(const function& callee, std::vector<expr> args, std::string place = {});
expr call_expr(std::string_view name, std::vector<expr> args, std::string place = {});
expr choice_expr(std::vector<expr> args);
expr coalesce_expr(std::vector<expr> args);

/// One flat AND or OR, or the only operand.
expr connect(expression::form connective, std::span<const expr> operands);
/// The operands of an AND or an OR, or else `tree` alone.
std::vector<expr> operands_of(expression::form connective, const expr& tree);

std::optional<column_id> as_column(const expr& tree);

/// Whether two trees are written alike.
bool same(const expr& a, const expr& b);

/// Visits `tree` and all under it.
void each_part(const expr& tree, function_ref<void(const expression&)> visit);
void add_columns(const expr& tree, column_set& into);
column_set columns_of(const expr& tree);
bool reads_any(const expr& tree, const column_set& columns);
bool overlap(const column_set& a, const column_set& b);

/// `tree` with each outermost part replaced for which `replacement` gives something.
expr rewrite(const expr& tree, function_ref<expr(const expr&)> replacement);

using substitution = std::map<column_id, expr>;
expr substitute(const expr& tree, const substitution& columns);

/// Whether it is a call whose result depends on when the query runs.
bool is_clock(const expression& part);
bool reads_clock(const expr& tree);

/// Whether a function that the program has registered is called within it.
bool calls_registered(const expr& tree);

}  // namespace millrace::relational
