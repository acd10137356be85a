#pragma once

#include "engine/storage/sqlite/connection.hpp"
#include "millrace/millrace.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

/// `orders` has string keys, two indexes and a rule; `notes` takes anything, under integer keys.
inline json::value shop_model() {
  return R"({"$model": "0.1", "collections": {
    "orders": {
      "schema": {"type": "object", "required": ["id"], "properties": {
        "id": {"type": "string"}, "code": {"type": "string"}, "total": {"type": "number", "minimum": 0}}},
      "key": "/id",
      "indexes": [{"name": "by_code", "path": "$.code", "unique": true},
                  {"name": "by_total", "path": "$.total"}]},
    "notes": {"schema": {}, "key": null, "identity": "integer"}}})"_json;
}

inline json::value order(std::string_view id, const json::value& total = 0) {
  return {{"id", id}, {"total", total}};
}

/// Accepts every document, and calls `once` during the next validation after it is set.
inline schema_compiler interrupted_by(std::function<void()>& once) {
  return [&once](const json::value&) -> validator {
    return [&once](const json::value&) {
      if (once) std::exchange(once, nullptr)();
      return json::array{};
    };
  };
}

/// Every change that the log keeps.
inline std::vector<change> all_changes(const store& db) {
  std::vector<change> all;
  for (auto page = db.changes(); !page.changes.empty(); page = db.changes({.after = page.position}))
    all.insert(all.end(), page.changes.begin(), page.changes.end());
  return all;
}

/// Opens the file as Millrace does, with the guards off, to look inside or to do damage.
inline sqlite::connection back_door(const std::filesystem::path& file) {
  return sqlite::connection{{.path = file}};
}

}  // namespace millrace::test
