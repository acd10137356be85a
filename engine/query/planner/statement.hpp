#pragma once

#include "engine/query/planner/bindings.hpp"

namespace millrace::planner {

/// One run of a scan, as SQL. Every value and member name in it is a parameter.
class select_statement {
public:
  select_statement(const scan_plan& planned, const statement_context& context)
      : plan_{planned}, context_{context}, bound_{context} {}

  bindings& bound() { return bound_; }

  /// Writes the text. `rowids`, unless null, are the only candidates. An aggregating statement
  /// calls `each_row`, which outlives this.
  void write(const std::vector<std::int64_t>* rowids, const std::function<void()>& each_row);

  const std::string& text() const { return text_; }

  /// The statement must not outlive this.
  sqlite::statement prepare(sqlite::connection& db) {
    return bound_.parameters().prepare(db, text_);
  }

  std::vector<std::string> narrative(sqlite::connection& db) {
    return bound_.parameters().narrative(db, text_);
  }

private:
  sql::fragments columns(const std::function<void()>& each_row);
  sql::fragments tests(const std::vector<std::int64_t>* rowids);
  std::string is_candidate(const std::vector<std::int64_t>& rowids);
  std::string is_an_end();
  sql::arrangement arrangement();

  const scan_plan& plan_;
  const statement_context& context_;
  bindings bound_;
  std::string text_;
};

/// Throws JD0011 if the statement would read all of `table`.
void require_search(select_statement& select, const std::string& table, sqlite::connection& db);

/// Gives SQLite the answer of the scan's `callback` for a row of `tested.columns`.
sqlite::parameters::action callback_of(const scan_plan& planned, query::frame& run);

}  // namespace millrace::planner
