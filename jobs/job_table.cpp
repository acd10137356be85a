#include "jobs/job_table.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/invariant.hpp"
#include "engine/text.hpp"

namespace millrace::jobs {
namespace {

constexpr std::size_t max_reason_bytes = 2000;
constexpr int max_errors = 20;

// The life of a job. A new job comes from no phase, and a pruned one goes to none.
bool is_legal_move(std::optional<phase> from, std::optional<phase> to) {
  if (!to) return from && is_finished(*from);
  switch (*to) {
    case phase::ready:
    case phase::parked:
    case phase::delayed: return from != phase::done;
    case phase::running: return from == phase::ready;
    case phase::retrying:
    case phase::done: return from == phase::running;
    case phase::blocked:
      return !from || from == phase::blocked || from == phase::dead || from == phase::cancelled;
    case phase::dead: return from == phase::running || from == phase::blocked;
    case phase::cancelled: return from && !is_finished(*from);
  }
  return false;
}

// After the clock is set back, waits and leases seem to have begun in the future. They start over
// from now, or they would be longer by the whole jump.
void follow_clock_back(sqlite::connection& db, kind_row& kind, timestamp now) {
  for (const auto waiting : {phase::running, phase::retrying, phase::delayed, phase::blocked})
    db.run(
        "UPDATE _millrace_jobs SET rank = rank - since + ?1, run_at = run_at - since + ?1, "
        "since = ?1 WHERE kind = ?2 AND phase = ?3 AND since > ?1",
        number(now), kind.id, number(waiting));
  db.run("UPDATE _millrace_job_starts SET at = ?1 WHERE kind = ?2 AND at > ?1", number(now),
         kind.id);
  kind.clock = now;
  kind.changed = kind.has_news = true;
}

}  // namespace

error no_such_job(job_id id) {
  return {errc::no_such_job, fmt::format("there is no job {}; it may have been pruned", id)};
}

kind_row& job_table::cache_kind(kind_row kind) {
  if (kind.is_ahead_of(now_)) follow_clock_back(db_, kind, now_);
  return kinds_.emplace_back(std::move(kind));
}

kind_row* job_table::find_kind(std::string_view name) {
  if (const auto known = std::ranges::find(kinds_, name, &kind_row::name); known != kinds_.end())
    return &*known;
  auto stored = jobs::find_kind(db_, name);
  return stored ? &cache_kind(*std::move(stored)) : nullptr;
}

kind_row& job_table::kind(std::string_view name) {
  if (auto* found = find_kind(name)) return *found;
  auto& added = cache_kind({.name = std::string{name}});
  save_definition(db_, added);
  return added;
}

std::optional<job_row> job_table::find(job_id id) {
  auto row = db_.query(
      "SELECT kind, phase, flags, priority, attempts, max_attempts, lease, run_at, since, key "
      "FROM _millrace_jobs WHERE id = ?",
      id);
  if (!row.step()) return std::nullopt;
  const auto known = std::ranges::find(kinds_, row.integer(0), &kind_row::id);
  if (known == kinds_.end()) {
    cache_kind(kind_by_id(db_, row.integer(0)));
    return find(id);  // Caching the kind may have changed the job's times.
  }
  const auto stored_phase = row.integer(1);
  require_intact(stored_phase >= 0 && stored_phase < std::ssize(known->counts),
                 "a job has an unknown phase");
  require_intact(row.integer(4) >= (stored_phase == number(phase::running) ? 1 : 0),
                 "a job has too few attempts");
  return job_row{id,
                 &*known,
                 static_cast<phase>(stored_phase),
                 row.integer(2),
                 row.integer(3),
                 row.integer(4),
                 column<std::int64_t>(row, 5),
                 row.integer(6),
                 column<timestamp>(row, 7),
                 column<timestamp>(row, 8),
                 column<std::string>(row, 9)};
}

job_row job_table::get(job_id id) {
  auto found = find(id);
  if (!found) throw no_such_job(id);
  return *std::move(found);
}

job_row job_table::get(job_id id, phase listed_in) {
  auto job = get(id);
  require_intact(job.at == listed_in, "an index has a job in the wrong phase");
  return job;
}

std::vector<job_id> job_table::first_of(const kind_row& kind, phase which, timestamp last,
                                        std::size_t limit) const {
  std::vector<job_id> ids;
  if (kind.count(which) == 0) return ids;
  auto row = db_.query(
      "SELECT id FROM _millrace_jobs WHERE kind = ? AND phase = ? AND rank <= ? ORDER BY rank, id",
      kind.id, number(which), number(last));
  while (ids.size() < limit && row.step()) ids.push_back(row.integer(0));
  return ids;
}

job_id job_table::next_id() {
  if (last_id_ == 0)
    last_id_ = db_.scalar(
                      "SELECT max(value, coalesce((SELECT max(id) FROM _millrace_jobs), 0)) "
                      "FROM _millrace_meta WHERE name = 'pruned_job'")
                   .as_int64();
  return ++last_id_;
}

phase job_table::phase_for(const job_row& job, phase if_early) const {
  if (job.run_at > now_) return if_early;
  return job.key ? phase::parked : phase::ready;
}

std::int64_t job_table::rank_in(phase which, const job_row& job) const {
  if (which == phase::retrying || which == phase::delayed) return number(*job.run_at);
  return is_finished(which) ? number(now_) : -job.priority;
}

void job_table::count_move(kind_row& kind, std::optional<phase> from, std::optional<phase> to,
                           std::int64_t count) {
  INVARIANT(count >= 0 && is_legal_move(from, to));
  if (from) kind.counts.at(number(*from)) -= count;
  if (to) kind.counts.at(number(*to)) += count;
  kind.changed = true;
  kind.has_new_ready |= to == phase::ready || (from == phase::running && kind.rules.max_running);
  kind.has_news |= to == phase::retrying || to == phase::delayed;
}

void job_table::move(job_row& job, phase to, std::optional<std::int64_t> rank) {
  INVARIANT(to != phase::running);  // Only a claim can give a job its lease.
  INVARIANT(job.attempts >= 0);
  INVARIANT(to != phase::retrying || job.attempts < job.max_attempts());
  INVARIANT((to != phase::retrying && to != phase::delayed) || job.run_at > now_);
  db_.run(
      "UPDATE _millrace_jobs SET phase = ?, rank = ?, flags = ?, attempts = ?, lease = NULL, "
      "run_at = ?, since = ?, finished = ? WHERE id = ?",
      number(to), rank.value_or(rank_in(to, job)), job.flags, job.attempts, number(job.run_at),
      number(job.since), is_finished(to) ? std::optional{number(now_)} : std::nullopt, job.id);
  count_move(*job.kind, job.at, to);
  job.at = to;
}

void job_table::release(job_row& job, phase if_early) {
  move(job, phase_for(job, if_early));
  unpark(*job.kind, job.key);
}

void job_table::finish(job_row& job, phase outcome) {
  INVARIANT(is_finished(outcome));
  job.flags &= flag::has_children;
  move(job, outcome);
  // This loops instead of recursing, since a long chain of dependencies would overflow the stack.
  for (std::vector<job_row> ended{job}; !ended.empty();) {
    const auto next = std::move(ended.back());
    ended.pop_back();
    if (next.has(flag::has_children)) update_children(next, ended);
    unpark(*next.kind, next.key);
  }
}

// When a parent's failure kills a child, their edge stays pending, so that retrying the parent can
// revive the child.
void job_table::update_children(const job_row& parent, std::vector<job_row>& failed) {
  INVARIANT(is_finished(parent.at));
  std::vector<std::pair<job_id, bool>> children;
  for (auto row =
           db_.query("SELECT child, tolerant FROM _millrace_job_edges WHERE parent = ? AND pending",
                     parent.id);
       row.step();)
    children.emplace_back(row.integer(0), parent.at == phase::done || row.integer(1) != 0);
  db_.run("UPDATE _millrace_job_edges SET pending = 0 WHERE parent = ? AND (tolerant OR ?)",
          parent.id, parent.at == phase::done);
  for (const auto& [id, satisfied] : children) {
    if (satisfied && has_pending_parent(id)) continue;
    auto child = get(id);
    if (child.at != phase::blocked) continue;
    if (satisfied) {
      release(child);
    } else {
      add_parent_error(child, parent);
      move(child, phase::dead);
      failed.push_back(std::move(child));
    }
  }
}

bool job_table::has_pending_parent(job_id id) const {
  return db_.query("SELECT 1 FROM _millrace_job_edges WHERE child = ? AND pending = 1", id).step();
}

std::optional<job_id> job_table::first_with_key(const kind_row& kind, const std::string& key,
                                                phase which) const {
  if (kind.count(which) == 0) return std::nullopt;
  auto row = db_.query(
      "SELECT id FROM _millrace_jobs INDEXED BY _millrace_jobs_keyed "
      "WHERE kind = ? AND key = ? AND phase = ? AND finished IS NULL ORDER BY id",
      kind.id, key, number(which));
  return row.step() ? std::optional{row.integer(0)} : std::nullopt;
}

// A job whose key is busy stays parked, so a claim can take any ready job without checking keys.
void job_table::unpark(kind_row& kind, const std::optional<std::string>& key) {
  auto next = key ? first_with_key(kind, *key, phase::parked) : std::nullopt;
  if (!next) return;
  auto active = db_.scalar(
                       "SELECT count(*) FROM _millrace_jobs INDEXED BY _millrace_jobs_keyed "
                       "WHERE kind = ? AND key = ? AND phase IN (?, ?) AND finished IS NULL",
                       kind.id, *key, number(phase::ready), number(phase::running))
                    .as_int64();
  const auto& limit = kind.rules.max_per_key;
  if (!limit && active == 0)
    for (const auto waiting : {phase::retrying, phase::delayed, phase::blocked})
      if (first_with_key(kind, *key, waiting).value_or(*next) < *next) return;
  for (; next && active < limit.value_or(1); ++active) {
    auto job = get(*next, phase::parked);
    move(job, phase::ready);
    next = limit ? first_with_key(kind, *key, phase::parked) : std::nullopt;
  }
}

void job_table::add_error(const job_row& job, std::string_view reason) const {
  const json::object record{{"attempt", job.attempts},
                            {"at", to_text(now_)},
                            {"reason", valid_utf8(reason.substr(0, max_reason_bytes))}};
  db_.run(
      "UPDATE _millrace_jobs SET errors = json_insert(iif(json_array_length(errors) >= ?, "
      "json_remove(errors, '$[0]'), coalesce(errors, '[]')), '$[#]', json(?)) WHERE id = ?",
      max_errors, to_json(record), job.id);
}

void job_table::add_parent_error(const job_row& job, const job_row& parent) const {
  add_error(job, fmt::format("it waits for job {}, which is {}", parent.id,
                             parent.at == phase::dead ? "dead" : "cancelled"));
}

const std::list<kind_row>& job_table::close() {
  for (auto& kind : kinds_) {
    kind.clock = std::max(kind.clock, now_);
    if (!kind.changed) continue;
    require_intact(std::ranges::min(kind.counts) >= 0, "a count of jobs is wrong");
    save_state(db_, kind);
  }
  return kinds_;
}

}  // namespace millrace::jobs
