#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/json.hpp"

// Additions to the query language. Every callback must be pure, since views and indexes keep its
// answers, and is called from several threads at once. One that throws fails its query with JQ2010.
namespace millrace {

/// What a registered operator accepts in one position. Anything else fails with JQ2001.
enum class operand_kind {
  number,   ///< One number. If there is none, the operator is not called and yields nothing.
  value,    ///< One value of any kind, with the same rule.
  numbers,  ///< Any count of numbers, passed as an array.
  values,   ///< Any count of values, passed as an array.
};

/// What a registered operator is called with.
struct operator_call {
  std::span<const json::value> operands;

  /// Call it in any long loop. It throws if the query has timed out or been cancelled.
  std::function<void()> checkpoint;

  const json::value& operator[](std::size_t i) const { return operands[i]; }
};

/// An operator that is written `{"$name": operand}`, or `{"$name": [a, b]}` if it has several.
struct query_operator {
  std::vector<operand_kind> operands;

  /// Returning nothing yields no item.
  std::function<std::optional<json::value>(const operator_call&)> run;

  /// Whether `run` returns an array whose elements are the results.
  bool returns_sequence = false;

  /// Whether it is a cheap scalar function that SQLite may call while it filters rows.
  bool pushable = false;
};

/// A function for `{"$call": ["name", ...]}`. An argument with no item is absent, and one with
/// several is an array. Returning nothing yields no item.
using query_function =
    std::function<std::optional<json::value>(std::span<const std::optional<json::value>>)>;

/// Orders strings for `$collation`: negative if `a` comes first, zero for a tie.
using query_collation = std::function<int(std::string_view a, std::string_view b)>;

/// Named operators, functions and collations. Each method that adds throws MR0001 for a name that
/// is taken, by the language or by an earlier entry.
class operator_registry {
public:
  template <class Entry>
  using by_name = std::map<std::string, Entry, std::less<>>;

  /// `name` starts with `$`.
  operator_registry& add_operator(const std::string& name, query_operator entry);
  operator_registry& add_function(const std::string& name, query_function entry);
  operator_registry& add_collation(const std::string& name, query_collation entry);

  /// Adds everything in `pack`.
  operator_registry& use(const operator_registry& pack);

  const by_name<query_operator>& operators() const { return operators_; }
  const by_name<query_function>& functions() const { return functions_; }
  const by_name<query_collation>& collations() const { return collations_; }

private:
  by_name<query_operator> operators_;
  by_name<query_function> functions_;
  by_name<query_collation> collations_;
};

/// `$abs`, `$sqrt`, `$pow`, logarithms and trigonometry, all pushable.
operator_registry math_pack();

/// `$mean`, `$median`, `$variance`, `$stddev` and `$percentile`.
operator_registry statistics_pack();

/// `$npv`, `$irr`, `$sma` and other measures of cash flows and prices.
operator_registry finance_pack();

}  // namespace millrace
