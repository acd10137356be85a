#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cdc/dataflow/state.hpp"
#include "engine/json/exact_sum.hpp"
#include "engine/query/function_ref.hpp"
#include "millrace/json.hpp"

namespace millrace {

/// The first of a row's `sort` bytes.
enum class row_rank : char {
  fails_all,  ///< It has no sort keys, and fails the whole answer.
  shown,
  hidden,  ///< It has neither items nor a failure.
};

/// What one tuple or group contributes to a view's answer, as it is stored.
struct view_row {
  /// If the plan is sorted: a `row_rank`, then bytes in the order of its sort keys. Rows that tie
  /// are in the order of their stored keys.
  std::string sort;
  std::string keys;   ///< Its sort keys, a line each, if comparing the later ones can fail.
  std::string name;   ///< Its key in the view's collection, as JSON.
  std::string items;  ///< What `$return` yields for it, as a line of JSON each.
  std::optional<std::string> failure;  ///< The error that follows those items, as JSON.

  bool operator==(const view_row&) const = default;
};

/// Where a view's rows are kept.
class row_source {
public:
  using row_visitor = query::function_ref<bool(const view_row&)>;

  virtual ~row_source() = default;

  /// Each of these visits rows until `visit` returns false: in key order, in sort order short of
  /// the hidden ones, and those with a failure.
  virtual void each_row(row_visitor visit) const = 0;
  virtual void each_sorted_row(row_visitor visit) const = 0;
  virtual void each_failed_row(row_visitor visit) const = 0;

  /// Whether some row's `sort` is at least `from`, and less than `to`.
  virtual bool has_sort_between(std::string_view from, std::string_view to) const = 0;
};

/// A change to a multiset, by each value's `append_sort_key` bytes.
struct term_delta {
  std::int64_t weight = 0;
  std::string value;
};
using multiset_delta = std::map<std::string, term_delta>;

struct aggregate_delta {
  std::int64_t count = 0;
  exact_sum sum;
  exact_sum squares;
  multiset_delta values;    ///< Only if the aggregate `keeps_values`.
  multiset_delta expired;   ///< Of a minimum or a maximum, the values that stay for ever.
  multiset_delta failures;  ///< The error of each tuple whose share could not be aggregated.
};

struct group_delta {
  std::int64_t tuples = 0;
  std::vector<std::optional<json::value>> keys;
  std::vector<aggregate_delta> aggregates;
};

/// The net effect of any number of changes on a view. It is worked out without reading the view, so
/// a group that changes a thousand times is read and written once. Both maps are by stored key.
struct view_delta {
  std::map<std::string, std::optional<view_row>> rows;  ///< Absent for a row that is removed.
  std::map<std::string, group_delta> groups;
  relational::dataflow::state_changes state;  ///< Of a circuit.
  std::size_t bytes = 0;                      ///< Roughly the memory that it holds.

  /// Whether it should be written out before it takes more.
  bool full() const { return bytes >= enough; }
  static constexpr std::size_t enough = std::size_t{4} << 20;
};

/// The first byte of a stored key. Failures sort first, so a reader meets them before any row.
enum class key_space : char { failure = 'e', group = 'g', tuple = 't' };

}  // namespace millrace
