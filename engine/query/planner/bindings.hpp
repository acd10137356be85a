#pragma once

#include "engine/query/planner/scan_plan.hpp"
#include "engine/storage/sqlite/parameters.hpp"

namespace millrace::planner {

struct statement_context {
  query::frame& run;
  std::exception_ptr& failure;  ///< Where a function that SQLite calls leaves what it threw.
  bool explaining = false;      ///< Then no outer loop is running, and its values are made up.
};

/// The values in one run of a scan. Each call that binds one returns the SQL that stands for it,
/// and takes what `explain` is to show in its place.
class bindings {
public:
  explicit bindings(const statement_context& context)
      : context_{context}, bound_{context.failure} {}

  query::frame& run() const { return context_.run; }
  sqlite::parameters& parameters() { return bound_; }

  /// The values that a test compares with. Null if it only narrows, and they cannot be had.
  const query::sequence* values_of(const condition& test);

  std::string value(const json::value& scalar, const json::value& shown);
  std::string key(std::string bytes, const json::value& shown);

  /// The same, for what comes from the operands of `test`.
  std::string value(const condition& test, const json::value& scalar, const json::value& shown);
  std::string key(const condition& test, std::string bytes, const json::value& shown);

  std::string call(sql::function which, std::span<const std::string> columns,
                   const json::value& shown, sqlite::parameters::action action);

  /// A call that gives what `make` appends to an empty key, for the value that `member` reads at
  /// `path`. The reader outlives this.
  template <class Make>
  std::string key_call(const reader& member, const member_path& path, Make make) {
    return call(sql::function::key, member.columns,
                context_.explaining ? json::value(spell(path)) : json::value(),
                [this, &member, make](sqlite3_context* result, column_values row) mutable {
                  auto found = member.read(row);
                  if (found) run().tick_over(*found);
                  key_.clear();
                  make(key_, found);
                  sqlite::give_blob(result, key_);
                });
  }

  /// Takes back what `write` has bound, if it gives nothing.
  std::optional<std::string> attempt(query::function_ref<std::optional<std::string>()> write);

  bool explaining() const { return context_.explaining; }
  json::array take_shown() { return std::move(shown_); }

private:
  bool is_made_up(const condition& test) const;
  void show(const json::value& shown);
  void show(const condition& test, const json::value& shown);

  const statement_context& context_;
  sqlite::parameters bound_;
  json::array shown_;
  std::map<const condition*, std::optional<query::sequence>> values_;
  std::string key_;  // Of the row in hand.
};

}  // namespace millrace::planner
