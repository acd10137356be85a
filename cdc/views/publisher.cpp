#include "cdc/views/publisher.hpp"

#include <fmt/format.h>

#include "engine/storage/sqlite/dialect.hpp"

namespace millrace {

view_publisher::view_publisher(sqlite::connection& db, const std::string& view)
    : db_{db}, view_{view} {
  const auto table = sql::quote_name(view);
  sql_ = {.keys = fmt::format("SELECT key FROM {}", table),
          .find = fmt::format(
              "SELECT jsonb(?), doc, {0}.rowid FROM (SELECT 1) LEFT JOIN {0} ON key = ?", table),
          .insert = fmt::format("INSERT INTO {} (key, doc) VALUES (?, ?)", table),
          .update = fmt::format("UPDATE {} SET doc = ? WHERE rowid = ?", table),
          .remove = fmt::format("DELETE FROM {} WHERE rowid = ?", table)};
}

void view_publisher::each_name(query::function_ref<void(std::string_view)> visit) {
  for (auto row = db_.query(sql_.keys); row.step();) visit(row.bytes(0));
}

void view_publisher::apply(query::function_ref<void(const log_record&)> changed) {
  const auto added = std::exchange(added_, {});
  auto removed = std::exchange(removed_, {});
  for (const auto& entry : added) removed.erase(entry.first);
  for (const auto& name : removed) write(name, nullptr, changed);
  for (const auto& [name, item] : added) write(name, &item, changed);
}

void view_publisher::write(const std::string& name, const std::string* item,
                           query::function_ref<void(const log_record&)> changed) {
  std::string after;
  std::string before;
  log_record record{.collection = view_, .from_view = true};
  if (auto row = db_.query(
          sql_.find, item != nullptr ? std::optional<std::string_view>{*item} : std::nullopt, name);
      row.step()) {
    after = row.bytes(0);
    before = row.bytes(1);
    record.rowid = row.integer(2);
  }
  if (before == after) return;  // Equal documents have equal bytes: one encoder wrote both.
  if (after.empty()) {
    db_.run(sql_.remove, record.rowid);
  } else if (before.empty()) {
    db_.run(sql_.insert, name, sqlite::blob{after});
    record.rowid = db_.last_rowid();
  } else {
    db_.run(sql_.update, sqlite::blob{after}, record.rowid);
  }

  const record_key key{parse_json(name)};
  key.put_in(record);
  record.old_image = before;
  record.new_image = after;
  changed(record);
}

}  // namespace millrace
