// A test appears in a statement twice: once to narrow, so that an index can serve, and once to
// decide.
#include "engine/query/planner/statement.hpp"

#include <fmt/format.h>

#include "engine/query/planner/deciding.hpp"
#include "engine/query/planner/narrowing.hpp"

namespace millrace::planner {

void select_statement::write() {
  sql::select rows{plan_.only_counts ? sql::fragments{sql::row_count} : plan_.columns,
                   sql::quote_name(plan_.from->name())};
  if (rows.columns.empty()) rows.columns = {sql::rowid};
  if (auto narrowed = narrow(plan_, bound_)) rows.tests.push_back(*std::move(narrowed));
  for (const auto& test : plan_.conditions)
    if (test.decides) rows.tests.push_back(decide(test, bound_));
  text_ = rows.text();
  if (!plan_.only_counts) text_ = sql::arranged(std::move(text_), {order_by(plan_.order, bound_)});
}

void require_search(select_statement& select, const std::string& table, sqlite::connection& db) {
  if (sql::scans(select.narrative(db), table))
    throw error{errc::profile_refused,
                fmt::format("the profile refuses to read all of \"{}\"; filter by its key or by "
                            "an indexed member",
                            table),
                {.collection = table}};
}

void each_rowid(const scan_plan& planned, sqlite::connection& db, query::frame& run,
                query::function_ref<bool(std::int64_t)> visit) {
  std::exception_ptr failure;
  const statement_context context{run, failure};
  select_statement select{planned, context};
  select.write();
  try {
    for (auto row = select.prepare(db); row.step();)
      if (!visit(row.integer(0))) return;
  } catch (const sqlite::failure&) {
    if (failure) std::rethrow_exception(failure);
    throw;
  }
}

}  // namespace millrace::planner
