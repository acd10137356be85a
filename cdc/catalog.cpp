#include "cdc/catalog.hpp"

#include <fmt/format.h>

#include "engine/sqlite/dialect.hpp"

namespace millrace {
namespace {

constexpr std::int64_t file_format = 1;

constexpr auto tables = R"(
  CREATE TABLE _millrace_meta (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;
  CREATE TABLE _millrace_definitions (
    kind TEXT, name TEXT, generation INTEGER NOT NULL, body TEXT NOT NULL, settings TEXT NOT NULL,
    PRIMARY KEY (kind, name)) STRICT, WITHOUT ROWID;
  CREATE TABLE _millrace_checkpoints (
    kind TEXT, name TEXT, shard INTEGER, position INTEGER NOT NULL, backfill_input INTEGER,
    backfill_rowid INTEGER, PRIMARY KEY (kind, name, shard)) STRICT, WITHOUT ROWID;
  CREATE TABLE _millrace_log (
    last INTEGER PRIMARY KEY, first INTEGER NOT NULL, time INTEGER NOT NULL,
    end_bytes INTEGER NOT NULL, changes BLOB NOT NULL) STRICT;
  CREATE TABLE _millrace_receipts (
    key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, expires INTEGER NOT NULL,
    answer TEXT NOT NULL) STRICT;
  CREATE INDEX _millrace_receipts_expires ON _millrace_receipts (expires);
)";

definition read_definition(const sqlite::statement& row) {
  return {std::string{row.bytes(0)}, parse_json(row.bytes(1)), parse_json(row.bytes(2)),
          row.integer(3)};
}

}  // namespace

bool catalog::installed() {
  if (db_.scalar("SELECT 1 FROM sqlite_schema WHERE name = '_millrace_meta'").is_null())
    return false;
  const auto format = db_.scalar("SELECT value FROM _millrace_meta WHERE name = 'format'");
  if (format == file_format) return true;
  throw error{
      errc::newer_format,
      fmt::format("the file has format {}, and this release reads format {}; upgrade Millrace",
                  to_json(format), file_format)};
}

void catalog::install() {
  db_.execute(tables);
  db_.run("INSERT INTO _millrace_meta VALUES ('format', ?), ('trimmed', 0), ('version', 0)",
          file_format);
  for (const auto* table : {"meta", "definitions", "checkpoints", "log", "receipts"})
    db_.execute(sql::create_guards(std::string{"_millrace_"} + table));
}

std::optional<definition> catalog::find(std::string_view kind, std::string_view name) {
  auto row = db_.query(
      "SELECT name, body, settings, generation FROM _millrace_definitions "
      "WHERE kind = ? AND name = ?",
      kind, name);
  return row.step() ? std::optional{read_definition(row)} : std::nullopt;
}

std::vector<definition> catalog::all(std::string_view kind) {
  std::vector<definition> found;
  auto row = db_.query(
      "SELECT name, body, settings, generation FROM _millrace_definitions "
      "WHERE kind = ? AND body != 'null' ORDER BY name",
      kind);
  while (row.step()) found.push_back(read_definition(row));
  return found;
}

std::optional<std::int64_t> catalog::generation(std::string_view kind, std::string_view name) {
  auto row = db_.query("SELECT generation FROM _millrace_definitions WHERE kind = ? AND name = ?",
                       kind, name);
  return row.step() ? std::optional{row.integer(0)} : std::nullopt;
}

bool catalog::define(std::string_view kind, const definition& wanted) {
  const auto stored = find(kind, wanted.name);
  // Member order matters in a query, where it orders bindings and results, and nowhere else.
  const bool is_new = !stored || (kind == kind::view ? to_json(stored->body) != to_json(wanted.body)
                                                     : !json_equal(stored->body, wanted.body));
  if (!is_new && json_equal(stored->settings, wanted.settings)) return false;
  if (kind == kind::view || kind == kind::collection) raise_version();
  db_.run("INSERT OR REPLACE INTO _millrace_definitions VALUES (?, ?, ?, ?, ?)", kind, wanted.name,
          (stored ? stored->generation : 0) + (is_new ? 1 : 0), to_json(wanted.body),
          to_json(wanted.settings));
  return is_new;
}

bool catalog::remove(std::string_view kind, std::string_view name) {
  if (db_.run("DELETE FROM _millrace_definitions WHERE kind = ? AND name = ?", kind, name) == 0)
    return false;
  raise_version();
  return true;
}

void catalog::raise_version() {
  set_fact("version", version() + 1);
}

std::int64_t catalog::migrations() {
  const auto count = fact("migrations");
  return count.is_null() ? 0 : count.as_int64();
}

void catalog::count_migration() {
  set_fact("migrations", migrations() + 1);
  raise_version();
}

void catalog::require_migrations(std::int64_t count) {
  if (migrations() != count)
    throw error{errc::superseded,
                "the file has been migrated since this store opened it; reopen with the new model"};
}

json::value catalog::fact(std::string_view name) {
  return db_.scalar("SELECT value FROM _millrace_meta WHERE name = ?", name);
}

void catalog::set_fact(std::string_view name, const json::value& value) {
  if (value.is_null())
    db_.run("DELETE FROM _millrace_meta WHERE name = ?", name);
  else
    db_.run("INSERT OR REPLACE INTO _millrace_meta VALUES (?, ?)", name, value);
}

std::int64_t catalog::version() {
  return fact("version").as_int64();
}

std::optional<log_position> catalog::consumed() {
  const auto lowest = db_.scalar("SELECT min(position) FROM _millrace_checkpoints");
  return lowest.is_null() ? std::nullopt : std::optional{lowest.to_number<log_position>()};
}

}  // namespace millrace
