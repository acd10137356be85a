#include "engine/query/planner/deciding.hpp"

#include <cmath>

#include <boost/algorithm/hex.hpp>

#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"

namespace millrace::planner {
namespace {

using found_value = std::optional<json::value>;

// No sort key is a prefix of another, so a byte after one places a bound just below or above it.
enum class edge : char { below = 0, at = 1, above = 2 };

void append_key(std::string& key, const json::value* value, edge side = edge::at) {
  append_sort_key(key, value);
  key += static_cast<char>(side);
}

std::string key_of(const json::value* value, edge side = edge::at) {
  std::string key;
  append_key(key, value, side);
  return key;
}

std::string key_of(const json::value& value, edge side = edge::at) {
  return key_of(&value, side);
}

void apply_sql_rules(found_value& value) {
  if (value && value->is_bool()) *value = value->get_bool() ? 1 : 0;
  if (value && value->is_null()) value.reset();
}

std::string tested_key(const condition& test, bindings& bound) {
  return bound.key_call(test.value, test.path, [&test](std::string& key, found_value& value) {
    if (test.test.sql) apply_sql_rules(value);
    append_key(key, value ? &*value : nullptr);
  });
}

std::string is_one_of(const condition& test, const query::sequence& values, bindings& bound) {
  const auto key = tested_key(test, bound);
  if (values.size() == 1)
    return sql::compare(key, sql::comparator::equal,
                        bound.key(test, key_of(**values.begin()), **values.begin()));
  json::array keys;
  json::array shown;
  for (const auto& value : values) {
    bound.run().tick_over(*value);
    keys.emplace_back(boost::algorithm::hex(key_of(*value)));
    if (bound.explaining()) shown.push_back(*value);
  }
  return sql::among_hex(key, bound.value(test, json::value(to_json(keys)), shown));
}

// Holds only where there is a value.
std::string is_none_of(const condition& test, const query::sequence& values, bindings& bound) {
  const auto key = tested_key(test, bound);
  sql::fragments excluded{bound.key(key_of(nullptr), "missing")};
  for (const auto& value : values) excluded.push_back(bound.key(test, key_of(*value), *value));
  return sql::negation(sql::among(key, excluded));
}

std::string is_beyond(const condition& test, const json::value& limit, bindings& bound) {
  const auto holds = test.test.holds;
  if (limit.is_number() ? std::isnan(exact_value(limit)) : !test.test.sql && !limit.is_string())
    return sql::never;
  const bool strict = holds == relation::greater || holds == relation::less;
  const auto key = tested_key(test, bound);
  const auto near =
      bound.key(test, key_of(limit, strict == is_upward(holds) ? edge::above : edge::below), limit);
  if (is_downward(holds)) {
    const auto least = test.test.sql || limit.is_number() ? json::value(-HUGE_VAL) : "";
    return sql::between(key, {bound.key(key_of(least, edge::below), "least"), near});
  }
  const auto next_kind = limit.is_number() ? json::value("") : json::value(json::array_kind);
  const auto greatest =
      test.test.sql ? std::string{past_every_key} : key_of(next_kind, edge::below);
  return sql::between(key, {near, bound.key(greatest, "greatest")});
}

std::string ordering_key(const sort_term& term, bindings& bound) {
  auto make = [&term, saw_strings = std::optional<bool>{}](std::string& key,
                                                           found_value& value) mutable {
    if (term.spec.mode == query::order_mode::sql) {
      apply_sql_rules(value);
    } else if (value && !term.column) {
      if (!saw_strings) saw_strings = value->is_string();
      if (*saw_strings ? !value->is_string() : !value->is_number()) throw unsortable{};
    }
    if (!value && term.spec.empty_greatest)
      key += past_every_key;
    else
      append_sort_key(key, value ? &*value : nullptr);
  };
  return bound.key_call(term.value, term.path, make);
}

}  // namespace

std::string decide(const condition& test, bindings& bound) {
  if (test.shape != condition::form::test)
    return combine(test, [&](const condition& part) { return decide(part, bound); });
  const auto holds = test.test.holds;
  const auto& values = *bound.values_of(test);
  if (holds != relation::exists && values.size() == 0) return sql::never;
  if (holds == relation::equal) return is_one_of(test, values, bound);
  return is_range(holds) ? is_beyond(test, **values.begin(), bound)
                         : is_none_of(test, values, bound);
}

sql::fragments order_by(std::span<const sort_term> terms, bindings& bound) {
  sql::fragments order;
  for (const auto& term : terms) {
    const bool descending = term.spec.descending;
    if (term.column)
      order.push_back(
          sql::sorted(term.column->sql, descending, descending == term.spec.empty_greatest));
    // A REAL column ties large integers that differ.
    if (!term.column || term.column->type == column_type::real)
      order.push_back(sql::sorted(ordering_key(term, bound), descending, !descending));
  }
  order.push_back(sql::sorted(sql::rowid, false, true));
  return order;
}

}  // namespace millrace::planner
