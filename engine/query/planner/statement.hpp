#pragma once

#include "engine/query/planner/bindings.hpp"

namespace millrace::planner {

/// One run of a scan, as SQL. Every value and member name in it is a parameter.
class select_statement {
public:
  select_statement(const scan_plan& planned, const statement_context& context)
      : plan_{planned}, bound_{context} {}

  bindings& bound() { return bound_; }

  void write();

  const std::string& text() const { return text_; }

  /// The statement must not outlive this.
  sqlite::statement prepare(sqlite::connection& db) {
    return bound_.parameters().prepare(db, text_);
  }

  std::vector<std::string> narrative(sqlite::connection& db) {
    return bound_.parameters().narrative(db, text_);
  }

private:
  const scan_plan& plan_;
  bindings bound_;
  std::string text_;
};

/// Throws JD0011 if the statement would read all of `table`.
void require_search(select_statement& select, const std::string& table, sqlite::connection& db);

/// Visits the rowids that pass the scan's conditions, in its order, until `visit` returns false.
/// Throws `unsortable`.
void each_rowid(const scan_plan& planned, sqlite::connection& db, query::frame& run,
                query::function_ref<bool(std::int64_t)> visit);

}  // namespace millrace::planner
