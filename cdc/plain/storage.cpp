#include "cdc/plain/storage.hpp"

#include <fmt/format.h>

namespace millrace {
namespace {

using sqlite::blob;

constexpr auto tables = R"(
  CREATE TABLE _millrace_view_rows (
    view INTEGER, key BLOB, sort BLOB, keys TEXT NOT NULL, name TEXT NOT NULL, failure TEXT,
    state BLOB NOT NULL, items TEXT NOT NULL, PRIMARY KEY (view, key)) STRICT, WITHOUT ROWID;
  CREATE INDEX _millrace_view_order ON _millrace_view_rows (view, sort) WHERE sort IS NOT NULL;
  CREATE INDEX _millrace_view_failures ON _millrace_view_rows (view) WHERE failure IS NOT NULL;
  CREATE TABLE _millrace_view_terms (
    view INTEGER, key BLOB, multiset INTEGER, term BLOB, weight INTEGER NOT NULL,
    value TEXT NOT NULL, PRIMARY KEY (view, key, multiset, term)) STRICT, WITHOUT ROWID;
  CREATE TABLE _millrace_view_joins (
    view INTEGER, side INTEGER, key BLOB, identity BLOB, tuple TEXT NOT NULL,
    PRIMARY KEY (view, side, key, identity)) STRICT, WITHOUT ROWID;
)";

std::vector<std::string> table_names() {
  return {"_millrace_view_rows", "_millrace_view_terms", "_millrace_view_joins",
          relational::dataflow::state_table::name};
}

std::int64_t number_of(const multiset_id& set) {
  const auto aggregate = static_cast<std::int64_t>(set.aggregate);
  if (set.holds == multiset_id::part::expired) return -1 - aggregate;
  return 2 * aggregate + (set.holds == multiset_id::part::failures ? 1 : 0);
}

view_row read_row(const sqlite::statement& row) {
  view_row stored{std::string{row.bytes(0)}, std::string{row.bytes(1)}, std::string{row.bytes(2)},
                  std::string{row.bytes(3)}};
  if (!row.is_null(4)) stored.failure = row.bytes(4);
  return stored;
}

}  // namespace

std::vector<std::string> view_storage::install(sqlite::connection& db) {
  db.execute(tables);
  relational::dataflow::state_table::install(db);
  return table_names();
}

void view_storage::clear() const {
  for (const auto& table : table_names())
    db_.run("DELETE FROM " + table + " WHERE view = ?", number_);
}

std::optional<view_storage::entry> view_storage::find(std::string_view key) const {
  auto row = db_.query(
      "SELECT sort, keys, name, items, failure, state FROM _millrace_view_rows "
      "WHERE view = ? AND key = ?",
      number_, blob{key});
  if (!row.step()) return std::nullopt;
  return entry{read_row(row), std::string{row.bytes(5)}};
}

void view_storage::put_row(std::string_view key, const view_row& row,
                           std::string_view state) const {
  db_.run("INSERT OR REPLACE INTO _millrace_view_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", number_,
          blob{key}, row.sort.empty() ? std::nullopt : std::optional{blob{row.sort}}, row.keys,
          row.name, row.failure, blob{state}, row.items);
}

void view_storage::remove_row(std::string_view key) const {
  db_.run("DELETE FROM _millrace_view_rows WHERE view = ? AND key = ?", number_, blob{key});
}

void view_storage::each(std::string_view rest_of_select, row_visitor visit) const {
  auto row =
      db_.query(fmt::format("SELECT sort, keys, name, items, failure FROM _millrace_view_rows {}",
                            rest_of_select),
                number_);
  while (row.step())
    if (!visit(read_row(row))) return;
}

void view_storage::each_row(row_visitor visit) const {
  each("WHERE view = ? ORDER BY key", visit);
}

void view_storage::each_sorted_row(row_visitor visit) const {
  static_assert(static_cast<int>(row_rank::hidden) == 2);
  each("INDEXED BY _millrace_view_order WHERE view = ? AND sort < x'02' ORDER BY sort, key", visit);
}

void view_storage::each_failed_row(row_visitor visit) const {
  each("INDEXED BY _millrace_view_failures WHERE view = ? AND failure IS NOT NULL ORDER BY key",
       visit);
}

bool view_storage::has_sort_between(std::string_view from, std::string_view to) const {
  return db_
      .query(
          "SELECT 1 FROM _millrace_view_rows INDEXED BY _millrace_view_order "
          "WHERE view = ? AND sort >= ? AND sort < ?",
          number_, blob{from}, blob{to})
      .step();
}

std::int64_t view_storage::add_term(const multiset_id& set, std::string_view term,
                                    const term_delta& change) const {
  const auto stored = db_.scalar(
      "SELECT weight FROM _millrace_view_terms WHERE view = ? AND key = ? AND multiset = ? AND "
      "term = ?",
      number_, blob{set.group}, number_of(set), blob{term});
  const auto before = stored.is_null() ? 0 : stored.as_int64();
  if (before + change.weight == 0)
    db_.run(
        "DELETE FROM _millrace_view_terms WHERE view = ? AND key = ? AND multiset = ? AND term = ?",
        number_, blob{set.group}, number_of(set), blob{term});
  else
    db_.run("INSERT OR REPLACE INTO _millrace_view_terms VALUES (?, ?, ?, ?, ?, ?)", number_,
            blob{set.group}, number_of(set), blob{term}, before + change.weight, change.value);
  return before;
}

std::string view_storage::extreme_term(const multiset_id& set, bool greatest) const {
  auto row =
      db_.query(fmt::format("SELECT value FROM _millrace_view_terms WHERE view = ? AND key = ? "
                            "AND multiset = ? ORDER BY term {} LIMIT 1",
                            greatest ? "DESC" : ""),
                number_, blob{set.group}, number_of(set));
  if (!row.step()) throw error{errc::database, "the stored state of a view is damaged"};
  return std::string{row.bytes(0)};
}

multiset_delta view_storage::terms(const multiset_id& set) const {
  multiset_delta all;
  auto row = db_.query(
      "SELECT term, weight, value FROM _millrace_view_terms "
      "WHERE view = ? AND key = ? AND multiset = ?",
      number_, blob{set.group}, number_of(set));
  while (row.step()) all[std::string{row.bytes(0)}] = {row.integer(1), std::string{row.bytes(2)}};
  return all;
}

void view_storage::each_key(query::function_ref<void(std::string_view)> visit) const {
  auto row = db_.query("SELECT key FROM _millrace_view_rows WHERE view = ?", number_);
  while (row.step()) visit(row.bytes(0));
}

void view_storage::set_joined(std::size_t side, std::string_view key, std::string_view identity,
                              std::optional<std::string_view> tuple) const {
  if (tuple)
    db_.run("INSERT INTO _millrace_view_joins VALUES (?, ?, ?, ?, ?)", number_, side, blob{key},
            blob{identity}, *tuple);
  else
    db_.run(
        "DELETE FROM _millrace_view_joins WHERE view = ? AND side = ? AND key = ? AND identity = ?",
        number_, side, blob{key}, blob{identity});
}

// The side is in the text, so that nested joins each keep a prepared statement.
void view_storage::each_joined(std::size_t side, std::string_view key,
                               query::function_ref<bool(std::string_view)> visit) const {
  auto row = db_.query(
      fmt::format("SELECT tuple FROM _millrace_view_joins WHERE view = ? AND side = {} AND key = ?",
                  side),
      number_, blob{key});
  while (row.step())
    if (!visit(row.bytes(0))) return;
}

}  // namespace millrace
