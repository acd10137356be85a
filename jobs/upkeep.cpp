#include "jobs/upkeep.hpp"

#include <fmt/format.h>

#include "cdc/delivery/consumer_table.hpp"
#include "engine/json/pointer.hpp"
#include "engine/text.hpp"
#include "jobs/enqueue.hpp"
#include "jobs/reads.hpp"
#include "jobs/schedule.hpp"
#include "jobs/triggers.hpp"

namespace millrace::jobs {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_pruned = 1000;
constexpr milliseconds missed_after = 1min;
// A schedule skips ticks by giving all of its jobs this unique key.
constexpr const char* tick_key = "@schedule";
constexpr std::array finished_phases{phase::done, phase::cancelled, phase::dead};

void validate(const std::string& name, const job_definition& defined) {
  const auto require = [](bool holds, const char* member, std::string_view rule) {
    if (!holds) throw error{errc::bad_option, std::string{rule}, {.doc_path = member}};
  };
  const auto& rules = defined.rules;
  require(is_kind_name(name), "", kind_name_rule);
  require(rules.max_attempts >= 1, "/maxAttempts", "a job needs at least one attempt");
  require(is_span(rules.lease, 100ms), "/leaseMs", "a lease must be from 100 ms to 100 years");
  require(is_span(rules.timeout.value_or(1ms), 1ms), "/timeoutMs",
          "a timeout must be from 1 ms to 100 years");
  require(is_span(rules.backoff.base) && is_span(rules.backoff.cap, rules.backoff.base), "/backoff",
          "a backoff must have 0 <= base <= cap <= 100 years");
  require(rules.max_running.value_or(1) >= 1, "/maxRunning", "a limit must be at least 1");
  require(rules.max_per_key.value_or(1) >= 1, "/maxPerKey", "a limit must be at least 1");
  require(!rules.rate || (rules.rate->count >= 1 && is_span(rules.rate->period, 1ms)), "/rate",
          "a rate must allow at least one job, in a period from 1 ms to 100 years");
  require(is_span(rules.keep) && is_span(rules.keep_dead.value_or(0ms)), "/keepMs",
          "a finished job may be kept from 0 to 100 years");
  if (!defined.schedule) return;
  schedule{*defined.schedule}.next({});
  require(!defined.schedule->every || defined.schedule->timezone == "UTC", "/timezone",
          "an interval is the same in every time zone; remove this, or use cron for a local time");
}

void apply_key_limit(job_table& queue, kind_row& kind) {
  job_table::count_move(kind, phase::ready, phase::parked,
                        queue.db().run("UPDATE _millrace_jobs SET phase = ? "
                                       "WHERE kind = ? AND phase = ? AND key IS NOT NULL",
                                       number(phase::parked), kind.id, number(phase::ready)));
  for (auto key = queue.db().scalar("SELECT min(key) FROM _millrace_jobs WHERE kind = ? AND "
                                    "key IS NOT NULL AND finished IS NULL",
                                    kind.id);
       !key.is_null();
       key = queue.db().scalar(
           "SELECT min(key) FROM _millrace_jobs WHERE kind = ? AND key > ? AND finished IS NULL",
           kind.id, key))
    queue.unpark(kind, std::string{key.as_string()});
}

void define(job_table& queue, const std::string& name, const job_definition& wanted) {
  auto& kind = queue.kind(name);
  const auto before = std::exchange(kind.rules, wanted.rules);
  const auto ticks = wanted.schedule ? std::optional{schedule{*wanted.schedule}} : std::nullopt;
  if (const auto text = ticks ? std::optional{ticks->encode()} : std::nullopt;
      std::exchange(kind.schedule, text) != text) {
    kind.next_tick = ticks ? std::optional{ticks->next(queue.now())} : std::nullopt;
    kind.changed = true;
  }
  if (kind.changed || before != kind.rules) save_definition(queue.db(), kind);
  if (before.max_per_key != kind.rules.max_per_key) apply_key_limit(queue, kind);
}

std::optional<milliseconds> kept_for(const kind_row& kind, phase finished) {
  return finished == phase::dead ? kind.rules.keep_dead : kind.rules.keep;
}

// Whether the next tick was set by a clock that ran days ahead, and must be worked out again. After
// a small step back the schedule just waits, so that no tick comes twice.
bool tick_is_far_ahead(const kind_row& kind, timestamp now) {
  const auto horizon = now + std::chrono::days{2};
  return kind.next_tick > horizon &&
         kind.next_tick > schedule::decode(*kind.schedule).next(horizon);
}

void tick(job_table& queue, kind_row& kind) {
  if (!kind.next_tick || (*kind.next_tick > queue.now() && !tick_is_far_ahead(kind, queue.now())))
    return;
  const auto ticks = schedule::decode(*kind.schedule);
  const auto& defined = ticks.defined();
  const auto due = defined.catch_up
                       ? *kind.next_tick
                       : std::max(*kind.next_tick, ticks.next(queue.now() - missed_after));
  op::enqueue job{.kind = kind.name,
                  .payload = defined.payload.value_or(json::object{{"at", to_text(due)}})};
  if (defined.skip_if_unfinished) job.unique = tick_key;
  if (due <= queue.now()) enqueue(queue, new_job{job});
  kind.next_tick = ticks.next(queue.now());
  kind.changed = true;
}

// Such a parent is not pruned: the child may still read its result, or be retried.
bool has_child_not_done(sqlite::connection& db, job_id id) {
  return db
      .query(
          "SELECT 1 FROM _millrace_job_edges JOIN _millrace_jobs ON id = child "
          "WHERE parent = ? AND phase != ?",
          id, number(phase::done))
      .step();
}

void prune(job_table& queue, kind_row& kind, phase finished, milliseconds keep) {
  auto& db = queue.db();
  job_id highest = 0;
  for (const auto id : queue.first_of(kind, finished, queue.now() - keep, max_pruned)) {
    if (has_child_not_done(db, id)) {
      db.run("UPDATE _millrace_jobs SET rank = ? WHERE id = ?", number(queue.now() + 1min), id);
      continue;
    }
    db.run("DELETE FROM _millrace_job_edges WHERE parent = ?", id);
    db.run("DELETE FROM _millrace_job_edges WHERE child = ?", id);
    db.run("DELETE FROM _millrace_jobs WHERE id = ?", id);
    job_table::count_move(kind, finished, std::nullopt);
    highest = std::max(highest, id);
  }
  // Remembers the highest pruned id, so that no id is used twice.
  db.run("UPDATE _millrace_meta SET value = ?1 WHERE name = 'pruned_job' AND value < ?1", highest);
}

error wrong_state(const job_row& job, std::string_view why) {
  const auto state = job_state_names.at(static_cast<std::size_t>(state_of(job.at)));
  return {errc::wrong_job_state, fmt::format("job {} is {}, {}", job.id, state, why)};
}

// Finds a parent whose failure killed `child`. The search spreads out from the id `near`, so that
// retrying many parents in turn does not rescan those already retried.
std::optional<job_id> failed_parent(sqlite::connection& db, job_id child, job_id near) {
  const auto parents = [&](std::string_view which) {
    return db.query(
        fmt::format("SELECT parent, (SELECT finished FROM _millrace_jobs WHERE id = parent) "
                    "FROM _millrace_job_edges INDEXED BY _millrace_job_edges_up "
                    "WHERE child = ? AND pending = 1 AND {}",
                    which),
        child, near);
  };
  auto above = parents("parent > ? ORDER BY parent");
  auto below = parents("parent <= ? ORDER BY parent DESC");
  for (bool more_above = true, more_below = true; more_above || more_below;) {
    more_above = more_above && above.step();
    if (more_above && !above.is_null(1)) return above.integer(0);
    more_below = more_below && below.step();
    if (more_below && !below.is_null(1)) return below.integer(0);
  }
  return std::nullopt;
}

// Why a dead or cancelled job cannot be retried, or nothing if it can.
std::optional<std::string> why_not_retryable(sqlite::connection& db, job_id id,
                                             job_id revived_parent = 0) {
  if (const auto parent = failed_parent(db, id, revived_parent))
    return fmt::format("and waits for job {}; retry that one", *parent);
  const auto duplicate = db.scalar(
      "SELECT other.id FROM _millrace_jobs own JOIN _millrace_jobs other "
      "INDEXED BY _millrace_jobs_unique USING (kind, unique_key) "
      "WHERE own.id = ? AND other.finished IS NULL",
      id);
  if (!duplicate.is_null())
    return fmt::format("and job {} now has its unique key", duplicate.as_int64());
  return std::nullopt;
}

// Makes `first` wait again, and with it each descendant that died only because of it.
void revive(job_table& queue, job_id first) {
  for (std::vector<std::pair<job_id, job_id>> left{{first, 0}}; !left.empty();) {
    const auto [id, parent] = left.back();
    left.pop_back();
    auto job = queue.get(id);
    const bool is_first = parent == 0;
    if (!is_first && (job.at != phase::dead || why_not_retryable(queue.db(), id, parent))) continue;
    job.attempts = 0;
    if (is_first) job.run_at = std::nullopt;
    if (queue.has_pending_parent(job.id))
      queue.move(job, phase::blocked);
    else
      queue.release(job);
    for (auto row = queue.db().query(
             "SELECT child FROM _millrace_job_edges WHERE parent = ? AND pending", job.id);
         row.step();)
      left.emplace_back(row.integer(0), id);
  }
}

kind_row& existing_kind(job_table& queue, std::string_view name) {
  auto* kind = queue.find_kind(name);
  if (kind == nullptr) throw no_such_kind(queue.db(), name);
  return *kind;
}

}  // namespace

void validate(const std::map<std::string, job_definition>& kinds) {
  for (const auto& [name, defined] : kinds) {
    try {
      validate(name, defined);
    } catch (const error& failure) {
      const auto at = child_pointer("/jobs", valid_utf8(name));
      throw error{failure.code(),
                  failure.reason(),
                  {.doc_path = at + failure.details().doc_path.value_or("")}};
    }
  }
}

void define(sqlite::connection& db, const std::map<std::string, job_definition>& kinds,
            timestamp now) {
  if (!installed(db)) install(db);
  std::mt19937_64 unused;
  job_table queue{db, now, unused};
  for (const auto& [name, defined] : kinds) define(queue, name, defined);
  queue.close();
  for (const auto& name : triggered_kinds(db))
    if (kinds.contains(name) && !kinds.at(name).on) consumer_table{db, trigger_name(name)}.drop(db);
}

std::optional<timestamp> next_upkeep(sqlite::connection& db, const kind_row& kind, timestamp now) {
  auto next = tick_is_far_ahead(kind, now) ? now : kind.next_tick;
  for (const auto finished : finished_phases)
    if (const auto keep = kept_for(kind, finished))
      if (const auto oldest = first_time(db, kind, finished)) next = earlier(next, *oldest + *keep);
  return next;
}

void keep_up(job_table& queue, kind_row& kind) {
  tick(queue, kind);
  for (const auto finished : finished_phases)
    if (const auto keep = kept_for(kind, finished)) prune(queue, kind, finished, *keep);
}

void retry(job_table& queue, job_id id) {
  auto job = queue.get(id);
  if (job.at == phase::retrying || job.at == phase::delayed) {
    job.run_at = std::nullopt;
    return queue.release(job);
  }
  if (job.at != phase::dead && job.at != phase::cancelled)
    throw wrong_state(job, "and only a dead, cancelled or delayed one can be retried");
  if (const auto why = why_not_retryable(queue.db(), id)) throw wrong_state(job, *why);
  revive(queue, id);
}

void cancel(job_table& queue, job_id id) {
  auto job = queue.get(id);
  if (is_finished(job.at)) throw wrong_state(job, "so there is nothing to cancel");
  if (job.at != phase::running) return queue.finish(job, phase::cancelled);
  queue.db().run("UPDATE _millrace_jobs SET flags = flags | ? WHERE id = ?", flag::cancelling, id);
  ++job.kind->cancels;
  job.kind->changed = job.kind->has_news = true;
}

void set_paused(job_table& queue, std::string_view name, bool paused) {
  auto& kind = existing_kind(queue, name);
  kind.paused = paused;
  kind.changed = kind.has_news = true;
}

void drop_schedule(job_table& queue, std::string_view name) {
  auto& kind = existing_kind(queue, name);
  if (!kind.schedule) throw no_schedule(name);
  kind.schedule = std::nullopt;
  kind.next_tick = std::nullopt;
  save_definition(queue.db(), kind);
}

}  // namespace millrace::jobs
