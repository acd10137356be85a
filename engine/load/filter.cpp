// A member's own column decides any comparison with a value that it could hold. The others call
// back into C++. Each test may be NULL where it is false, which only a negation has to mind.
#include "engine/load/filter.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/collection/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/planner/joins.hpp"
#include "engine/planner/statement.hpp"
#include "engine/query/evaluate.hpp"

namespace millrace::load {
namespace {

using planner::column_values;
using planner::condition;
using planner::relation;

constexpr std::size_t most_listed = 500;  // Each is a parameter.

std::string_view symbol_of(relation holds) {
  switch (holds) {
    case relation::not_equal: return "<>";
    case relation::less: return "<";
    case relation::at_most: return "<=";
    case relation::greater: return ">";
    default: return ">=";
  }
}

bool is_range(relation holds) {
  return holds == relation::less || holds == relation::at_most || holds == relation::greater ||
         holds == relation::at_least;
}

// What a value is compared with. Sort keys have the language's equality, and its order within a
// kind.
class operand_set {
public:
  operand_set(relation holds, const json::array& values) : holds_{holds} {
    for (const auto& value : values) keys_.insert(sort_key(value));
    if (values.empty()) return;
    orders_strings_ = values.front().is_string();
    orders_numbers_ = values.front().is_number() && !std::isnan(exact_value(values.front()));
  }

  bool admit(const json::value& value) const {
    if (holds_ == relation::exists) return true;
    const auto key = sort_key(value);
    if (holds_ == relation::equal) return keys_.contains(key);
    if (holds_ == relation::not_equal) return !keys_.empty() && !keys_.contains(key);
    if (!(value.is_string() && orders_strings_) && !(value.is_number() && orders_numbers_))
      return false;
    const auto& bound = *keys_.begin();
    if (key == bound) return holds_ == relation::at_most || holds_ == relation::at_least;
    return (key < bound) == (holds_ == relation::less || holds_ == relation::at_most);
  }

private:
  relation holds_;
  std::set<std::string> keys_;
  bool orders_strings_ = false;
  bool orders_numbers_ = false;
};

class filter_writer {
public:
  filter_writer(const selection& rows, query::frame& run, parameters& bound, bool searches)
      : rows_{rows}, run_{run}, bound_{bound}, searches_{searches} {}

  std::vector<std::string> write() {
    std::vector<std::string> tests;
    for (const auto& one : rows_.scan().conditions) {
      auto test = one.decides ? decide(one) : narrow_to_prefix(one);
      if (!test.empty()) tests.push_back(std::move(test));
    }
    if (!rows_.scan().callback) return tests;
    // SQLite may reorder an AND, and an error must not tell of a row that a predicate hides.
    tests.push_back(tests.empty() ? evaluate()
                                  : fmt::format("CASE WHEN {} THEN {} END",
                                                fmt::join(tests, " AND "), evaluate()));
    return tests;
  }

private:
  std::string decide(const condition& test) {
    if (test.shape == condition::form::test) return compare(test);
    std::vector<std::string> parts;
    parts.reserve(test.parts.size());
    for (const auto& part : test.parts) parts.push_back(decide(part));
    if (test.shape == condition::form::negation) return fmt::format("({}) IS NOT 1", parts.front());
    return fmt::format("({})",
                       fmt::join(parts, test.shape == condition::form::all ? " AND " : " OR "));
  }

  std::string compare(const condition& test) {
    const auto holds = test.test.holds;
    const auto values = values_of(test);
    const auto* column = column_at(test.path);
    const auto fits = [&](const json::value& value) { return column_holds(*column, value); };
    if (column != nullptr && column->source == column_source::member &&
        values.size() <= most_listed && std::ranges::all_of(values, fits) &&
        !(column->boolean && is_range(holds)))
      return compare_column(name_of(*column), holds, values);

    auto exact = bound_.call(
        "millrace_test", test.value.columns,
        [&test, operands = operand_set{holds, values}](sqlite3_context* call, column_values row) {
          const auto value = test.value.read(row);
          sqlite3_result_int(call, value && operands.admit(*value) ? 1 : 0);
        });
    if (column == nullptr || column->source != column_source::epoch || values.size() != 1)
      return exact;
    const auto around = planner::instants_around(*column, holds, values.front());
    if (!around) return exact;
    const auto first = bound_.scalar(around->first);
    const auto last = bound_.scalar(around->second);
    return fmt::format("{} BETWEEN {} AND {} AND {}", name_of(*column), first, last, exact);
  }

  std::string compare_column(const std::string& column, relation holds, const json::array& values) {
    if (holds == relation::exists) return column + " IS NOT NULL";
    if (values.empty()) return "0";
    std::vector<std::string> listed;
    for (const auto& value : values) listed.push_back(bound_.scalar(value));
    if (holds == relation::equal) return fmt::format("{} IN ({})", column, fmt::join(listed, ", "));
    return fmt::format("{} {} {}", column, symbol_of(holds), listed.front());
  }

  // The test itself is part of what `evaluate` runs.
  std::string narrow_to_prefix(const condition& test) {
    if (!searches_ || test.shape != condition::form::test ||
        test.test.holds != relation::starts_with || !test.column ||
        test.column->type != column_type::text ||
        !planner::cannot_fail(*test.test.right.front(), {}))
      return "";
    const auto values = values_of(test);
    if (values.size() != 1 || !values[0].is_string() || values[0].get_string().empty()) return "";
    const auto first = bound_.scalar(values[0]);
    const auto last = bound_.scalar(json::value(std::string{values[0].get_string()} + "\xFF"));
    return fmt::format("{} BETWEEN {} AND {}", test.column->sql, first, last);
  }

  std::string evaluate() {
    return bound_.call(
        "millrace_test", rows_.scan().tested.columns,
        [&scan = rows_.scan(), &run = run_](sqlite3_context* call, column_values row) {
          for (const auto& [slot, path, member, first] : scan.tested.entries) {
            auto value = member.read(row.subspan(first, member.columns.size()));
            run.set(slot, value ? run.own(*std::move(value)) : query::item{});
          }
          sqlite3_result_int(call, query::truth(*scan.callback, run) ? 1 : 0);
        });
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
    return (searches_ ? "" : "+") + sql::quote_name(column.name);
  }

  const selection& rows_;
  query::frame& run_;
  parameters& bound_;
  bool searches_;
};

}  // namespace

std::vector<std::string> filter(const selection& rows, query::frame& run, parameters& bound,
                                bool searches) {
  return filter_writer{rows, run, bound, searches}.write();
}

}  // namespace millrace::load
