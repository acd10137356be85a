#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/json/exact_sum.hpp"
#include "millrace/json.hpp"

namespace millrace {

/// What one tuple or group contributes to a view's answer, as it is stored.
struct view_row {
  std::optional<std::string> order;    ///< Its sort keys. Absent if it fails the whole query.
  std::string items;                   ///< What `$return` yields for it, as a JSON array.
  std::optional<std::string> failure;  ///< The error that follows those items, as JSON.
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
  multiset_delta values;    ///< Only of `$min` and `$max`.
  multiset_delta failures;  ///< The error of each document whose share could not be aggregated.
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
  std::size_t bytes = 0;  ///< Roughly the memory that it holds.

  /// Whether it should be written out before it takes more.
  bool full() const { return bytes >= std::size_t{4} << 20; }
};

/// The first byte of a stored key. Failures sort first, so a reader meets them before any row.
enum class key_space : char { failure = 'e', group = 'g', tuple = 't' };

}  // namespace millrace
