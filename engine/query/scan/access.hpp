#pragma once

#include "engine/query/planner/predicates.hpp"
#include "engine/query/scan/row_reader.hpp"

// How a scan uses SQLite. An index only ever narrows the search: the scan's own filters still test
// every row that it finds.
namespace millrace::relational {

/// What gives a test of an index its values, once for each run of the statement.
struct index_operand {
  enum class use : std::uint8_t {
    value,
    bound,          ///< A value for a range.
    candidates,     ///< `tree` is an IN.
    earliest_text,  ///< A text that no spelling of this time, or of a later one, comes before.
    latest_text,
    earliest_utc_text,  ///< The same, among spellings in UTC.
    latest_utc_text,
    date_text,
    time_text,
  };

  expr tree;
  use as;
  bool is_required;  ///< Whether no row can pass while it is NULL.
};

/// What an index holds for a value, or for a bound on it. Nothing if it cannot narrow a search.
std::optional<json::value> form_in_index(value given, index_operand::use as);

/// The tests that indexes can make for a scan, with the predicates that bind its table.
class index_tests {
public:
  /// `is_utc` says whether all the times at a path are written in UTC.
  index_tests(const source& of, std::span<const expr> filters, const planner::table& stored,
              const planner::predicate_set& predicates,
              std::function<bool(const member_path&)> is_utc);

  /// Whether a search through an index can start from one of the tests, or from an equality.
  bool searches() const;
  bool searches_by_equality() const;

  /// The first of `keys` that an index can give the rows in the order of, and how far out of that
  /// order a time can then be, in microseconds.
  std::pair<std::vector<planner::sort_term>, std::int64_t> order_for(
      std::span<const sort_key> keys) const;

  /// The test that finds rows by the values of `column` in the last operand, if an index can.
  std::optional<planner::condition> lookup_by(column_id column) const;

  std::vector<planner::condition> conditions;
  std::vector<index_operand> operands;  ///< By slot.
  std::vector<expr> searched;           ///< The filters from which a search can start.
  std::size_t predicate_count;          ///< How many of `conditions` come from predicates.

private:
  std::optional<planner::condition> translate(const expr& test, bool is_required);
  std::optional<planner::condition> translate_parts(const expr& test, bool is_required);
  std::optional<planner::condition> translate_comparison(const expression& test, bool is_required);
  std::optional<planner::condition> translate_like(const expression& test);
  std::optional<planner::condition> test_of(const expr& column) const;
  planner::condition with_operand(planner::condition test, planner::relation holds,
                                  index_operand operand);
  const stored_column* column_of(const expr& tree) const;
  bool orders(const member_path& path) const;

  const source& source_;
  const planner::table& stored_;
  std::function<bool(const member_path&)> is_utc_;
};

/// An index through which a join's keys can find a scan's rows.
struct key_lookup {
  column_id column;
  planner::condition test;
  double share_per_key;  ///< Of the table.
  bool is_expected;      ///< Whether the optimiser expects keys few enough for it.
};

/// A search through an index costs about this many times as much, for each row, as reading them
/// all.
inline constexpr double search_cost = 6;

struct scan_access {
  row_layout layout;
  planner::scan_plan statement;
  std::vector<index_operand> operands;
  std::vector<key_lookup> lookups;
  double share = 1;  ///< Of the table, that the statement is expected to read.
  bool searches = false;
  bool is_restricted = false;

  /// Whether to use a lookup that finds this share of the table.
  bool prefers_lookup(double found, bool must_search) const {
    return found < std::min(share, 1 / search_cost) || (must_search && !searches);
  }
};

}  // namespace millrace::relational
