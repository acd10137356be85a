// A test appears in a statement twice: once to narrow, so that an index can serve, and once to
// decide.
#include "engine/query/planner/statement.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/query/planner/deciding.hpp"
#include "engine/query/planner/narrowing.hpp"

namespace millrace::planner {
namespace {

using namespace query;

void load_slots(const row_slots& slots, column_values row, frame& run) {
  for (const auto& entry : slots.entries) {
    auto value = entry.value.read(row.subspan(entry.first_column, entry.value.columns.size()));
    run.set(entry.slot, !value               ? item{}
                        : value->is_number() ? item::copy_number(*value)
                                             : run.own(*std::move(value)));
  }
}

}  // namespace

void select_statement::write(const std::vector<std::int64_t>* rowids,
                             const std::function<void()>& each_row) {
  const bool aggregates = plan_.yields == scan_plan::output::aggregates;
  sql::select rows{columns(each_row), sql::quote_name(plan_.from->name())};
  rows.tests = plan_.ends.empty() ? tests(rowids) : sql::fragments{is_an_end()};
  // Groups come in order of first appearance, so their rows must come by rowid.
  rows.uses_indexes = !aggregates || !plan_.ends.empty();
  text_ = rows.text();
  if (!aggregates && plan_.yields != scan_plan::output::count)
    text_ = sql::arranged(std::move(text_), arrangement());
}

sql::fragments select_statement::columns(const std::function<void()>& each_row) {
  if (plan_.yields == scan_plan::output::count) return {sql::row_count};
  if (plan_.yields == scan_plan::output::aggregates)
    return {bound_.call(sql::function::aggregate, plan_.aggregated.columns, "aggregates",
                        [this, &each_row](sqlite3_context*, column_values row) {
                          load_slots(plan_.aggregated, row, context_.run);
                          each_row();
                        })};
  return plan_.documents.columns.empty() ? sql::fragments{sql::rowid} : plan_.documents.columns;
}

sql::fragments select_statement::tests(const std::vector<std::int64_t>* rowids) {
  sql::fragments all;
  if (auto narrowed = rowids != nullptr ? is_candidate(*rowids) : narrow(plan_, bound_))
    all.push_back(*std::move(narrowed));
  const auto narrowing = std::ssize(all);
  for (const auto& test : plan_.conditions)
    if (test.decides) all.push_back(decide(test, bound_));
  if (!plan_.callback) return all;
  // The callback must never see a row that a predicate hides.
  auto last = sql::in_turn(
      std::span{all}.subspan(narrowing),
      bound_.call(sql::function::test, plan_.tested.columns, json::value(plan_.callback->doc_path),
                  callback_of(plan_, context_.run)));
  all.resize(narrowing);
  all.push_back(std::move(last));
  return all;
}

std::string select_statement::is_candidate(const std::vector<std::int64_t>& rowids) {
  const json::value shown = "from the hash";
  if (rowids.size() == 1)
    return sql::compare(sql::rowid, sql::comparator::equal, bound_.value(rowids.front(), shown));
  const json::value listed(fmt::format("[{}]", fmt::join(rowids, ",")));
  return sql::among_json(sql::rowid, bound_.value(listed, shown));
}

std::string select_statement::is_an_end() {
  sql::fragments firsts;
  for (const auto& end : plan_.ends) {
    sql::select rows{{sql::rowid}, sql::quote_name(plan_.from->name()), tests(nullptr)};
    // A REAL column gives only part of the order, and SQLite then needs a range to choose it.
    rows.tests.push_back(end.column->type == column_type::real ? sql::is_real(end.column->sql)
                                                               : sql::is_not_null(end.column->sql));
    firsts.push_back(sql::subquery(sql::arranged(
        rows.text(), {order_by({&end, 1}, bound_, end.spec.descending), bound_.value(1, 1)})));
  }
  return sql::among(sql::rowid, firsts);
}

sql::arrangement select_statement::arrangement() {
  sql::arrangement how{order_by(plan_.order, bound_)};
  if (!plan_.window && !context_.max_rows) return how;
  positions window{0, SIZE_MAX};
  if (const auto* applied = plan_.window ? plan_.window->as<call>() : nullptr) {
    try {
      window = applied->args.size() == 1
                   ? positions{0, 1}
                   : selected_positions({*plan_.window, *applied, context_.run});
    } catch (const error&) {
      if (!context_.explaining) throw;
    }
  }
  constexpr std::size_t most = INT64_MAX / 2;
  const auto count = std::min(window.end - std::min(window.first, window.end),
                              std::min(context_.max_rows.value_or(most), most) + 1);
  how.limit = bound_.value(count, count);
  if (window.first > 0) how.offset = bound_.value(std::min(window.first, most), window.first);
  return how;
}

void require_search(select_statement& select, const std::string& table, sqlite::connection& db) {
  if (sql::scans(select.narrative(db), table))
    throw error{errc::profile_refused,
                fmt::format("the profile refuses to read all of \"{}\"; filter by its key or by "
                            "an indexed member",
                            table),
                {.collection = table}};
}

sqlite::parameters::action callback_of(const scan_plan& planned, frame& run) {
  return [&planned, &run](sqlite3_context* result, column_values row) {
    load_slots(planned.tested, row, run);
    sqlite3_result_int(result, truth(*planned.callback, run) ? 1 : 0);
  };
}

}  // namespace millrace::planner
