#pragma once

#include <map>
#include <vector>

#include "engine/query/function_ref.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace::relational::dataflow {

/// What a circuit remembers under one key, or a change to that. It is gone once its weight is 0.
struct state_entry {
  std::int64_t weight = 0;
  std::int64_t matches = 0;  ///< Of a row in a join: its weight times the number of its partners.
  std::string value;

  /// The numbers add up, and a value replaces the one before.
  void add(const state_entry& change);
};

using state_changes = std::map<std::string, state_entry>;

struct key_range {
  std::string from;
  std::string to;  ///< The first that is left out.
};

/// One view's entries, in a table that all views share.
class state_table {
public:
  static constexpr auto name = "_millrace_view_state";
  static void install(sqlite::connection& db);

  state_table(sqlite::connection& db, std::int64_t view) : db_{db}, view_{view} {}

  sqlite::connection& db() const { return db_; }
  state_entry find(std::string_view key) const;
  void apply(const state_changes& changes) const;

private:
  friend class circuit_state;

  sqlite::connection& db_;
  std::int64_t view_;
};

/// The stored entries, as they will be once `pending` is applied. It only reads the table.
class circuit_state {
public:
  using entries = std::vector<std::pair<std::string, state_entry>>;

  /// `bytes` grows with `pending`.
  circuit_state(state_table stored, state_changes& pending, std::size_t& bytes)
      : stored_{stored}, pending_{pending}, bytes_{bytes} {}

  state_entry find(const std::string& key) const;
  void add(std::string key, const state_entry& change);

  /// Up to `most` entries, from the start of the range, or backwards from its end.
  entries read(const key_range& range, std::size_t most, bool backwards = false) const;

  /// Visits the range a batch at a time. `visit` may change the state.
  void each_batch(key_range range, query::function_ref<void(const entries&)> visit) const;

private:
  state_table stored_;
  state_changes& pending_;
  std::size_t& bytes_;
};

/// A *bag* of rows is the entries under one prefix. Each key ends with its row.
std::string key_of_row(std::string prefix, std::string_view row);
std::string_view row_in(std::string_view key);

}  // namespace millrace::relational::dataflow
