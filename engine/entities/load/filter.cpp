// A comparison runs in SQL if the member has its own column, and that could hold the value. Other
// comparisons call back into C++.
#include "engine/entities/load/filter.hpp"

#include <algorithm>
#include <cmath>

#include <sqlite3.h>

#include "engine/documents/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/planner/analysis.hpp"
#include "engine/query/planner/narrowing.hpp"

namespace millrace::load {
namespace {

using planner::column_values;
using planner::condition;
using planner::relation;

constexpr std::size_t most_listed = 500;  // Each is a parameter.

// The right-hand side of a comparison, as sort keys. These are equal just when the language says
// so, and have its order among values of one type.
class operand_set {
public:
  operand_set(const planner::comparison& test, const json::array& values)
      : holds_{test.holds}, sql_{test.sql} {
    for (const auto& value : values) keys_.insert(sort_key(value));
    if (values.empty()) return;
    orders_strings_ = values.front().is_string();
    orders_numbers_ = values.front().is_number() && !std::isnan(exact_value(values.front()));
  }

  bool admit(const json::value& value) const {
    if (sql_ && value.is_null()) return false;
    if (sql_ && value.is_bool()) return admit(value.get_bool() ? 1 : 0);
    if (holds_ == relation::exists) return true;
    const auto key = sort_key(value);
    if (holds_ == relation::equal) return keys_.contains(key);
    if (holds_ == relation::not_equal) return !keys_.empty() && !keys_.contains(key);
    if (!has_order(value)) return false;
    const auto& bound = *keys_.begin();
    if (key == bound) return holds_ == relation::at_most || holds_ == relation::at_least;
    return (key < bound) == is_downward(holds_);
  }

private:
  // SQL puts every kind of value in one order.
  bool has_order(const json::value& value) const {
    if (sql_) return !keys_.empty();
    return (value.is_string() && orders_strings_) || (value.is_number() && orders_numbers_);
  }

  relation holds_;
  bool sql_;
  std::set<std::string> keys_;
  bool orders_strings_ = false;
  bool orders_numbers_ = false;
};

class filter_writer {
public:
  filter_writer(const selection& rows, query::frame& run, sqlite::parameters& bound, bool searches)
      : rows_{rows}, run_{run}, bound_{bound}, searches_{searches} {}

  std::vector<std::string> write() {
    std::vector<std::string> tests;
    for (const auto& one : rows_.scan.conditions) {
      auto test = one.decides ? decide(one) : narrow_to_prefix(one);
      if (!test.empty()) tests.push_back(std::move(test));
    }
    if (!rows_.callback) return tests;
    // The callback runs last, so that its errors cannot reveal a row that a predicate hides.
    return {sql::in_turn(
        tests, bound_.call(sql::function::test, rows_.tested.columns, rows_.callback_in(run_)))};
  }

private:
  std::string decide(const condition& test) {
    if (test.shape == condition::form::test) return compare(test);
    return combine(test, [this](const condition& part) { return decide(part); });
  }

  std::string compare(const condition& test) {
    const auto holds = test.test.holds;
    const auto values = values_of(test);
    const auto* column = column_at(test.path);
    const auto fits = [&](const json::value& value) { return column_holds(*column, value); };
    if (column != nullptr && column->source == column_source::member &&
        values.size() <= most_listed && std::ranges::all_of(values, fits) &&
        (!is_range(holds) || (!column->boolean && column->type != column_type::any)))
      return compare_column(name_of(*column), holds, values);

    auto exact = bound_.call(sql::function::test, test.value.columns,
                             [&test, operands = operand_set{test.test, values}](
                                 sqlite3_context* call, column_values row) {
                               const auto value = test.value.read(row);
                               sqlite3_result_int(call, value && operands.admit(*value) ? 1 : 0);
                             });
    if (column == nullptr || column->source != column_source::epoch || values.size() != 1)
      return exact;
    const auto around = planner::instants_around(*column, holds, values.front());
    if (!around) return exact;
    return sql::all_of(
        std::array{bound_.between(name_of(*column), around->first, around->second), exact});
  }

  std::string compare_column(const std::string& column, relation holds, const json::array& values) {
    if (holds == relation::exists) return sql::is_not_null(column);
    if (values.empty()) return sql::never;
    sql::fragments listed;
    for (const auto& value : values) listed.push_back(bound_.scalar(value));
    return holds == relation::equal ? sql::among(column, listed)
                                    : sql::compare(column, comparator_of(holds), listed.front());
  }

  // Only narrows the search to an index range. The scan's callback makes the exact test.
  std::string narrow_to_prefix(const condition& test) {
    if (!searches_ || test.shape != condition::form::test ||
        test.test.holds != relation::starts_with || !test.column ||
        test.column->type != column_type::text || !planner::cannot_fail(*test.test.right.front()))
      return "";
    const auto values = values_of(test);
    const auto around = values.size() == 1 ? planner::texts_around(values.front()) : std::nullopt;
    return around ? bound_.between(test.column->sql, around->first, around->second) : "";
  }

  json::array values_of(const condition& test) {
    json::array values;
    for (const auto& item : planner::operand_values(test.test, run_)) values.push_back(*item);
    return values;
  }

  const column_model* column_at(const member_path& path) const {
    const auto* name = path.size() == 1 ? std::get_if<std::string>(path.data()) : nullptr;
    return name != nullptr ? rows_.model->find_column(*name) : nullptr;
  }

  std::string name_of(const column_model& column) const {
    const auto name = sql::quote_column(column.name);
    return searches_ ? name : sql::unindexed(name);
  }

  const selection& rows_;
  query::frame& run_;
  sqlite::parameters& bound_;
  bool searches_;
};

}  // namespace

std::vector<std::string> filter(const selection& rows, query::frame& run, sqlite::parameters& bound,
                                bool searches) {
  return filter_writer{rows, run, bound, searches}.write();
}

}  // namespace millrace::load
