#pragma once

#include <functional>

#include "cdc/view/delta.hpp"
#include "engine/sqlite/connection.hpp"
#include "millrace/operation.hpp"

namespace millrace {

/// How far a backfill has scanned: all earlier inputs, and this one's rows before `rowid`.
struct backfill_cursor {
  std::size_t input = 0;
  std::int64_t rowid = 0;

  auto operator<=>(const backfill_cursor&) const = default;
};

/// A view's checkpoint, which is committed together with its rows.
struct view_progress {
  log_position position = 0;
  std::optional<backfill_cursor> backfill;  ///< While it is set, the rows are not yet to be read.
};

/// Names one of the multisets that a group keeps.
struct multiset_id {
  std::string_view group;
  std::size_t aggregate;
  bool of_failures;
};

/// One view's tables. docs/file-format.md describes them.
class view_storage {
public:
  explicit view_storage(std::string name);

  /// Replaces the tables with empty ones.
  void recreate(sqlite::connection& db) const;

  view_progress progress(sqlite::connection& db) const;
  void set_progress(sqlite::connection& db, const view_progress& progress) const;

  /// A group's running totals, or nothing if there is no such group.
  std::optional<std::string> state(sqlite::connection& db, std::string_view key) const;
  void put_row(sqlite::connection& db, std::string_view key, const view_row& row,
               std::string_view state = {}) const;
  void remove_row(sqlite::connection& db, std::string_view key) const;

  /// Visits the rows in key order, until `visit` returns false.
  void each_row(sqlite::connection& db, const std::function<bool(view_row)>& visit) const;

  void add_terms(sqlite::connection& db, const multiset_id& set, const multiset_delta& terms) const;
  /// The value of the least or the greatest term of a multiset that has some.
  std::string extreme_term(sqlite::connection& db, const multiset_id& set, bool greatest) const;

private:
  std::string name_;
  std::string rows_;
  std::string terms_;
  struct {
    std::string state, put_row, remove_row, add_term, remove_term, least_term, greatest_term;
  } sql_;
};

}  // namespace millrace
