#include "engine/query/planner/narrowing.hpp"

#include <cmath>

#include "engine/documents/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "engine/text.hpp"

namespace millrace::planner {
namespace {

using narrowed = std::optional<std::string>;

// Whether the column holds this number as it is. SQLite rounds others, and not always to nearest.
bool is_exact(const json::value& number, const index_column& column) {
  return to_int64(number) &&
         (column.type != column_type::real || std::abs(exact_value(number)) <= 0x1p53L);
}

double widened(const json::value& number, bool upward) {
  const auto value = static_cast<double>(exact_value(number));
  const double margin = std::isfinite(value) ? std::abs(value) * 1e-14 + 1e-300 : 0;
  return upward ? value + margin : value - margin;
}

// What a column may hold for any of some values.
struct stored_forms {
  json::array exact;
  std::optional<std::pair<double, double>> envelope;
  bool null = false;

  /// Returns false if there is no telling.
  bool add(const json::value& value, const index_column& column) {
    if (value.is_bool()) return add(value.get_bool() ? 1 : 0, column);
    if (value.is_null()) {
      null = true;
    } else if (value.is_string()) {
      if (column.type == column_type::real && !column.typed) return false;
      if (valid_utf8(value.get_string()) == value.get_string()) exact.push_back(value);
    } else if (value.is_number() && !std::isfinite(exact_value(value))) {
      return true;  // No document holds it.
    } else if (value.is_number() && (column.mixed_keys || is_exact(value, column))) {
      exact.push_back(column.mixed_keys ? number_as_key(value) : value);
    } else if (!value.is_number() || column.type == column_type::text) {
      return column.typed;
    } else {
      const std::pair around{widened(value, false), widened(value, true)};
      envelope = {std::min(envelope.value_or(around).first, around.first),
                  std::max(envelope.value_or(around).second, around.second)};
    }
    return true;
  }
};

class narrower {
public:
  explicit narrower(bindings& bound) : bound_{bound} {}

  narrowed narrow(const condition& test) {
    if (test.shape == condition::form::negation) return std::nullopt;
    if (test.shape != condition::form::test) return bound_.attempt([&] { return by_parts(test); });
    const auto holds = test.test.holds;
    if (!test.column || holds == relation::exists || holds == relation::not_equal)
      return std::nullopt;
    const auto* values = bound_.values_of(test);
    if (values == nullptr) return std::nullopt;
    const bool is_epoch = test.column->epoch != nullptr;
    if (holds == relation::equal && !is_epoch) return to_values(test, *values);
    if (values->size() != 1) return std::nullopt;
    return is_epoch ? to_instant(test, **values->begin()) : to_range(test, **values->begin());
  }

  /// Whether an index gives the test's rows in rowid order.
  bool is_point(const condition& test) {
    if (test.shape != condition::form::test || test.test.holds != relation::equal ||
        !test.uses_index())
      return false;
    const auto* values = bound_.values_of(test);
    return values != nullptr && values->size() == 1 &&
           (!(*values->begin())->is_number() || is_exact(**values->begin(), *test.column));
  }

private:
  narrowed by_parts(const condition& test) {
    sql::fragments parts;
    for (const auto& part : test.parts)
      if (auto written = narrow(part)) parts.push_back(*std::move(written));
    if (test.shape == condition::form::all) return parts.empty() ? narrowed{} : sql::all_of(parts);
    return parts.size() == test.parts.size() ? sql::any_of(parts) : narrowed{};
  }

  narrowed to_values(const condition& test, const query::sequence& values) {
    const auto& column = *test.column;
    stored_forms forms;
    for (const auto& one : values) {
      bound_.run().tick();
      if (!forms.add(*one, column)) return std::nullopt;
    }
    const auto& [exact, envelope, null] = forms;
    sql::fragments ways;
    if (exact.size() > 1) {
      const json::value listed(to_json(exact));
      ways.push_back(sql::among_json(column.sql, bound_.value(test, listed, exact)));
    } else if (!exact.empty() || (!envelope && !null)) {
      const auto only = exact.empty() ? json::value() : exact.front();
      ways.push_back(sql::compare(column.sql, sql::comparator::equal, bind(test, only)));
    }
    if (null) ways.push_back(sql::is_null(column.sql));
    if (envelope) ways.push_back(within(test, *envelope));
    return sql::any_of(ways);
  }

  narrowed to_range(const condition& test, const json::value& limit) {
    const auto& column = *test.column;
    const auto holds = test.test.holds;
    const bool any = column.type == column_type::any;
    const bool upward = is_upward(holds);
    if (!limit.is_string() && (!limit.is_number() || std::isnan(exact_value(limit))))
      return std::nullopt;
    if (!any && limit.is_string() != (column.type == column_type::text)) return std::nullopt;
    // In SQL's order, values of the other kind match too, and a column may have converted them.
    if (test.test.sql && upward == limit.is_number() && !any && !column.typed) return std::nullopt;
    if (holds == relation::starts_with) return to_prefix(test, limit);
    const bool exact = limit.is_string() || is_exact(limit, column);
    const bool keeps_strict = exact && (limit.is_string() || column.type == column_type::integer);
    const auto closed = upward ? relation::at_least : relation::at_most;
    return sql::compare(
        column.sql, comparator_of(keeps_strict ? holds : closed),
        bound_.value(test, exact ? limit : json::value(widened(limit, !upward)), limit));
  }

  narrowed to_prefix(const condition& test, const json::value& prefix) {
    const auto around = texts_around(prefix);
    if (!around) return std::nullopt;
    return sql::between(test.column->sql,
                        {bind(test, around->first), bound_.value(test, around->second, prefix)});
  }

  narrowed to_instant(const condition& test, const json::value& text) {
    const auto around = instants_around(*test.column->epoch, test.test.holds, text);
    return around ? within(test, *around) : narrowed{};
  }

  std::string within(const condition& test, const auto& ends) {
    return sql::between(test.column->sql, {bind(test, ends.first), bind(test, ends.second)});
  }

  std::string bind(const condition& test, const json::value& value) {
    return bound_.value(test, value, value);
  }

  bindings& bound_;
};

}  // namespace

std::optional<std::string> narrow(const scan_plan& planned, bindings& bound) {
  const auto& tests = planned.conditions;
  if (std::ranges::none_of(tests, &condition::uses_index)) return std::nullopt;
  narrower writer{bound};
  // Asked for a range in rowid order, SQLite would scan the table rather than sort.
  const auto is_point = [&](const condition& test) { return writer.is_point(test); };
  const bool by_rowids = planned.order.empty() && std::ranges::none_of(tests, is_point);
  // With no statistics, SQLite might prefer a constant's index to the join's.
  const bool probes = std::ranges::any_of(
      tests, [](const condition& test) { return test.joins() && test.uses_index(); });
  return bound.attempt([&]() -> narrowed {
    sql::fragments parts;
    bool indexed = false;
    for (const auto& test : tests) {
      auto written = probes && test.uses_index() && !test.varies ? narrowed{} : writer.narrow(test);
      if (!written) continue;
      parts.push_back(*std::move(written));
      indexed = indexed || test.uses_index();
    }
    if (!indexed) return std::nullopt;
    return by_rowids ? sql::among_matches(planned.from->name(), std::move(parts))
                     : sql::all_of(parts);
  });
}

std::optional<std::pair<json::value, json::value>> texts_around(const json::value& prefix) {
  if (!prefix.is_string() || prefix.get_string().empty()) return std::nullopt;
  return std::pair{prefix, json::value(std::string{prefix.get_string()} + "\xFF")};
}

// Texts of different precision order differently from their instants only within one second.
std::optional<std::pair<std::int64_t, std::int64_t>> instants_around(const column_model& column,
                                                                     relation holds,
                                                                     const json::value& text) {
  constexpr std::int64_t second = 1000;
  const auto instant = epoch_in(column, text);
  if (!instant || (holds != relation::equal && !is_range(holds))) return std::nullopt;
  return std::pair{is_downward(holds) ? INT64_MIN : *instant - second,
                   is_upward(holds) ? INT64_MAX : *instant + second};
}

}  // namespace millrace::planner
