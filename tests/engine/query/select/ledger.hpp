#pragma once

#include <fmt/format.h>

#include "millrace/millrace.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

/// `bills` belong to `people`, and both to a tenant.
inline json::value ledger_model() {
  return R"({"$model": "0.1", "collections": {
    "people": {"key": "/id", "schema": {"type": "object", "properties": {
      "id": {"type": "integer"}, "tenant": {"type": "string"}, "name": {"type": "string"},
      "boss": {"type": ["integer", "null"]}}}},
    "bills": {"key": "/id", "schema": {"type": "object", "properties": {
      "id": {"type": "integer"}, "tenant": {"type": "string"}, "who": {"type": "integer"},
      "total": {"type": "number"}, "at": {"type": "string", "format": "date-time"},
      "note": {"type": "string"}, "tags": {"type": "array", "items": {"type": "string"}}}},
      "indexes": [{"name": "who", "path": "$.who"}]}}})"_json;
}

/// Adds `count` bills and a tenth as many people. One in three of each is of the tenant "b", and
/// rows refer to those of the other tenant too. With `only`, the other tenant's are left out.
inline void fill_ledger(const store& db, int count, std::string_view only = {}) {
  const auto add = [&](std::string_view name, int id, json::object row) {
    row["id"] = id;
    row["tenant"] = id % 3 == 2 ? "b" : "a";
    if (only.empty() || row["tenant"] == json::value(only)) db.collection(name).insert(row);
  };
  const int people = count / 10;
  db.transaction([&] {
    for (int id = 0; id < people; ++id)
      add("people", id,
          {{"name", fmt::format("person {}", id)},
           {"boss", id == 0 ? json::value() : json::value((id - 1) / 3)}});
    for (int id = 0; id < count; ++id)
      add("bills", id,
          {{"who", id * 7 % (people + 1)},
           {"total", id * 37 % 1000 / 100.0},
           {"note", fmt::format("a note that is long enough, number {}", id * 13 % 701)},
           {"tags", json::array(id % 4, json::value(fmt::format("tag {}", id % 11)))}});
  });
}

/// Every value, row by row, as JSON text.
inline std::string values_in(const json::array& rows) {
  json::array all;
  for (const auto& row : rows)
    for (const auto& member : row.as_object()) all.push_back(member.value());
  return to_json(all);
}

inline std::string answer(const store& db, std::string_view sql, const query_options& how = {}) {
  return values_in(db.query(json::value(sql), how).to_array());
}

/// The sum of a figure over an operator of a plan, and all under it.
inline std::int64_t total_of(const json::value& step, std::string_view figure) {
  const auto* own = step.as_object().if_contains(figure);
  auto sum = own != nullptr ? own->to_number<std::int64_t>() : 0;
  for (const auto& input : step.at("inputs").as_array()) sum += total_of(input, figure);
  return sum;
}

/// Runs the query, and gives the sum of one of the figures that `analyze` reports.
inline std::int64_t measured(const store& db, std::string_view sql, std::string_view figure,
                             query_options how = {}) {
  how.analyze = true;
  return total_of(db.explain(json::value(sql), how).at("plan"), figure);
}

}  // namespace millrace::test
