#include "jobs/kinds.hpp"

#include "engine/storage/sqlite/dialect.hpp"

namespace millrace::jobs {
namespace {

// The payload comes last, so that reading any other column stays on the row's first page.
constexpr auto tables = R"(
  CREATE TABLE _millrace_jobs (
    id INTEGER PRIMARY KEY, kind INT, phase INT, rank INT, flags INT, priority INT, attempts INT,
    max_attempts INT, lease INT, salt INT, created INT, run_at INT, since INT, started INT,
    finished INT, key TEXT, unique_key TEXT, progress TEXT, errors TEXT, result TEXT, payload TEXT
  ) STRICT;
  CREATE INDEX _millrace_jobs_next ON _millrace_jobs (kind, phase, rank);
  CREATE INDEX _millrace_jobs_keyed ON _millrace_jobs (kind, key, phase)
    WHERE key IS NOT NULL AND finished IS NULL;
  CREATE INDEX _millrace_jobs_unique ON _millrace_jobs (kind, unique_key)
    WHERE unique_key IS NOT NULL AND finished IS NULL;
  CREATE TABLE _millrace_job_kinds (
    id INTEGER PRIMARY KEY, name TEXT UNIQUE, max_attempts INT, lease_ms INT, timeout_ms INT,
    base_ms INT, cap_ms INT, jitter INT, max_running INT, max_per_key INT, rate_count INT,
    rate_ms INT, keep_ms INT, keep_dead_ms INT, schedule TEXT, next_tick INT, paused INT, clock INT,
    cancels INT, rate_used INT, ready INT, running INT, parked INT, retrying INT, delayed INT,
    blocked INT, done INT, dead INT, cancelled INT) STRICT;
  CREATE TABLE _millrace_job_edges (
    parent INT, child INT, pending INT, tolerant INT, PRIMARY KEY (parent, child)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX _millrace_job_edges_up ON _millrace_job_edges (child, pending);
  CREATE TABLE _millrace_job_starts (
    kind INT, at INT, lease INT, count INT, PRIMARY KEY (kind, at, lease)) STRICT, WITHOUT ROWID;
  INSERT INTO _millrace_meta VALUES ('pruned_job', 0);
)";

kind_row read_kind(const sqlite::statement& row) {
  const auto span = [&](int index) { return milliseconds{row.integer(index)}; };
  kind_row kind{.id = row.integer(0),
                .name = std::string{row.bytes(1)},
                .rules = {.max_attempts = row.integer(2),
                          .lease = span(3),
                          .timeout = column<milliseconds>(row, 4),
                          .backoff = {span(5), span(6), row.integer(7) != 0},
                          .max_running = column<std::int64_t>(row, 8),
                          .max_per_key = column<std::int64_t>(row, 9),
                          .keep = span(12),
                          .keep_dead = column<milliseconds>(row, 13)},
                .schedule = column<std::string>(row, 14),
                .next_tick = column<timestamp>(row, 15),
                .paused = row.integer(16) != 0,
                .clock = timestamp{span(17)},
                .cancels = row.integer(18),
                .rate_used = row.integer(19)};
  if (!row.is_null(10)) kind.rules.rate = {row.integer(10), span(11)};
  for (int next = 20; auto& count : kind.counts) count = row.integer(next++);
  return kind;
}

std::optional<std::int64_t> count_of(std::optional<milliseconds> span) {
  return span ? std::optional{span->count()} : std::nullopt;
}

}  // namespace

job_state state_of(phase which) {
  switch (which) {
    case phase::running: return job_state::running;
    case phase::done: return job_state::done;
    case phase::dead: return job_state::dead;
    case phase::cancelled: return job_state::cancelled;
    default: return job_state::waiting;
  }
}

void require_intact(bool holds, std::string_view fault) {
  if (!holds) throw error{errc::database, "the file is damaged: " + std::string{fault}};
}

bool installed(sqlite::connection& db) {
  return !db.scalar("SELECT 1 FROM sqlite_schema WHERE name = '_millrace_jobs'").is_null();
}

void install(sqlite::connection& db) {
  db.execute(tables);
  for (const std::string table : {"jobs", "job_kinds", "job_edges", "job_starts"})
    db.execute(sql::create_guards("_millrace_" + table));
}

std::optional<kind_row> find_kind(sqlite::connection& db, std::string_view name) {
  auto row = db.query("SELECT * FROM _millrace_job_kinds WHERE name = ?", name);
  return row.step() ? std::optional{read_kind(row)} : std::nullopt;
}

kind_row kind_by_id(sqlite::connection& db, std::int64_t id) {
  auto row = db.query("SELECT * FROM _millrace_job_kinds WHERE id = ?", id);
  require_intact(row.step(), "a job has no kind");
  return read_kind(row);
}

std::vector<kind_row> all_kinds(sqlite::connection& db) {
  std::vector<kind_row> all;
  for (auto row = db.query("SELECT * FROM _millrace_job_kinds ORDER BY name"); row.step();)
    all.push_back(read_kind(row));
  return all;
}

void save_definition(sqlite::connection& db, kind_row& kind) {
  if (kind.id == 0) {
    db.run("INSERT INTO _millrace_job_kinds (name) VALUES (?)", kind.name);
    kind.id = db.last_rowid();
  }
  const auto& rules = kind.rules;
  const auto& rate = rules.rate;
  db.run(
      "UPDATE _millrace_job_kinds SET max_attempts = ?, lease_ms = ?, timeout_ms = ?, base_ms = ?, "
      "cap_ms = ?, jitter = ?, max_running = ?, max_per_key = ?, rate_count = ?, rate_ms = ?, "
      "keep_ms = ?, keep_dead_ms = ?, schedule = ? WHERE id = ?",
      rules.max_attempts, rules.lease.count(), count_of(rules.timeout), rules.backoff.base.count(),
      rules.backoff.cap.count(), rules.backoff.jitter, rules.max_running, rules.max_per_key,
      rate ? std::optional{rate->count} : std::nullopt,
      rate ? count_of(rate->period) : std::nullopt, rules.keep.count(), count_of(rules.keep_dead),
      kind.schedule, kind.id);
  kind.changed = true;
}

void save_state(sqlite::connection& db, const kind_row& kind) {
  auto update = db.query(
      "UPDATE _millrace_job_kinds SET next_tick = ?, paused = ?, clock = ?, cancels = ?, "
      "rate_used = ?, ready = ?, running = ?, parked = ?, retrying = ?, delayed = ?, blocked = ?, "
      "done = ?, dead = ?, cancelled = ? WHERE id = ?",
      number(kind.next_tick), kind.paused, number(kind.clock), kind.cancels, kind.rate_used);
  for (const auto count : kind.counts) update.bind(count);
  update.bind(kind.id).step();
}

std::optional<timestamp> first_time(sqlite::connection& db, const kind_row& kind, phase which) {
  if (kind.count(which) == 0) return std::nullopt;
  auto row = db.query("SELECT min(rank) FROM _millrace_jobs WHERE kind = ? AND phase = ?", kind.id,
                      number(which));
  row.step();
  return column<timestamp>(row, 0);
}

std::optional<timestamp> earlier(std::optional<timestamp> a, std::optional<timestamp> b) {
  return !a || (b && *b < *a) ? b : a;
}

bool is_kind_name(std::string_view name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  return !name.empty() && name.size() <= 128 && name.find_first_not_of(allowed) == name.npos;
}

bool is_span(milliseconds span, milliseconds least) {
  return span >= least && span <= std::chrono::years{100};
}

}  // namespace millrace::jobs
