#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/query/function_ref.hpp"
#include "millrace/error.hpp"
#include "millrace/operators.hpp"
#include "millrace/validation.hpp"

// The one query tree. It is immutable data that threads share: whatever changes during a run is in
// a `frame`. Every node yields a sequence of JSON items. To change a tree, copy a node's form, edit
// the copy and pass it to `make_node`.
namespace millrace::query {

struct node;
struct operator_def;

using expr = std::shared_ptr<const node>;

/// Where a frame keeps a variable. Each binding in a program has a slot of its own.
using slot_id = std::size_t;

/// What is known, before a run, of the length of a sequence.
enum class cardinality { one, optional, many };

/// For the tables of operators and functions, where it is the commonest.
inline constexpr auto maybe = cardinality::optional;

struct literal {
  json::value value;
};

struct variable {
  slot_id slot;
  std::string name;  ///< Without the `$`. For messages only.
  cardinality count = cardinality::many;
};

/// The documents of a collection, streamed in insertion order: `$[*]` or `$.name[*]`.
struct scan {
  std::string collection;  ///< Empty if the input is a single collection.

  /// Distinct within a program, so that a source can narrow each scan in its own way. A scan
  /// without one is the evaluator's own, and needs every document whole.
  std::optional<std::size_t> id;
};

/// The input as one item: the plain value, or a whole collection as an array.
struct input {
  std::string collection;
};

struct wildcard {};

struct slice {
  std::optional<std::int64_t> start;
  std::optional<std::int64_t> end;
  std::int64_t step = 1;
};

/// Selects the children for which `test` holds, with each in turn in the slot `current`.
struct filter {
  slot_id current;
  expr test;
};

/// A string selects a member, and an integer an element, from the end if it is negative.
using selector = std::variant<std::string, std::int64_t, wildcard, slice, filter>;

struct segment {
  std::vector<selector> selectors;
  bool descendants = false;
};

/// Whether it is one name or one index.
bool is_singular(const segment& step);

/// RFC 9535 segments, applied to each item of `root`.
struct path {
  expr root;
  std::vector<segment> segments;
  std::string text;       ///< As written. For messages only.
  bool singular = false;  ///< Derived: each segment is one name or one index.
};

/// One array of all the items of `elements`.
struct array_of {
  std::vector<expr> elements;
};

/// One object, which leaves out each member whose value is empty.
struct object_of {
  std::vector<std::pair<std::string, expr>> members;
};

/// An operator from operators/operator.hpp. `$map` is one, with its keys and values in turn.
struct call {
  const operator_def* op;
  std::vector<expr> args;
  std::any prepared;  ///< What the operator worked out once, such as a compiled pattern.
};

struct binding {
  slot_id slot;
  expr value;
};

struct window {
  bool sliding;
  std::size_t size;
  std::size_t step;
};

struct for_binding {
  slot_id slot;
  expr source;
  bool unpacks = true;  ///< Whether an item that is an array stands for its elements.
  std::optional<slot_id> position;
  bool allowing_empty = false;
  std::optional<window> windows;
};

/// An aggregate that is fed tuple by tuple while the groups form. Later clauses read its `slot`.
struct hoisted_aggregate {
  const operator_def* function;
  expr argument;  ///< One tuple's share of the aggregate's operand.
  slot_id slot;
};

struct grouping {
  std::vector<binding> keys;  ///< With none, there is one group, even of no tuples.
  std::vector<hoisted_aggregate> aggregates;

  /// Derived: the `$for` and `$let` variables that later clauses still read, as the sequence of
  /// their values in the group. If there are none, the groups keep no tuples.
  std::vector<slot_id> collected;
};

enum class order_mode {
  strict,  ///< Numbers among numbers or strings among strings. Anything else is JQ2005.
  sql,     ///< Null is empty and booleans are 0 and 1. Then come numbers, strings and the rest.
};

struct order_spec {
  expr key;
  std::string doc_path;
  bool descending = false;
  bool empty_greatest = false;
  order_mode mode = order_mode::strict;
  query_collation collation;  ///< Unset for code point order.
};

/// A FLWOR phrase, with its clauses in the order in which they apply. `$some` and `$every` compile
/// to `$exists` and `$empty` of a phrase, and so does a filter on a collection to a plain one.
struct phrase {
  std::optional<binding> fold;
  std::vector<for_binding> fors;
  std::vector<binding> lets;
  std::vector<expr> assertions;  ///< `$as`: evaluated for their errors alone.
  expr where;                    ///< May be null.
  std::optional<grouping> group;
  std::vector<order_spec> order;
  std::optional<slot_id> counter;
  expr result;
  std::vector<slot_id> carried;  ///< Derived: what a sort keeps of each tuple for `result`.
};

using node_form =
    std::variant<literal, variable, scan, input, path, array_of, object_of, call, phrase>;

struct node {
  node_form form;
  std::string doc_path;
  cardinality count;
  std::size_t height;  ///< How many levels of the stack its evaluation may need.

  template <class Form>
  const Form* as() const {
    return std::get_if<Form>(&form);
  }
};

/// No node is higher, so that no query overflows the stack.
inline constexpr std::size_t max_height = 256;

/// Fills in everything marked as derived. Throws JQ0011 past `max_height`.
expr make_node(node_form form, std::string doc_path);

/// Visits the direct children, those in clauses and path filters included.
void each_child(const node& parent, function_ref<void(const expr&)> visit);

/// `parent` with each child replaced by what `change` returns for it.
expr map_children(const expr& parent, function_ref<expr(const expr&)> change);

/// Visits `root` and everything under it, parents first.
void each_node(const node& root, function_ref<void(const node&)> visit);

/// Whether there is a `scan` or an `input` at or under `root`.
bool reads_input(const node& root);

/// The slots that a phrase's `$for` and `$let` clauses bind.
std::vector<slot_id> tuple_slots(const phrase& clauses);

/// Throws an error that points into the query.
[[noreturn]] void fail(errc code, std::string reason, std::string_view doc_path);

}  // namespace millrace::query
