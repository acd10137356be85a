#pragma once

#include <fmt/format.h>

#include "engine/query/binder/bind.hpp"
#include "engine/query/sql/syntax.hpp"
#include "engine/schema/shape.hpp"

// The parts of the binder, which gives meaning to the names in a parse tree.
namespace millrace::relational {

using select::ast;
using select::token;

/// A bound expression.
struct term {
  expr tree;
  /// Set for a member that is a time: its text, as the document has it.
  expr spelling;
  bool is_column = false;    ///< Whether a value compared with it takes on its type.
  type element = type::any;  ///< Of an array.

  type result() const { return tree->result; }
  const expr& as_stored() const { return spelling ? spelling : tree; }
};

/// A column of a subquery or a join.
struct attribute {
  std::string name;
  term bound;
};

/// The members of some table's documents that no schema declares, which `*` shows too.
struct rest_of_row {
  expr members;
  std::set<std::string> hidden;
  bool takes_any_name;  ///< Whether a query may name them.
};

/// The columns of a SELECT, each of which is a column of its `rows`.
struct relation {
  node rows;
  std::vector<attribute> columns;
  std::vector<rest_of_row> rests;
};

/// Something named in FROM. A stored table has a `source`, and `columns` are all else that it has.
struct table {
  std::string name;
  std::optional<std::size_t> source;
  shape schema;
  std::vector<attribute> columns;
  std::vector<rest_of_row> rests;
  std::set<std::string> merged;  ///< Columns that USING shows elsewhere.
  bool is_one_value =
      false;  ///< Whether its name alone means its first column, as a function's does.

  bool declares(const std::string& column) const;
  bool takes_any_name() const;
  std::vector<std::string> column_names() const;
};

/// An item of a select list, after `*` is expanded.
struct select_item {
  std::string name;
  ast written;  ///< Unset for a column that `*` stands for.
  term bound;   ///< Set for such a column, and for one that GROUP BY names.
  bool aliased = false;
};

/// A query of WITH.
struct common_table {
  ast written;
  bool is_recursive;
  bool has_several_readers;
  bool is_being_bound = false;
  /// Set once it is bound, if all its readers share its rows.
  std::optional<std::size_t> shared;
  relation header;
};

/// An operator that an expression needs under it: a subquery's join, which lacks its left input,
/// or a window.
using prerequisites = std::vector<node>;

/// A subquery in GROUP BY. Wherever the SELECT repeats it, it is the same value.
struct grouped_subquery {
  std::span<const token> written;
  std::vector<term> tested;  ///< What stands before IN, ANY or ALL.
  term bound;
};

/// One SELECT while it is bound.
struct scope {
  scope* outer = nullptr;
  std::deque<common_table> with;
  std::size_t visible_with = SIZE_MAX;  ///< How many of those can be named just now.
  std::deque<table> tables;
  std::vector<select_item> items;
  std::size_t numbered = SIZE_MAX;  ///< How many items come before a * of unknown width.
  ast windows;                      ///< Its WINDOW clause.

  std::vector<aggregate_call> aggregates;
  std::vector<std::vector<expr>> grouping_calls;  ///< The arguments of each GROUPING.
  std::vector<column_id> grouping_results;
  std::vector<term> group_keys;
  std::vector<grouped_subquery> grouped_subqueries;
  unnest set_functions;  ///< Those in the select list.

  prerequisites before_groups;
  prerequisites after_groups;
  prerequisites* needs = &before_groups;

  /// Where each of these may not be, the name of that place.
  std::string_view forbids_aggregates = "FROM";
  std::string_view forbids_windows = "FROM";
  bool sees_aliases = false;
  bool hides_tables = false;  ///< From a subquery in FROM that is not LATERAL.
};

/// Sets a variable until the end of the block.
template <class T>
class setting {
public:
  setting(T& variable, std::type_identity_t<T> value)
      : variable_{variable}, before_{std::exchange(variable, value)} {}
  setting(const setting&) = delete;
  ~setting() { variable_ = before_; }

private:
  T& variable_;
  T before_;
};

/// The state of one binding.
struct binder {
  const select::statement_text& text;
  const query::compile_options& options;
  const model_lookup& model_of;
  plan made;
  /// If set, it is asked first about each expression, and gives nothing for one that is not its
  /// own.
  std::function<std::optional<term>(ast)> bind_elsewhere;
  scope* current = nullptr;
  ast under_exists;  ///< The one SELECT that needs no column.
  std::size_t depth = 0;
  std::size_t work = 0;

  const token& at(ast node) const { return text.at(node); }

  /// Throws MR0003: `what` is not supported, and `remedy` is what would work.
  [[noreturn]] void refuse(ast node, std::string_view what, std::string_view remedy) const;

  /// Counts work against the limits on a query's size. Throws JQ0011.
  void spend(std::size_t amount, ast node);
  /// Goes one level deeper, until the result is destroyed. Throws JQ0011.
  [[nodiscard]] setting<std::size_t> descend(ast node);

  /// A new column, to be read as `like` is.
  expr new_column(const expr& like);
};

// statement.cpp

/// A SELECT, VALUES or set operation, with its WITH, ORDER BY and LIMIT.
relation bind_statement(binder& in, ast node);

/// Reads a query of WITH, if one has this name.
std::optional<relation> read_common_table(binder& in, const token& name);

/// Gives the columns the names in the list that follows `before`, if there is such a list.
void rename_columns(binder& in, std::vector<attribute>& columns, ast names, const token& from,
                    std::string_view before);

/// Adds the statement's LIMIT and OFFSET, and the order of `keys`.
void add_order(binder& in, ast node, std::vector<sort_key> keys, relational::node& rows);

/// `key` in the direction that a `SortBy` gives.
sort_key ordered_as(const binder& in, ast spec, expr key);

/// Keeps one of each row.
void make_distinct(binder& in, relation& rows);

/// Makes each of the relation's columns one of its own.
void materialise(binder& in, relation& rows);

// select.cpp, from.cpp and grouping.cpp

/// A plain SELECT, in the current scope.
relation bind_plain_select(binder& in, ast node);

/// The item that a key of GROUP BY or ORDER BY gives the number of, if it is a number.
const select_item* numbered_item(binder& in, ast key, std::string_view clause);

/// Adds the current SELECT's tables, and gives their rows.
node bind_from(binder& in, ast from_clause);

/// Puts each prerequisite on top of `rows`, and forgets it.
void satisfy(prerequisites& needs, node& rows);

/// For each grouping set, the positions of its keys in the scope's `group_keys`, which this fills.
using grouping_sets = std::vector<std::set<std::size_t>>;
grouping_sets bind_group_by(binder& in, ast select, function_ref<term(ast)> bind_key);

/// Groups `rows`, and rewrites `readers` and the scope's `after_groups` to read the groups.
void add_grouping(binder& in, const grouping_sets& sets, node& rows,
                  std::span<expr* const> readers);

// time_windows.cpp

/// Whether a function in FROM is `tumble`, `hop` or `session`.
bool is_time_window(ast call);

/// `rows` are those of the current scope's one table. Gives each once for each window that holds
/// it, and adds `window_start` and `window_end` to that table.
void add_time_windows(binder& in, ast call, node& rows);

// names.cpp

/// What a schema says that its values are, and if they are times, which kind.
type declared_type(const shape& schema);
type declared_time(const shape& schema);

/// A `ColumnRef`, or an `A_Indirection` on anything.
term bind_reference(binder& in, ast node);
term bind_item(binder& in, const select_item& item);

/// Throws MR0004.
term column_of(binder& in, const table& from, const std::string& name, const token& at);
/// The rest of each row, for `*`.
std::vector<rest_of_row> rests_of(binder& in, const table& from);

/// The table of the current SELECT that a `table.*` names.
const table& table_named(const binder& in, const token& name);

/// The position of the one table, from `first` up to `end`, that has the column `name`.
std::size_t table_with(const binder& in, const token& name, std::size_t first, std::size_t end);

/// The item whose name, or alias in any case, is `name`.
const select_item* item_named(const scope& select, const std::string& name);

/// The item that a bare name stands for, if any. As in SQLite a member comes first, where one is
/// known.
const select_item* alias_for(binder& in, const token& name);

// expressions.cpp, types.cpp and subqueries.cpp

term bind_value(binder& in, ast node);
std::vector<term> bind_all(binder& in, std::span<const ast> nodes);
term bind_cast(binder& in, ast node);
term bind_subquery(binder& in, ast node);

/// The conjuncts of a condition that decides whether a row is kept, where NULL is as false.
std::vector<expr> bind_condition(binder& in, ast node);
/// As `bind_subquery`, for such a conjunct.
term bind_subquery_test(binder& in, ast node);

/// The conversion that `given` needs before it is compared with `other`, or null.
const function* conversion_for(const term& other, const term& given);

/// Reads text such as `{1,2}` as an array whose elements are of the kind that `other`'s are.
expr array_like(const term& other, const expr& text);

/// Compares two values or two rows, with the conversions that their types call for.
expr compare_terms(std::string_view op, std::span<const term> a, std::span<const term> b,
                   const token& at);
expr compare_terms(std::string_view op, const term& a, const term& b, const token& at);

/// The fields of a row such as `(a, b)`, or else the one value.
std::vector<term> bind_row(binder& in, ast node);

/// Converts values that stand in one place, such as the branches of CASE, to their common type.
type unify(std::span<term> terms);

/// An element of an array, which is JSON, as a value of the type that went into it.
term as_element(expr tree, type element);

// calls.cpp and windows.cpp

term bind_call(binder& in, ast node);
term bind_function(const function& callee, std::vector<term> args, const token& at);
term bind_grouping_call(binder& in, ast node);
term bind_window_call(binder& in, ast node);

std::string function_name(ast call);
bool is_aggregate_call(ast node);
bool is_window_function(std::string_view name);
void check_arity(const token& at, std::string_view name, arity takes, std::size_t given);

/// The aggregate's own parts, with no column yet.
std::pair<aggregate_call, term> bind_aggregate_parts(binder& in, ast node);

/// If `node` calls a function that gives rows, adds its lists and returns its columns.
std::vector<attribute> bind_set_function(binder& in, ast node, unnest& into);

}  // namespace millrace::relational
