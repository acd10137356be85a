#pragma once

#include "engine/query/values/value.hpp"

// How a value of one kind is read where another is needed. NULL stays NULL. Each throws JQ2001 for
// a value that has no such reading, and names `user`: the operator or function that needs it.
namespace millrace::relational {

/// The number that all of `text` spells, apart from white space around it.
std::optional<value> parse_numeric(std::string_view text, arena& memory);

/// An integer or a decimal. A boolean is 0 or 1.
value to_number(value given, std::string_view user, arena& memory);

/// A number with any fraction dropped, stopping at the ends of the range. `number` is numeric.
std::int64_t truncated(value number);

/// A boolean is 0 or 1, a time is RFC 3339, and an array or an object is its JSON.
value to_text(value given, arena& memory);

/// Any kind of time. A number counts milliseconds since 1970.
value to_time(value given, std::string_view user);

value to_interval(value given, std::string_view user);

bool is_true_general(value given);

/// Whether WHERE would keep it: it is a number other than 0, or text that starts with one.
inline bool is_true(value given) {
  return given.is_small() ? given.bits() != 0 : is_true_general(given);
}

/// `user` needs `wanted`, and got `given`.
[[noreturn]] void refuse_value(std::string_view user, std::string_view wanted, value given,
                               std::string_view remedy = {});

}  // namespace millrace::relational
