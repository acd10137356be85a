#pragma once

#include <deque>
#include <set>

#include "engine/query/binder/binder.hpp"
#include "engine/query/compiler/context.hpp"
#include "engine/query/sql/compile.hpp"
#include "engine/query/sql/scalar.hpp"
#include "engine/query/sql/syntax.hpp"
#include "engine/schema/shape.hpp"

// The front end of views, live queries and conditions, which lowers a parse tree to a query tree.
// The binder gives their scalar expressions the meaning that they have in a query.
namespace millrace::select {

using query::expr;

using value_kind = relational::type;

/// A lowered expression.
struct term {
  expr tree;
  value_kind kind = value_kind::any;
  bool is_column = false;  ///< Whether a value compared with it takes on its kind.
  expr spelling;           ///< Set for a member that is a time: its text, as the document has it.
};

// The formats that mark a subquery's columns of types that JSON Schema has no format for.
inline constexpr std::string_view timestamp_format = "SQL timestamp";
inline constexpr std::string_view interval_format = "SQL interval";

/// Something named in FROM.
struct table {
  std::string name;
  query::variable row;
  shape schema;
  std::set<std::string> merged;  ///< Members that USING shows under an earlier table.

  // Where `_key` comes from. A subquery has neither.
  const collection_model* model = nullptr;
  expr key;

  /// Whether it is a condition's `old`, `new` or `it`, whose members need its name before them.
  bool needs_name = false;
};

/// An item of a select list, after `*` is expanded.
struct column {
  std::string name;
  ast source;                   ///< Unset for a member that `*` stands for.
  const table* from = nullptr;  ///< Set for such a member.
  const token* at = nullptr;
  bool aliased = false;
};

/// One SELECT while it is lowered.
struct level {
  level* outer = nullptr;
  std::deque<table> tables;
  std::vector<column> columns;
  std::optional<query::grouping> group;

  /// Where no aggregate may be, the name of that place.
  std::string_view forbids_aggregates = "FROM";
  bool sees_aliases = false;
  bool reads_outer = false;  ///< Whether it reads a row of an enclosing SELECT.
};

/// What a SELECT yields for each row: an object, its one column, or anything at all.
enum class wanted { rows, values, presence };

struct statement {
  expr tree;
  std::vector<std::pair<std::string, value_kind>> columns;
  bool has_rest = false;        ///< Whether rows may have further members.
  bool takes_any_name = false;  ///< Whether those are all that some table has.
  bool reads_outer = false;
};

using relational::setting;

/// The state of one compilation.
struct lowering {
  const statement_text& text;
  schema_lookup schema_of;
  model_lookup model_of;
  query::context context;
  level* current = nullptr;
  bool dividing = false;            ///< Whether it matters if the value in hand is real.
  std::deque<json::value> schemas;  ///< Of the subqueries in FROM.

  expr make(query::node_form form, const token& at) {
    return context.make(std::move(form), at.place());
  }

  expr constant(json::value value, const token& at) {
    return make(query::literal{std::move(value)}, at);
  }

  expr apply(const operator_def& op, std::vector<expr> args, const token& at) {
    return context.apply(op, std::move(args), at.place());
  }

  /// `op` of one operand, at that operand's place.
  expr wrap(const operator_def& op, const expr& operand) {
    return context.apply(op, {operand}, operand->doc_path);
  }

  /// Throws MR0003: `what` is not supported, and `remedy` is what would work.
  [[noreturn]] void refuse(ast node, std::string_view what, std::string_view remedy = {}) const;
};

statement lower_statement(lowering& within, ast node, wanted yields);

/// Adds the current SELECT's tables, their `fors`, and the `where` of its inner joins.
void lower_from(lowering& within, ast node, query::phrase& clauses);

/// Lowers SQL that is a whole condition on `rows`, which are from `tables`. It adds to the slots
/// and externals of `compiled`. An error's place starts with `at`.
expr lower_condition(std::string_view sql, std::deque<table> rows,
                     std::span<const collection_model* const> tables,
                     const query::compile_options& options, query::program& compiled,
                     const std::string& at);

term lower(lowering& within, ast node);
term lower_column(lowering& within, const column& which);
term lower_aggregate(lowering& within, ast node);
term lower_subquery(lowering& within, ast node);

/// A `ColumnRef`, or an `A_Indirection` on anything.
term lower_reference(lowering& within, ast node);

/// The member `name` of a table's rows. Throws MR0004.
term member_of(lowering& within, const table& from, const std::string& name, const token& at);

/// The table of the current SELECT that a `table.*` names.
const table& table_named(const lowering& within, const token& name);

/// The one table among the first `count` that has the member `name`.
const table& table_with(const lowering& within, const token& name, std::size_t count);

/// The column whose name, or alias in any case, is `name`.
const column* column_named(const level& select, const std::string& name);

/// What `combine` makes of some terms, which it is given as the binder has them.
term combined(lowering& within, std::span<const term> operands,
              query::function_ref<relational::expr(std::span<const relational::term>)> combine);

/// `a = b`, with the conversions that their kinds call for.
expr equality(lowering& within, const term& a, const term& b, const token& at);

/// A tree whose values sort and compare as the term's do.
expr comparable(lowering& within, const term& value);

/// An expression whose effective boolean value is whether `value` is true.
expr as_condition(lowering& within, const expr& value);

/// Adds `condition`, or its operands if it is a call of `op`.
void add_flat(const operator_def& op, const expr& condition, std::vector<expr>& into);

/// Null if there are none.
expr conjunction(lowering& within, std::vector<expr> conjuncts);

/// Whether `slot` holds the row of one of the SELECT's tables.
bool has_row(const level& select, query::slot_id slot);

/// Makes the error for a parameter that is not passed spell it as SQL does.
void hint_at_parameters(std::span<query::external> parameters);

using relational::is_aggregate_call;

/// Whether two trees are written alike.
bool same_tree(const query::node& a, const query::node& b);

}  // namespace millrace::select
