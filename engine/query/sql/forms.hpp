#pragma once

#include "engine/query/operators/operator.hpp"

// The trees that a view's or a live query's SELECT becomes, for planners. Recognise an operator by
// its address.
//
// A statement is `$subsequence(P, offset[, limit])` if it has LIMIT or OFFSET, and otherwise P: a
// phrase, or `$distinct` of one where DISTINCT cannot be a grouping. In the phrase:
//
//   fors    One for each table, in the order written, none of which unpacks. Its source is a `scan`
//           or a statement. LEFT JOIN is `allowing_empty`, over a phrase that has one `for` over
//           that source, ON as its `where`, and that `for`'s variable as its result.
//   where   One conjunct, or a flat `$and` of those of WHERE and of every inner join's ON.
//   group   Keys are `or_null(x)`. Aggregates are all hoisted, and are `$count`, `$sum`, `$avg`,
//           `$min`, `$max` or a `distinct_*`. The argument is `present(x)`, `numeric(x)`,
//           `if_number(x)`, `if_text(x)`, or the literal 1 for count(*). FILTER puts it in `$if`.
//   order   Keys are plain values, in `order_mode::sql`.
//   result  An `object_of` whose members are `or_null(x)`, in `with_rest` for a `*` whose schema
//           allows more members. HAVING puts it in `$if`.
//
// A member is a singular `path` on a `for`'s variable. A constant is a `literal`, an external's
// `variable`, or any call over constants, such as `text_affinity(:zip)`: evaluate it to bind it.
// The conjuncts worth recognising, with a member or a constant on either side, are:
//
//   equal(a, b), less(a, b)...   Also equi-joins. BETWEEN is `at_least` and `at_most`.
//   in_fixed(a, constant...)     IN. A constant that is an array stands for its elements.
//   is_null(a), is_not_null(a)
//   $or(conjunct...), $and(conjunct...)
//   $exists(statement), $empty(statement)
//
// NULL is an empty sequence or a JSON null alike, and a test yields true, false or nothing. Values
// compare as in SQLite without affinity: false and true are 0 and 1, and numbers come before
// strings. Arrays and objects come last, and equal only their like. No test throws.
namespace millrace::select {

using query::operator_def;

extern const operator_def equal;
extern const operator_def not_equal;
extern const operator_def less;
extern const operator_def at_most;
extern const operator_def greater;
extern const operator_def at_least;
extern const operator_def is_null;
extern const operator_def is_not_null;
extern const operator_def is_same;  ///< IS NOT DISTINCT FROM.

/// IN, over every item of the later operands. Those of `in_fixed` are read once in a frame, and
/// may be a statement that reads no outer row.
extern const operator_def in_fixed;
extern const operator_def in_varying;

/// The text, the pattern, and perhaps an escape character.
extern const operator_def like;
extern const operator_def join_text;

/// A time's microseconds, or an interval's. Times are compared, sorted and ranked through it.
extern const operator_def instant;
extern const operator_def
    listed_instants;                    ///< The same for a candidate of IN, which may be a list.
extern const operator_def member_time;  ///< A member that is declared to be a time, as that time.

/// The date far enough before or after an instant that no spelling of it lies beyond, with the
/// second operand appended. They fail for anything but an instant.
extern const operator_def days_before;
extern const operator_def days_after;

// Three-valued logic, which reads any value as SQLite does.
extern const operator_def all_of;
extern const operator_def any_of;
extern const operator_def negation;
extern const operator_def is_true;  ///< Never NULL.

extern const operator_def or_null;    ///< The value, with a JSON null for NULL.
extern const operator_def present;    ///< The value, or nothing for NULL.
extern const operator_def numeric;    ///< As `present`, made a number. Throws JQ2001 if it is none.
extern const operator_def if_number;  ///< The value if it is a number or a boolean, as a number.
extern const operator_def if_fraction;  ///< The value as a number, unless that is whole.
extern const operator_def if_text;      ///< The value unless it is NULL, a number or a boolean.

// What a value becomes when it is compared with a member of a declared type.
extern const operator_def text_affinity;
extern const operator_def number_affinity;

/// Its operand's one item, worked out once in a frame: a subquery that reads no outer row.
extern const operator_def once;

/// A row, then pairs of a document and a literal object. Adds to the row each member of a document
/// that the object after it lacks.
extern const operator_def with_rest;

/// A LIMIT or an OFFSET that is no literal, as an operand of `$subsequence`.
extern const operator_def row_limit;
extern const operator_def row_offset;

// Aggregates over each different value once.
extern const operator_def distinct_count;
extern const operator_def distinct_sum;
extern const operator_def distinct_avg;

}  // namespace millrace::select
