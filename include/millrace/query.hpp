#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "millrace/json.hpp"

namespace millrace {

/// Bounds for queries that come from strangers. The defaults are the safe profile. A query that
/// crosses a bound is refused whole, and never cut short.
struct profile {
  std::size_t sequence_items = 100'000;     ///< That one phrase may yield: JQ2009.
  std::size_t result_items = 10'000;        ///< That the query may yield: JQ2009.
  std::size_t steps = 1'000'000;            ///< Expressions that it may evaluate: JQ2009.
  std::size_t depth = 32;                   ///< Of nested expressions: JQ0011.
  std::size_t memory_bytes = 64 << 20;      ///< That it may hold in values and sorts: JQ2009.
  std::size_t max_rows = 1000;              ///< That one statement may return: JD2007.
  std::chrono::milliseconds timeout{5000};  ///< MR2011.

  /// The names that a query may use. Any other is JD0011.
  std::vector<std::string> externals;
  std::vector<std::string> functions;
  std::vector<std::string> collations;
  std::optional<std::vector<std::string>> collections;  ///< By default, all.

  /// By collection, a test of `$it` that every document must pass to be seen. A store's predicates
  /// also bind its reads by key, its writes and its changes.
  std::map<std::string, json::value> predicates;

  /// Refuses, with JD0011, a query that would read a collection from end to end.
  bool refuse_full_scan = false;
};

/// Reads a profile in its JSON form: "safe", or an object whose members override the safe ones.
/// Throws MR0001, naming the member at fault.
profile parse_profile(const json::value& written);

struct query_options {
  /// The values of the query's parameters, by name.
  json::object externals;

  /// Refuses, with JD0010, a query for which `explain` reports a residual.
  bool strict = false;

  /// Applies on top of the store's profile, which it can only tighten.
  std::optional<millrace::profile> profile;

  /// Stop the query with MR2011 and MR2012. The time counts from the call. Neither one undoes a
  /// transaction that the query is part of.
  std::optional<std::chrono::milliseconds> timeout;
  std::stop_token cancel;

  /// Makes `explain` run a SELECT, and report each step's rows and time.
  bool analyze = false;

  /// What one group, sort or join of a SELECT may hold before it moves rows to a temporary file.
  std::size_t spill_bytes = std::size_t{128} << 20;
};

}  // namespace millrace
