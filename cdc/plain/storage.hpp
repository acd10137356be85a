#pragma once

#include "cdc/plain/delta.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace {

/// Names one of the multisets that a group keeps.
struct multiset_id {
  std::string_view group;
  std::size_t aggregate;
  enum class part { values, failures, expired } holds = part::values;
};

/// One view's state, in tables that any number of views share, each under its own number.
/// docs/file-format.md describes them.
class view_storage final : public row_source {
public:
  /// Creates the tables, and returns their names.
  static std::vector<std::string> install(sqlite::connection& db);

  view_storage(sqlite::connection& db, std::int64_t number) : db_{db}, number_{number} {}

  void clear() const;

  relational::dataflow::state_table circuit_state() const { return {db_, number_}; }

  struct entry {
    view_row row;
    std::string state;  ///< A group's running totals.
  };
  std::optional<entry> find(std::string_view key) const;
  void put_row(std::string_view key, const view_row& row, std::string_view state = {}) const;
  void remove_row(std::string_view key) const;

  void each_row(row_visitor visit) const override;
  void each_sorted_row(row_visitor visit) const override;
  void each_failed_row(row_visitor visit) const override;
  bool has_sort_between(std::string_view from, std::string_view to) const override;

  /// Returns the weight that the term had before.
  std::int64_t add_term(const multiset_id& set, std::string_view term,
                        const term_delta& change) const;
  /// The value of the least or the greatest term of a multiset that has some.
  std::string extreme_term(const multiset_id& set, bool greatest) const;

  /// All of a small multiset.
  multiset_delta terms(const multiset_id& set) const;

  void each_key(query::function_ref<void(std::string_view)> visit) const;

  /// Stores a tuple on one side of a join, or without one removes it.
  void set_joined(std::size_t side, std::string_view key, std::string_view identity,
                  std::optional<std::string_view> tuple) const;
  /// Visits the tuples with `key` until `visit` returns false. It may change other sides.
  void each_joined(std::size_t side, std::string_view key,
                   query::function_ref<bool(std::string_view)> visit) const;

private:
  void each(std::string_view rest_of_select, row_visitor visit) const;

  sqlite::connection& db_;
  std::int64_t number_;
};

}  // namespace millrace
