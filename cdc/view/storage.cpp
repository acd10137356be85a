#include "cdc/view/storage.hpp"

#include <fmt/format.h>

#include "cdc/catalog.hpp"
#include "engine/sqlite/dialect.hpp"

namespace millrace {
namespace {

using sqlite::blob;

std::size_t number_of(const multiset_id& set) {
  return 2 * set.aggregate + (set.of_failures ? 1 : 0);
}

std::optional<std::string> optional_text(const sqlite::statement& row, int column) {
  return row.is_null(column) ? std::nullopt : std::optional{std::string{row.bytes(column)}};
}

[[noreturn]] void damaged(std::string_view view) {
  throw error{errc::database, fmt::format("the stored state of the view \"{}\" is damaged", view)};
}

}  // namespace

view_storage::view_storage(std::string name)
    : name_{std::move(name)}, rows_{"_millrace_rows_" + name_}, terms_{"_millrace_terms_" + name_} {
  const auto rows = sql::quote_name(rows_);
  const auto terms = sql::quote_name(terms_);
  const auto first_term =
      fmt::format("SELECT value FROM {} WHERE key = ? AND multiset = ? ORDER BY term", terms);
  sql_ = {
      .state = fmt::format("SELECT state FROM {} WHERE key = ?", rows),
      .put_row = fmt::format("INSERT OR REPLACE INTO {} VALUES (?, ?, ?, ?, ?)", rows),
      .remove_row = fmt::format("DELETE FROM {} WHERE key = ?", rows),
      .add_term = fmt::format("INSERT INTO {} VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                              "weight = weight + excluded.weight, "
                              "value = iif(excluded.value = '', value, excluded.value)",
                              terms),
      .remove_term = fmt::format(
          "DELETE FROM {} WHERE key = ? AND multiset = ? AND term = ? AND weight = 0", terms),
      .least_term = first_term + " LIMIT 1",
      .greatest_term = first_term + " DESC LIMIT 1",
  };
}

void view_storage::recreate(sqlite::connection& db) const {
  db.execute(fmt::format(
      R"(DROP TABLE IF EXISTS {0};
      DROP TABLE IF EXISTS {1};
      CREATE TABLE {0} (key BLOB PRIMARY KEY, state BLOB NOT NULL, sort TEXT, failure TEXT,
                        items TEXT NOT NULL) STRICT, WITHOUT ROWID;
      CREATE TABLE {1} (key BLOB, multiset INTEGER, term BLOB, weight INTEGER NOT NULL,
                        value TEXT NOT NULL, PRIMARY KEY (key, multiset, term)) STRICT, WITHOUT ROWID;
      {2} {3})",
      sql::quote_name(rows_), sql::quote_name(terms_), sql::create_guards(rows_),
      sql::create_guards(terms_)));
}

view_progress view_storage::progress(sqlite::connection& db) const {
  auto row = db.query(
      "SELECT position, backfill_input, backfill_rowid FROM _millrace_checkpoints "
      "WHERE kind = ? AND name = ? AND shard = 0",
      kind::view, name_);
  if (!row.step()) damaged(name_);
  view_progress stored{static_cast<log_position>(row.integer(0))};
  if (!row.is_null(1)) stored.backfill = {static_cast<std::size_t>(row.integer(1)), row.integer(2)};
  return stored;
}

void view_storage::set_progress(sqlite::connection& db, const view_progress& progress) const {
  const auto& cursor = progress.backfill;
  db.run("INSERT OR REPLACE INTO _millrace_checkpoints VALUES (?, ?, 0, ?, ?, ?)", kind::view,
         name_, progress.position, cursor ? std::optional{cursor->input} : std::nullopt,
         cursor ? std::optional{cursor->rowid} : std::nullopt);
}

std::optional<std::string> view_storage::state(sqlite::connection& db, std::string_view key) const {
  auto row = db.query(sql_.state, blob{key});
  return row.step() ? optional_text(row, 0) : std::nullopt;
}

void view_storage::put_row(sqlite::connection& db, std::string_view key, const view_row& row,
                           std::string_view state) const {
  db.run(sql_.put_row, blob{key}, blob{state}, row.order, row.failure, row.items);
}

void view_storage::remove_row(sqlite::connection& db, std::string_view key) const {
  db.run(sql_.remove_row, blob{key});
}

void view_storage::each_row(sqlite::connection& db,
                            const std::function<bool(view_row)>& visit) const {
  auto row =
      db.query("SELECT sort, items, failure FROM " + sql::quote_name(rows_) + " ORDER BY key");
  while (row.step())
    if (!visit({optional_text(row, 0), std::string{row.bytes(1)}, optional_text(row, 2)})) return;
}

void view_storage::add_terms(sqlite::connection& db, const multiset_id& set,
                             const multiset_delta& terms) const {
  for (const auto& [term, change] : terms) {
    // A document that still fails may now fail in other words.
    if (change.weight == 0 && !set.of_failures) continue;
    db.run(sql_.add_term, blob{set.group}, number_of(set), blob{term}, change.weight, change.value);
    if (change.weight <= 0) db.run(sql_.remove_term, blob{set.group}, number_of(set), blob{term});
  }
}

std::string view_storage::extreme_term(sqlite::connection& db, const multiset_id& set,
                                       bool greatest) const {
  auto row =
      db.query(greatest ? sql_.greatest_term : sql_.least_term, blob{set.group}, number_of(set));
  if (!row.step()) damaged(name_);
  return std::string{row.bytes(0)};
}

}  // namespace millrace
