#include "cdc/delivery/consumer_table.hpp"

#include <algorithm>

#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <fmt/format.h>

#include "engine/documents/document_table.hpp"
#include "engine/invariant.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/times.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

using std::chrono::milliseconds;

// A shard's checkpoint is in _millrace_checkpoints, where it holds back trimming. A consumer that
// is cut off has none there.
constexpr auto tables = R"(
  CREATE TABLE IF NOT EXISTS _millrace_consumers (
    name TEXT PRIMARY KEY, snapshot_sources TEXT NOT NULL, handled TEXT NOT NULL
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS _millrace_leases (
    consumer TEXT, shard INTEGER, version INTEGER NOT NULL, attempts INTEGER NOT NULL,
    holder TEXT NOT NULL, renewed INTEGER NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (consumer, shard)) STRICT, WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS _millrace_dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT, consumer TEXT NOT NULL, redriving INTEGER NOT NULL,
    key_hash INTEGER NOT NULL, attempts INTEGER NOT NULL, time INTEGER NOT NULL,
    reason TEXT NOT NULL, record TEXT NOT NULL) STRICT;
  CREATE INDEX IF NOT EXISTS _millrace_dead_letters_due
    ON _millrace_dead_letters (consumer, redriving);
)";

constexpr milliseconds idle_grace{10'000};
constexpr std::size_t hash_range = std::size_t{1} << 32;
constexpr std::size_t max_page_bytes = 4 * log_chunk_bytes;

template <class T>
json::value or_null(const std::optional<T>& value) {
  return value ? json::value(*value) : json::value{};
}

json::value as_set(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return json::value_from(names);
}

definition encode(const std::string& name, const consumer_definition& from) {
  json::object body{{"shardCount", from.shard_count}};
  body["from"] = as_set(from.from);
  body["events"] = as_set(from.events);
  if (from.where) body["where"] = *from.where;
  if (from.enters) body["enters"] = true;
  return {name, std::move(body),
          json::object{{"batchSize", from.batch_size},
                       {"maxRetries", or_null(from.max_retries)},
                       {"baseMs", from.backoff.base.count()},
                       {"capMs", from.backoff.cap.count()},
                       {"leaseMs", from.lease.count()},
                       {"maxLagBytes", or_null(from.max_lag_bytes)}}};
}

consumer_definition decode(const definition& stored) {
  const auto number = [&](const char* name) -> std::optional<std::uint64_t> {
    const auto& value = stored.settings.at(name);
    return value.is_null() ? std::nullopt : std::optional{value.to_number<std::uint64_t>()};
  };
  consumer_definition out{
      .from = json::value_to<std::vector<std::string>>(stored.body.at("from")),
      .events = json::value_to<std::vector<std::string>>(stored.body.at("events")),
      .shard_count = stored.body.at("shardCount").to_number<std::size_t>(),
      .batch_size = *number("batchSize"),
      .max_retries = number("maxRetries"),
      .backoff = {milliseconds{*number("baseMs")}, milliseconds{*number("capMs")}},
      .lease = milliseconds{*number("leaseMs")},
      .max_lag_bytes = number("maxLagBytes")};
  if (const auto* where = stored.body.as_object().if_contains("where")) out.where = *where;
  out.enters = stored.body.as_object().contains("enters");
  return out;
}

// A stored `maxRetries` may be only an earlier release's default. It then becomes the current
// default, unless `wanted` asks for the stored value. The user changed nothing, so the old
// definition is not marked as replaced.
void adopt_default_retries(sqlite::connection& db, definition stored,
                           const consumer_definition& wanted) {
  auto* settings = stored.settings.if_object();
  if (settings == nullptr || settings->erase("defaultRetries") == 0) return;
  if (decode(stored).max_retries != wanted.max_retries)
    (*settings)["maxRetries"] = or_null(consumer_definition{}.max_retries);
  catalog{db}.define(kind::consumer, stored);
}

const shard_state& slowest(const std::vector<shard_state>& shards) {
  return *std::ranges::min_element(shards, {},
                                   [](const shard_state& one) { return one.reached.position; });
}

bool any_in_snapshot(const std::vector<shard_state>& shards) {
  return std::ranges::any_of(shards, [](auto& one) { return one.reached.snapshot.has_value(); });
}

std::string cut_off_message(std::string_view name) {
  return fmt::format(
      "the consumer \"{}\" fell further behind than its cap allows, and was cut "
      "off; reset it or drop it",
      name);
}

std::string_view state_of(sqlite::connection& db, const std::vector<shard_state>& rows,
                          const log_retention& keep, timestamp now) {
  if (rows.empty()) return "cut off";
  const bool is_run = std::ranges::any_of(rows, [&](auto& one) { return one.is_leased(now); });
  const auto held = change_log{db}.backlog_after(slowest(rows).reached.position);
  // An idle consumer holds no lease, so it gets some time to react before it counts as abandoned.
  if (!is_run && held &&
      now - held->since >= (held->bytes > keep.bytes ? std::min(idle_grace, keep.age) : keep.age))
    return "abandoned";
  return any_in_snapshot(rows) ? "snapshot" : "active";
}

}  // namespace

consumer_table::consumer_table(sqlite::connection& db, std::string_view name) : name_{name} {
  const auto stored =
      catalog{db}.installed() ? catalog{db}.find(kind::consumer, name) : std::nullopt;
  if (!stored || stored->body.is_null())
    throw error{errc::unknown_collection, "there is no consumer " + excerpt(json::value(name)) +
                                              did_you_mean(name, names(db))};
  generation_ = stored->generation;
  defined_ = decode(*stored);
}

std::vector<std::string> consumer_table::names(sqlite::connection& db) {
  std::vector<std::string> live;
  if (!catalog{db}.installed()) return live;
  for (const auto& stored : catalog{db}.all(kind::consumer)) live.push_back(stored.name);
  return live;
}

void consumer_table::define(sqlite::connection& db, const std::string& name,
                            const consumer_definition& wanted,
                            const std::vector<std::string>& sources) {
  const auto before = catalog{db}.find(kind::consumer, name);
  if (before) adopt_default_retries(db, *before, wanted);
  if (!catalog{db}.define(kind::consumer, encode(name, wanted))) return;
  db.execute(tables);
  for (const std::string table : {"consumers", "leases", "dead_letters"})
    db.execute(sql::create_guards("_millrace_" + table));
  const consumer_table defined{db, name};
  if (!before || before->body.is_null()) return defined.reset(db, wanted.start, sources);
  const auto shards = defined.read_shards(db);
  if (!shards.empty() && shards.size() != wanted.shard_count) defined.reshard(db, shards);
}

// Every new shard starts at the lowest checkpoint, and skips what an old shard had handled.
void consumer_table::reshard(sqlite::connection& db, const std::vector<shard_state>& before) const {
  const auto lowest = slowest(before).reached;
  if (any_in_snapshot(before) &&
      !std::ranges::all_of(before, [&](const auto& one) { return one.reached == lowest; }))
    throw error{errc::bad_option,
                fmt::format("the consumer \"{}\" is partway through its snapshot; keep its {} "
                            "shards until that ends",
                            name_, before.size())};
  auto from = origin(db);
  auto& positions = from.handled.emplace_back();
  for (const auto& one : before) positions.push_back(one.reached.position);
  std::erase_if(from.handled, [&](auto& old) { return std::ranges::max(old) <= lowest.position; });
  reset(db, lowest, from);
}

bool consumer_table::matches(const consumer_definition& other) const {
  return json_equal(encode(name_, other).body, encode(name_, defined_).body);
}

void consumer_table::require_current(sqlite::connection& db) const {
  if (catalog{db}.generation(kind::consumer, name_) != generation_)
    throw error{errc::superseded,
                fmt::format("the consumer \"{}\" has been redefined or dropped; reopen the store "
                            "with the definition that should hold",
                            name_)};
}

void consumer_table::refuse_cut_off() const {
  throw error{errc::log_trimmed, cut_off_message(name_)};
}

std::vector<shard_state> consumer_table::read_shards(sqlite::connection& db,
                                                     std::optional<std::size_t> only) const {
  require_current(db);
  std::vector<shard_state> found;
  auto row = db.query(
      "SELECT version, position, backfill_input, backfill_rowid, attempts, holder, renewed, "
      "  expires, EXISTS (SELECT 1 FROM _millrace_dead_letters "
      "    WHERE consumer = ?1 AND redriving = 1 AND key_hash % ?2 = l.shard) "
      "FROM _millrace_leases l JOIN _millrace_checkpoints c "
      "  ON (c.kind, c.name, c.shard) = ('consumer', l.consumer, l.shard) "
      "WHERE l.consumer = ?1 AND l.shard BETWEEN ?3 AND ?4 ORDER BY l.shard",
      name_, defined_.shard_count, only.value_or(0), only.value_or(hash_range));
  while (row.step()) {
    checkpoint reached{static_cast<log_position>(row.integer(1))};
    if (!row.is_null(2))
      reached.snapshot = {static_cast<std::size_t>(row.integer(2)), row.integer(3)};
    found.push_back({row.integer(0), reached, static_cast<std::size_t>(row.integer(4)),
                     std::string{row.bytes(5)}, time_at(row, 6), time_at(row, 7),
                     row.integer(8) != 0});
  }
  return found;
}

std::vector<shard_state> consumer_table::shards(sqlite::connection& db) const {
  auto found = read_shards(db);
  if (found.empty()) refuse_cut_off();
  return found;
}

shard_state consumer_table::shard(sqlite::connection& db, std::size_t index) const {
  const auto found = read_shards(db, index);
  if (found.empty()) refuse_cut_off();
  return found.front();
}

consumer_origin consumer_table::origin(sqlite::connection& db) const {
  auto row =
      db.query("SELECT snapshot_sources, handled FROM _millrace_consumers WHERE name = ?", name_);
  if (!row.step()) return {};
  return {json::value_to<std::vector<std::string>>(parse_json(row.bytes(0))),
          json::value_to<std::vector<std::vector<log_position>>>(parse_json(row.bytes(1)))};
}

void consumer_table::write_shard(sqlite::connection& db, std::size_t index,
                                 const shard_state& row) const {
  const auto& cursor = row.reached.snapshot;
  db.run("INSERT OR REPLACE INTO _millrace_checkpoints VALUES ('consumer', ?, ?, ?, ?, ?)", name_,
         index, row.reached.position, cursor ? std::optional{cursor->source} : std::nullopt,
         cursor ? std::optional{cursor->rowid} : std::nullopt);
  db.run("INSERT OR REPLACE INTO _millrace_leases VALUES (?, ?, ?, ?, ?, ?, ?)", name_, index,
         row.version, row.attempts, row.holder, millis(row.renewed), millis(row.expires));
}

shard_state consumer_table::store(sqlite::connection& db, std::size_t index, shard_state next,
                                  const verdict& outcome) const {
  INVARIANT(next.reached == outcome.reached && next.attempts == outcome.attempts);
  // The caller has read the row in this transaction, so its version can only rise.
  INVARIANT(db.scalar("SELECT version FROM _millrace_leases WHERE consumer = ? AND shard = ?",
                      name_, index) == next.version);
  ++next.version;
  write_shard(db, index, next);
  for (const auto id : outcome.letters) discard(db, id);
  for (const auto& [source, attempts, reason] : outcome.deaths) {
    if (source.letter && discard(db, source.letter) == 0) continue;
    const auto record = source.record.decode();
    db.run("INSERT INTO _millrace_dead_letters VALUES (?, ?, 0, ?, ?, ?, ?, ?)", source.letter,
           name_, shard_of(record, hash_range), attempts, millis(next.renewed), valid_utf8(reason),
           to_json(to_stored(record)));
  }
  return next;
}

void consumer_table::extend_leases(sqlite::connection& db, const stall& waited) const {
  const auto rows = read_shards(db);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    auto row = rows[index];
    const auto extended = waited.extend(row.renewed, row.expires, defined_.lease);
    if (row.holder.empty() || !extended) continue;
    row.renewed = waited.to;
    row.expires = *extended;
    write_shard(db, index, row);
  }
}

std::string_view consumer_table::state(sqlite::connection& db, const log_retention& keep,
                                       timestamp now) const {
  return state_of(db, read_shards(db), keep, now);
}

consumer_status consumer_table::status(sqlite::connection& db, const log_retention& keep,
                                       timestamp now) const {
  change_log log{db};
  const auto rows = read_shards(db);
  consumer_status out{.name = name_, .state = std::string{state_of(db, rows, keep, now)}};
  out.dead_letters =
      db.scalar("SELECT count(*) FROM _millrace_dead_letters WHERE consumer = ?", name_)
          .to_number<std::uint64_t>();
  if (rows.empty()) return out;
  for (const auto& one : rows) out.checkpoints.push_back(one.reached.position);
  out.position = slowest(rows).reached.position;
  out.lag = log.count_after(out.position);
  return out;
}

std::vector<dead_letter> consumer_table::dead_letters(sqlite::connection& db, std::int64_t after,
                                                      std::size_t limit) const {
  std::vector<dead_letter> page;
  auto row = db.query(
      "SELECT id, record, attempts, reason, time, redriving FROM _millrace_dead_letters "
      "NOT INDEXED WHERE consumer = ? AND id > ? ORDER BY id",
      name_, after);
  for (std::size_t bytes = 0; page.size() < limit && bytes < max_page_bytes && row.step();
       bytes += row.bytes(1).size())
    page.push_back({row.integer(0), from_stored(parse_json(row.bytes(1))),
                    static_cast<std::size_t>(row.integer(2)), std::string{row.bytes(3)},
                    time_at(row, 4), row.integer(5) != 0});
  for (auto& letter : page) letter.record.shard_count = defined().shard_count;
  return page;
}

record_range consumer_table::redriven(sqlite::connection& db, std::size_t index) const {
  record_range due;
  auto row = db.query(
      "SELECT id, record FROM _millrace_dead_letters "
      "WHERE consumer = ? AND redriving = 1 AND key_hash % ? = ? ORDER BY id LIMIT ?",
      name_, defined_.shard_count, index, defined_.batch_size);
  for (std::size_t bytes = 0; bytes < max_page_bytes && row.step(); bytes += row.bytes(1).size()) {
    auto record = from_stored(parse_json(row.bytes(1)));
    record.redriven = true;
    due.records.push_back({.record = held_record{std::move(record)}, .letter = row.integer(0)});
  }
  return due;
}

std::size_t consumer_table::redrive(sqlite::connection& db, std::optional<std::int64_t> id) const {
  if (!id)
    return db.run("UPDATE _millrace_dead_letters SET redriving = 1 WHERE consumer = ?", name_);
  return db.run("UPDATE _millrace_dead_letters SET redriving = 1 WHERE consumer = ? AND id = ?",
                name_, id);
}

std::size_t consumer_table::discard(sqlite::connection& db, std::optional<std::int64_t> id) const {
  if (!id) return db.run("DELETE FROM _millrace_dead_letters WHERE consumer = ?", name_);
  return db.run("DELETE FROM _millrace_dead_letters WHERE consumer = ? AND id = ?", name_, id);
}

void consumer_table::reset(sqlite::connection& db, starting_position start,
                           const std::vector<std::string>& sources) const {
  change_log log{db};
  if (start == starting_position::snapshot)
    return reset(db, {log.head(), scan_cursor{0, first_rowid}}, {.snapshot_sources = sources});
  reset(db, checkpoint{start == starting_position::latest ? log.head() : log.trimmed()});
}

void consumer_table::reset(sqlite::connection& db, const checkpoint& to,
                           const consumer_origin& from) const {
  const auto version =
      db.scalar("SELECT ifnull(max(version), 0) + 1 FROM _millrace_leases WHERE consumer = ?",
                name_)
          .to_number<std::int64_t>();
  db.run("DELETE FROM _millrace_checkpoints WHERE kind = 'consumer' AND name = ?", name_);
  db.run("DELETE FROM _millrace_leases WHERE consumer = ?", name_);
  db.run("INSERT OR REPLACE INTO _millrace_consumers VALUES (?, ?, ?)", name_,
         to_json(json::value_from(from.snapshot_sources)), to_json(json::value_from(from.handled)));
  for (std::size_t index = 0; index < defined_.shard_count; ++index)
    write_shard(db, index, {version, to});
}

// An empty definition stays behind, so that a new consumer of this name gets a new generation.
void consumer_table::drop(sqlite::connection& db) const {
  catalog{db}.define(kind::consumer, {name_});
  db.run("DELETE FROM _millrace_checkpoints WHERE kind = 'consumer' AND name = ?", name_);
  db.run("DELETE FROM _millrace_leases WHERE consumer = ?", name_);
  db.run("DELETE FROM _millrace_consumers WHERE name = ?", name_);
  discard(db, std::nullopt);
}

void consumer_table::enforce_cap(sqlite::connection& db) const {
  if (!defined_.max_lag_bytes) return;
  const auto rows = read_shards(db);
  if (rows.empty()) return;
  const auto held = change_log{db}.backlog_after(slowest(rows).reached.position);
  if (held && held->bytes > *defined_.max_lag_bytes)
    db.run("DELETE FROM _millrace_checkpoints WHERE kind = 'consumer' AND name = ?", name_);
}

std::vector<std::string> consumer_warnings(sqlite::connection& db, const log_retention& keep,
                                           timestamp now) {
  std::vector<std::string> warnings;
  for (const auto& name : consumer_table::names(db)) {
    const auto state = consumer_table{db, name}.state(db, keep, now);
    if (state == "cut off") warnings.push_back(cut_off_message(name));
    if (state == "abandoned")
      warnings.push_back(
          fmt::format("the consumer \"{}\" is not running, and keeps the change log "
                      "from being trimmed; run it or drop it",
                      name));
  }
  return warnings;
}

}  // namespace millrace
