#pragma once

#include <optional>
#include <span>

#include "engine/query/sql/forms.hpp"

// SQL's view of JSON values, and the operators that only the front end needs by name.
namespace millrace::select {

using query::item;
using query::operands;

/// What is known of a value before a run. Arithmetic has the greatest kind of its operands.
enum class value_kind { integer, unknown, real, text };

/// Operand `i`, or nothing if it is NULL.
item value_at(const operands& args, std::size_t i);

/// As `value_at`, made a number. Throws JQ2001 for text that spells none.
item number_at(const operands& args, std::size_t i);

/// As `number_at`, with any fraction dropped.
std::optional<std::int64_t> integer_at(const operands& args, std::size_t i);

/// As `value_at`, made a string: a boolean is 0 or 1, and anything else its JSON.
item text_at(const operands& args, std::size_t i);
item as_text(item value, query::frame& run);

/// The number that `text` starts with, as CAST reads it, and whether that is all of the text.
std::pair<item, bool> leading_number(std::string_view text);

/// A number as an int64, with any fraction dropped and stopping at the ends of the range.
std::int64_t truncated(const json::value& number);

/// The order of two values that are not NULL.
std::weak_ordering compare(const json::value& a, const json::value& b);

/// `name`, or if the row has that already, `name:1`, `name:2` and so on.
std::string unused_name(std::string_view name, const json::object& row);

/// A function that a query may call by name.
struct function_def {
  operator_def op;
  std::optional<value_kind> yields;  ///< If unset, the greatest kind of the operands.
};

std::span<const function_def> number_functions();
std::span<const function_def> text_functions();
std::span<const function_def> date_functions();

extern const operator_def add;
extern const operator_def subtract;
extern const operator_def multiply;
extern const operator_def divide;  ///< Drops the remainder of two integers.
extern const operator_def divide_real;
extern const operator_def modulo;
extern const operator_def join_text;
extern const operator_def cast_integer;
extern const operator_def cast_real;
extern const operator_def cast_number;
extern const operator_def cast_text;

/// The operand if it is a real number.
extern const operator_def if_fraction;

/// Tests and results in turn, and perhaps a last result for when no test holds.
extern const operator_def choose;

}  // namespace millrace::select
