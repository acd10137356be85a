#pragma once

#include <deque>
#include <set>
#include <variant>

#include "engine/model/model.hpp"
#include "engine/query/functions/aggregates.hpp"
#include "engine/query/plan/expression.hpp"

// A query as a tree of relational operators. The binder makes it, the optimiser rewrites it, and
// the executor runs it. An operator passes on its input's columns unless it says otherwise.
namespace millrace::relational {

/// One column that a scan can give.
struct stored_column {
  enum class reading : std::uint8_t {
    member,
    time,  ///< The member, as a time if its text is one.
    item,  ///< The member, with JSON's null apart from a missing value.
    rowid,
    key,   ///< The key that the store allocated.
    rest,  ///< An object of the members that the schema does not declare, or NULL if it has none.
  };

  column_id id;
  reading how;
  member_path path;

  bool reads_as(const stored_column& other) const { return how == other.how && path == other.path; }
};

/// One mention of a collection, an entity or a view.
struct source {
  const collection_model* model;
  std::string alias;
  std::vector<stored_column> columns;

  const stored_column* find(column_id id) const;
};

struct sort_key {
  expr key;
  bool descending = false;
  bool nulls_first = true;

  bool operator==(const sort_key& other) const {
    return same(key, other.key) && descending == other.descending &&
           nulls_first == other.nulls_first;
  }
};

struct definition {
  column_id id;
  expr tree;
};

/// Gives a column the value of another.
struct renaming {
  column_id from;
  column_id to;
};

struct scan_access;

struct scan {
  std::size_t source;
  std::vector<expr> filters;

  // Chosen by the optimiser.
  std::vector<sort_key> order;  ///< Which an index gives.
  expr limit;                   ///< Set if about this many rows are likely to be enough.
  std::shared_ptr<const scan_access> access;
};

/// One row with no columns.
struct one_row {};

/// Reads one of the plan's `shared` rows, which are worked out once.
struct reference {
  std::size_t shared;
  std::vector<renaming> columns;
};

/// Among the `shared` rows, those that the last round of a recursion made.
struct working_rows {
  std::vector<column_id> columns;
};

struct filter {
  std::vector<expr> conditions;
};

struct project {
  std::vector<definition> columns;
};

/// Gives each row once for each of `variants`, which holds the values of `columns`. This is VALUES,
/// and the first step of GROUPING SETS.
struct expand {
  std::vector<column_id> columns;
  std::vector<std::vector<expr>> variants;
};

/// Gives each row once for each element of its lists. Shorter lists are padded with NULL.
struct unnest {
  struct list {
    column_id id;
    bool is_series;  ///< Then `args` are generate_series's, and otherwise one array.
    std::vector<expr> args;
    std::string place;
  };

  std::vector<list> lists;
  std::optional<column_id> ordinal;
};

/// Until the optimiser has run, the right input may read the left's columns.
struct join {
  enum class form : std::uint8_t {
    inner,
    left,
    full,
    semi,  ///< The left rows that have a match.
    anti,  ///< Those that have none.
    mark,  ///< Every left row, with whether it has a match in `mark`.
  };

  struct key {
    expr left;
    expr right;
    expr test;  ///< The condition that it comes from.
    /// For each side, a column of a scan whose rows are of no use unless they have the other side's
    /// key. The side that is read first passes its keys to that scan.
    std::array<std::optional<column_id>, 2> narrows;

    bool nulls_match() const { return !test->calls("="); }
  };

  form is = form::inner;
  std::vector<expr> conditions;
  std::optional<column_id> mark;

  // Chosen by the optimiser.
  std::vector<key> keys;
  bool builds_left = false;  ///< Whether the hash table holds the left input.
  bool keeps_order = false;  ///< Whether its parent relies on the order of the left rows.
  /// If not 0, each left batch looks its matches up in an index, of a table with this many rows.
  double looks_up = 0;

  bool gives_pairs() const { return is <= form::full; }
};

struct aggregate_call {
  const aggregate_function* callee = nullptr;
  std::vector<expr> args;
  expr only_if;  ///< FILTER, or null.
  bool distinct = false;
  std::vector<sort_key> order;
  std::string place;
  column_id id = 0;
};

/// Gives only its keys and aggregates. With no keys, it gives one row even for no input.
struct aggregate {
  std::vector<definition> keys;
  std::vector<aggregate_call> calls;
};

struct window_frame {
  enum class unit : std::uint8_t { rows, range, groups };
  enum class exclusion : std::uint8_t { none, current_row, group, ties };

  struct bound {
    bool is_unbounded = false;
    expr offset;  ///< Null for the current row.
    bool precedes = false;
  };

  unit counts = unit::range;
  bound start{.is_unbounded = true};
  bound end;
  exclusion excludes = exclusion::none;
};

struct window_call {
  enum class form : std::uint8_t {
    aggregate,
    row_number,
    rank,
    dense_rank,
    percent_rank,
    cume_dist,
    ntile,
    lag,
    lead,
    first_value,
    last_value,
    nth_value,
  };

  form is;
  aggregate_call call;  ///< It has a `callee` only for an aggregate.
  window_frame frame;
};

struct window {
  std::vector<expr> partition;
  std::vector<sort_key> order;
  std::vector<window_call> calls;
  /// Only for a view, whose rows come in no order: the order of those that tie.
  std::vector<sort_key> ties;
};

/// ORDER BY, LIMIT and OFFSET, of which any may be absent. Rows that tie keep their order.
struct sort {
  std::vector<sort_key> keys;
  expr limit;
  expr offset;

  /// Set if the input comes in the order of the first key, or for a time, at most so many
  /// microseconds out of it.
  std::optional<std::int64_t> presorted_within;

  bool cuts() const { return limit || offset; }
  /// How many rows the limit and the offset cover, with a guess for either that is no constant.
  double rows_wanted() const;
};

/// Gives only `columns`, from each input in turn.
struct union_all {
  std::vector<column_id> columns;
  std::vector<std::vector<column_id>> of_inputs;

  /// Set for a recursion. The second input then runs until it gives nothing, and reads the rows of
  /// the round before at this place among the `shared` rows.
  std::optional<std::size_t> working;
  bool drops_repeats = false;  ///< Only in a recursion.
};

struct node {
  std::variant<one_row, scan, reference, working_rows, filter, project, expand, unnest, join,
               aggregate, window, sort, union_all>
      form;
  std::vector<node> inputs;

  // Set by the optimiser.
  double rows = 0;                 ///< An estimate, or 0 if none was needed.
  std::vector<column_id> outputs;  ///< The columns that are read above it, in rising order.

  template <class Form>
  Form* as() {
    return std::get_if<Form>(&form);
  }
  template <class Form>
  const Form* as() const {
    return std::get_if<Form>(&form);
  }
};

struct shared_rows {
  node root;
  std::optional<column_id> value;  ///< Set if a `subquery` expression reads it.
};

struct result_column {
  std::string name;
  column_id id;
  /// Set if it is an object whose members, apart from these, are each a column of the result.
  std::optional<std::set<std::string>> spreads_except;
  type known = type::any;
};

struct plan {
  node root;
  std::vector<result_column> result;
  std::deque<source> sources;
  std::deque<shared_rows> shared;
  std::vector<expr> parameters;
  column_id columns = 0;  ///< Every `column_id` is below this.

  column_id new_column() { return columns++; }

  /// Adds `rows` to `shared`, and returns its place.
  std::size_t share(node rows, std::optional<column_id> value = {});
};

std::set<std::string> collections_in(const plan& whole);

/// Puts `form` on top of `input`.
template <class Form>
void stack(node& input, Form form) {
  node above{std::move(form)};
  above.inputs.push_back(std::move(input));
  input = std::move(above);
}

node joined(join how, node left, node right);

/// Replaces `parent` by its input number `which`.
void lift_input(node& parent, std::size_t which = 0);

/// Adds a filter, unless there are no conditions.
void stack_filter(node& input, std::vector<expr> conditions);

/// Visits the operator's own expressions.
void each_expression(node& one, function_ref<void(expr&)> visit);
void each_expression(const node& one, function_ref<void(const expr&)> visit);

/// Visits `root` and all under it, parents first.
void each_node(node& root, function_ref<void(node&)> visit);
void each_node(const node& root, function_ref<void(const node&)> visit);

/// The columns that the operator itself makes.
column_set columns_made(const plan& within, const node& one);
/// All the columns that it can give.
column_set columns_given(const plan& within, const node& one);
/// Those that are read at or under `root`, and made elsewhere.
column_set outer_columns(const plan& within, const node& root);

/// Whether it gives exactly one row, whatever the tables hold.
bool gives_one_row(const node& rows);
bool gives_at_most_one_row(const node& rows);

/// Whether one of the operator's own expressions does.
bool reads_clock(const node& one);

/// Whether the rows at `root` depend on the shared rows at `shared`.
bool reads_shared(const plan& within, const node& root, std::size_t shared);

}  // namespace millrace::relational
