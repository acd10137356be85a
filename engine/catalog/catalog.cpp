#include "engine/catalog/catalog.hpp"

#include <fmt/format.h>

#include "engine/storage/removals.hpp"
#include "engine/storage/sqlite/dialect.hpp"

namespace millrace {
namespace {

constexpr std::int64_t file_format = 2;

constexpr auto format_1_tables = R"(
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

constexpr auto format_2_tables = R"(
  CREATE TABLE _millrace_replaced (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL,
    settings TEXT NOT NULL) STRICT;
  ALTER TABLE _millrace_receipts ADD COLUMN caller TEXT;
  ALTER TABLE _millrace_receipts ADD COLUMN end_bytes INTEGER;
  CREATE INDEX _millrace_receipts_caller ON _millrace_receipts (caller, end_bytes);
)";

// Marks two things that a file of format 1 does not record: how its kinds of job were declared, and
// whether a consumer with 3 retries chose that number or took the default.
constexpr auto format_1_unknowns = R"(
  INSERT INTO _millrace_meta SELECT 'unrecorded_kinds', 1 FROM sqlite_schema
    WHERE name = '_millrace_job_kinds';
  UPDATE _millrace_definitions SET settings = json_set(settings, '$.defaultRetries', 3)
    WHERE kind = 'consumer' AND json_extract(settings, '$.maxRetries') = 3;
)";

// Member order matters in a query, where it orders bindings and results, and nowhere else.
bool has_same_body(std::string_view kind, const definition& a, const definition& b) {
  return kind == kind::view ? to_json(a.body) == to_json(b.body) : json_equal(a.body, b.body);
}

// Of a view's settings, only the throttle is declared. The others are worked out from its body.
bool is_declared_alike(std::string_view kind, const definition& a, const definition& b) {
  return has_same_body(kind, a, b) &&
         (kind == kind::view ? json_equal(a.settings.at("throttleMs"), b.settings.at("throttleMs"))
                             : json_equal(a.settings, b.settings));
}

definition read_definition(const sqlite::statement& row) {
  return {std::string{row.bytes(0)}, parse_json(row.bytes(1)), parse_json(row.bytes(2)),
          row.integer(3)};
}

}  // namespace

replaced_definition::replaced_definition(std::string_view of_kind, definition refused)
    : error{errc::superseded,
            fmt::format("the file keeps its later definition of the {} \"{}\"; use the current "
                        "configuration, or run `millrace migrate` to go back to this one",
                        of_kind, refused.name)},
      kind{of_kind},
      wanted{std::move(refused)} {}

bool catalog::installed() {
  if (db_.scalar("SELECT 1 FROM sqlite_schema WHERE name = '_millrace_meta'").is_null())
    return false;
  const auto format = db_.scalar("SELECT value FROM _millrace_meta WHERE name = 'format'");
  if (format == 1 || format == file_format) return true;
  throw error{
      errc::newer_format,
      fmt::format("the file has format {}, and this release reads format {}; upgrade Millrace",
                  to_json(format), file_format)};
}

void catalog::install() {
  db_.execute(format_1_tables);
  db_.run("INSERT INTO _millrace_meta VALUES ('format', 1), ('trimmed', 0), ('version', 0)");
  for (const auto* table : {"meta", "definitions", "checkpoints", "log", "receipts"})
    db_.execute(sql::create_guards(std::string{"_millrace_"} + table));
  upgrade();
}

bool catalog::upgrade() {
  if (fact("format") == file_format) return false;
  db_.execute(format_2_tables);
  db_.execute(format_1_unknowns);
  db_.execute(sql::create_guards("_millrace_replaced"));
  removals::install(db_);
  set_fact("format", file_format);
  return true;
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
  const bool is_new = !stored || !has_same_body(kind, *stored, wanted);
  if (!is_new && json_equal(stored->settings, wanted.settings)) return false;
  if (is_replaced(kind, wanted)) throw replaced_definition{kind, wanted};
  if (wanted.body.is_null())
    forget_replaced(kind, wanted.name);
  else if (stored && !stored->body.is_null() && !is_declared_alike(kind, *stored, wanted))
    db_.run("INSERT INTO _millrace_replaced VALUES (NULL, ?, ?, ?, ?)", kind, wanted.name,
            to_json(stored->body), to_json(stored->settings));
  if (kind == kind::view || kind == kind::collection) raise_version();
  db_.run("INSERT OR REPLACE INTO _millrace_definitions VALUES (?, ?, ?, ?, ?)", kind, wanted.name,
          (stored ? stored->generation : 0) + (is_new ? 1 : 0), to_json(wanted.body),
          to_json(wanted.settings));
  return is_new;
}

bool catalog::is_replaced(std::string_view kind, const definition& wanted) {
  return !replaced_rows(kind, wanted).empty();
}

void catalog::reinstate(std::string_view kind, const definition& wanted) {
  for (const auto id : replaced_rows(kind, wanted))
    db_.run("DELETE FROM _millrace_replaced WHERE id = ?", id);
}

// A definition with a replaced body counts as replaced, whatever its settings. A definition with
// the current body counts as replaced only if its settings match a replaced one's too.
std::vector<std::int64_t> catalog::replaced_rows(std::string_view kind, const definition& wanted) {
  std::vector<std::int64_t> ids;
  const auto stored = find(kind, wanted.name);
  if (!stored || is_declared_alike(kind, *stored, wanted)) return ids;
  const auto matches = has_same_body(kind, *stored, wanted) ? is_declared_alike : has_same_body;
  for (auto row = db_.query(
           "SELECT name, body, settings, 0, id FROM _millrace_replaced WHERE kind = ? AND name = ?",
           kind, wanted.name);
       row.step();)
    if (matches(kind, read_definition(row), wanted)) ids.push_back(row.integer(4));
  return ids;
}

void catalog::forget_replaced(std::string_view kind, std::string_view name) {
  db_.run("DELETE FROM _millrace_replaced WHERE kind = ? AND name = ?", kind, name);
}

bool catalog::remove(std::string_view kind, std::string_view name) {
  if (db_.run("DELETE FROM _millrace_definitions WHERE kind = ? AND name = ?", kind, name) == 0)
    return false;
  forget_replaced(kind, name);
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
