#pragma once

#include <deque>

#include "engine/planner/plan.hpp"
#include "engine/sqlite/functions.hpp"

namespace millrace::planner {

/// Thrown by a statement whose sort keys the language would refuse to compare.
struct unsortable {};

struct statement_context {
  query::frame& run;
  std::optional<std::size_t> max_rows;
  std::exception_ptr& failure;  ///< Where a function that SQLite calls leaves what it threw.
  bool explaining = false;      ///< Then no outer loop is running, and its values are made up.
};

/// One run of a scan, as SQL. Every value and member name in it is a parameter.
class select_statement {
public:
  select_statement(const scan_plan& planned, const statement_context& context)
      : plan_{planned}, context_{context}, run_{context.run} {}
  select_statement(const select_statement&) = delete;

  /// The values that a test compares with. Null if it only narrows, and they cannot be had.
  const query::sequence* values_of(const condition& test);

  /// Writes the text. `rowids`, unless null, are the only candidates. An aggregating statement
  /// calls `each_row`, which outlives this.
  void write(const std::vector<std::int64_t>* rowids, const std::function<void()>& each_row);

  const std::string& text() const { return text_; }

  /// The statement, after `prefix`, with its parameters bound. It must not outlive this.
  sqlite::statement prepare(sqlite::connection& db, std::string_view prefix = "");

  /// SQLite's own account of how it would run the statement.
  std::vector<std::string> narrative(sqlite::connection& db);

  /// When explaining: what each parameter stands for.
  json::array take_parameters() { return std::move(shown_); }

private:
  using parameter =
      std::variant<json::value, std::string, sqlite::callback*>;  // A string is a blob.

  void write_columns(const std::function<void()>& each_row);
  void write_ends();
  bool write_where(const std::vector<std::int64_t>* rowids);
  void write_order(std::span<const sort_term> terms);
  void write_sort_key(const sort_term& term);
  void write_window();

  bool narrow_all();
  bool narrow(const condition& test);
  bool narrow_to_values(const condition& test, const query::sequence& values);
  bool narrow_to_range(const condition& test, const json::value& bound);
  bool narrow_to_instant(const condition& test, const json::value& text);

  void decide(const condition& test);
  void decide_equal(const condition& test, const query::sequence& values);
  void decide_range(const condition& test, const json::value& bound);
  void write_key(const condition& test);

  void write_call(std::string_view function, const std::vector<std::string>& columns,
                  const json::value& shown, decltype(sqlite::callback::call) action);
  void load(const row_slots& slots, column_values row);
  void bind(parameter value, const json::value& shown);
  void bind_for(const condition& test, parameter value, const json::value& shown);
  bool is_made_up(const condition& test) const;
  bool attempt(query::function_ref<bool()> write_part);

  const scan_plan& plan_;
  const statement_context& context_;
  query::frame& run_;
  std::string text_;
  std::vector<parameter> parameters_;
  json::array shown_;
  std::deque<sqlite::callback> callbacks_;
  std::map<const condition*, std::optional<query::sequence>> values_;
  std::string key_;  // Of the row in hand.
};

/// The epochs of every text that may be in the relation with `text`, if that is a time.
std::optional<std::pair<std::int64_t, std::int64_t>> instants_around(const column_model& column,
                                                                     relation holds,
                                                                     const json::value& text);

/// A path as a query would write it.
std::string spell(const member_path& path);

}  // namespace millrace::planner
