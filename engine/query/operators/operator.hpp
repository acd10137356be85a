#pragma once

#include <compare>
#include <memory>
#include <span>
#include <string_view>

#include "engine/query/evaluate.hpp"

namespace millrace::query {

class accumulator;

/// A call being evaluated. Operands are evaluated only when they are asked for, and the typed
/// readers throw JQ2001 at the operand for several items or one of the wrong kind.
struct operands {
  const node& site;
  const call& applied;
  frame& run;

  std::size_t size() const { return applied.args.size(); }
  const node& operator[](std::size_t i) const { return *applied.args[i]; }

  /// One item of any kind, or none.
  item any(std::size_t i) const { return single((*this)[i], run); }

  /// One number, or none.
  item number(std::size_t i) const;

  /// One string. None reads as "".
  item string(std::size_t i) const;

  /// Exactly one number.
  double real(std::size_t i) const;

  /// Throws JQ2001 at operand `i`: the operator needs `wanted`, and got `got`.
  [[noreturn]] void refuse(std::size_t i, std::string_view wanted, const item& got) const;
};

/// How an operator's operands are written.
struct arity {
  std::size_t least;
  std::size_t most = least;
  bool bare = false;  ///< The one operand stands alone, outside any list.
};

inline constexpr arity bare_operand{1, 1, true};
inline constexpr std::size_t any_number = SIZE_MAX;

/// An operator. A `call` may point to any that outlives it, so a front end can define its own.
struct operator_def {
  std::string_view name;
  arity takes;
  cardinality count = cardinality::one;

  /// Exactly one of these is set: the first for an operator with at most one result.
  item (*value)(const operands&) = nullptr;
  bool (*stream)(const operands&, sink) = nullptr;

  /// Whether it passes on one operand's items, and so may yield as many as that has.
  bool forwards = false;

  /// Set for an aggregate, whose `value` is `aggregate_value`. Such a call can be hoisted.
  std::unique_ptr<accumulator> (*start)(const node& argument) = nullptr;

  /// Works out `call::prepared` from the operands that are literals. May throw JQ0003.
  std::any (*prepare)(std::span<const expr> args) = nullptr;

  /// The bytes that one call may hold outside a run's budget, which a compiler adds up.
  std::size_t footprint = 0;

  /// For a registered operator, the entry that it runs.
  const query_operator* registered = nullptr;
};

item aggregate_value(const operands& args);

/// The operator of the language with this name, or null.
const operator_def* find_operator(std::string_view name);

/// As `find_operator`, for a name that is known to be there.
const operator_def& builtin(std::string_view name);

/// Every name that `find_operator` knows.
std::vector<std::string> operator_names();

/// A call node, prepared. `op` outlives it.
expr make_call(const operator_def& op, std::vector<expr> args, std::string doc_path);

/// The order of two numbers or two strings. Any other pair, or a NaN, is unordered.
std::partial_ordering compare_items(const json::value& a, const json::value& b);

/// The text of an item that is a string.
inline std::string_view text_of(const item& string) {
  return string->get_string();
}

inline bool starts_code_point(char byte) {
  return (byte & 0xC0) != 0x80;
}

/// How many code points UTF-8 `text` has.
std::size_t code_points(std::string_view text);

/// The length of the JSON number that `text` starts with, or 0.
std::size_t json_number_length(std::string_view text);

/// The text of `what` if it is a literal string.
std::optional<std::string_view> literal_text(const node& what);

/// The 0-based positions from `first` up to `end` that `$substring` and `$subsequence` select.
struct positions {
  std::size_t first;
  std::size_t end;
};

/// Reads a start at operand 1, and a length at operand 2 if there is one.
positions selected_positions(const operands& args);

/// `$range` as the source of a `$for`, where nothing holds its items and so it has no ceiling.
extern const operator_def counting_range;

/// `$map`, whose operands are keys and values in turn.
extern const operator_def map_constructor;

// What RFC 9535 filters need beyond the operators of the language.
extern const operator_def filter_equal;
extern const operator_def filter_at_most;
extern const operator_def filter_length;
extern const operator_def filter_value;
extern const operator_def filter_match;
extern const operator_def filter_search;

// The parts of the table.
std::span<const operator_def> aggregate_operators();
std::span<const operator_def> arithmetic_operators();
std::span<const operator_def> date_operators();
std::span<const operator_def> logic_operators();
std::span<const operator_def> pattern_operators();
std::span<const operator_def> sequence_operators();
std::span<const operator_def> string_operators();

}  // namespace millrace::query
