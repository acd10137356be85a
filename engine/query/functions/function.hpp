#pragma once

#include <any>
#include <chrono>
#include <functional>

#include "engine/query/values/convert.hpp"

namespace millrace::query {
class frame;
}

// Scalar functions and operators. Each is written once, for one row, whatever runs it.
namespace millrace::relational {

/// What is known of a value before a run. Documents need not obey it, so it only chooses among
/// meanings, such as how to divide, and each function still looks at the value that it gets.
enum class type : std::uint8_t {
  null,
  any,
  boolean,
  integer,
  number,
  text,
  date,
  timestamp,
  timestamptz,
  interval,
  json,
  array,  ///< One that SQL made. Unlike a document's, its first element is number 1.
};

inline bool is_numeric(type known) {
  return known >= type::boolean && known <= type::number;
}

inline bool is_time(type known) {
  return known >= type::date && known <= type::timestamptz;
}

using type_list = std::span<const type>;
using type_rule = type (*)(type_list);

/// The type of a value that may be any one of these.
type common_type(type_list types);

template <type Result>
type always(type_list /*arguments*/) {
  return Result;
}

inline type like_first(type_list arguments) {
  return arguments.front();
}

/// What a function may know of the run that calls it.
struct run_context {
  value now{};
  std::function<void()> interrupt;  ///< Stops the run by throwing. Any of its threads may call it.
  /// Set if the run has a deadline, for work that cannot be interrupted once it has begun.
  std::function<std::chrono::milliseconds()> time_left;
  /// The most that a pattern's size times its text's may be.
  std::size_t pattern_work = SIZE_MAX;
  /// The variables of the query document that the plan is a part of.
  query::frame* variables = nullptr;
};

struct function;

/// One call's arguments. The readers convert, and throw JQ2001 for a value that does not fit.
struct call {
  const function& callee;
  std::span<const value> args;
  arena& memory;
  const run_context& context;
  std::any& memo;  ///< Kept between the calls at one place in a query.

  std::size_t size() const { return args.size(); }
  value operator[](std::size_t i) const { return args[i]; }

  value number(std::size_t i) const;
  decimal exact(std::size_t i) const { return number(i).as_decimal(); }
  std::int64_t integer(std::size_t i) const { return truncated(number(i)); }
  std::string_view text(std::size_t i) const {
    return (args[i].is_text() ? args[i] : to_text(args[i], memory)).bytes();
  }
  value time(std::size_t i) const;
  interval length(std::size_t i) const;

  value give(const decimal& result) const { return value::number(result, memory); }
  value give(std::string_view result) const;

  /// What `make` gives for `key`, which is made again only when the key changes.
  template <class Make>
  const auto& prepared(std::string_view key, const Make& make) const {
    using entry = std::pair<std::string, std::invoke_result_t<Make>>;
    const auto* last = std::any_cast<entry>(&memo);
    if (last != nullptr && last->first == key) return last->second;
    return memo.emplace<entry>(std::string{key}, make()).second;
  }

  [[noreturn]] void refuse(std::size_t i, std::string_view wanted) const;
};

inline constexpr std::size_t any_count = SIZE_MAX;

struct arity {
  std::size_t least;
  std::size_t most = least;
};

/// A function is strict unless it says otherwise: if any argument is NULL, so is its result.
enum function_flags : std::uint8_t {
  takes_nulls = 1,
  /// It gets a member that is a time as that instant. Others get the text that the document has.
  takes_times = 2,
  /// Its arguments are brought to one type, as the branches of CASE are.
  unifies = 4 | takes_times,
};

// The orders for which a comparison holds.
inline constexpr std::uint8_t if_less = 1;
inline constexpr std::uint8_t if_equal = 2;
inline constexpr std::uint8_t if_greater = 4;

inline bool holds_for(std::uint8_t orders, int order) {
  return (orders & (order < 0 ? if_less : order > 0 ? if_greater : if_equal)) != 0;
}

struct function {
  std::string_view name;
  arity takes;
  type_rule result;
  value (*apply)(const call&);
  std::uint8_t flags = 0;

  /// Throws for an argument that is written in the query, and that no row could make valid.
  void (*check)(std::size_t position, value given) = nullptr;

  std::uint8_t orders = 0;   ///< Set for a comparison.
  type element = type::any;  ///< Of the array that it gives.

  bool has(function_flags flag) const { return (flags & flag) == flag; }
};

/// The function or operator of this lower-case name, or null. The binder's own start with `#`.
const function* find_function(std::string_view name);
/// As `find_function`, for a name that is known to be there.
const function& builtin(std::string_view name);
/// Those that a query can call by name.
std::vector<std::string> function_names();

// The parts of the table.
std::span<const function> arithmetic_functions();
std::span<const function> cast_functions();
std::span<const function> format_functions();
std::span<const function> json_functions();
std::span<const function> like_functions();
std::span<const function> logic_functions();
std::span<const function> math_functions();
std::span<const function> regex_functions();
std::span<const function> text_functions();
std::span<const function> time_functions();

// Aggregates use these too.
value add_values(value a, value b, arena& memory);
value subtract_values(value a, value b, arena& memory);

}  // namespace millrace::relational
