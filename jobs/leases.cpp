#include "jobs/leases.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "engine/invariant.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/times.hpp"

namespace millrace::jobs {
namespace {

// These bound one claim's work and memory. What is left over goes to the next.
constexpr std::size_t max_moves = 1000;
constexpr std::size_t max_claim_bytes = max_document_bytes;

std::optional<job_row> find_leased(job_table& queue, job_lease lease) {
  auto job = queue.find(lease.id);
  return job && job->at == phase::running && job->lease == lease.token ? job : std::nullopt;
}

bool is_full(const kind_row& kind) {
  return kind.rules.max_running && kind.count(phase::running) >= *kind.rules.max_running;
}

std::int64_t room_in_rate(job_table& queue, kind_row& kind) {
  for (auto row = queue.db().query(
           "DELETE FROM _millrace_job_starts WHERE kind = ? AND at <= ? RETURNING count", kind.id,
           number(queue.now() - kind.rules.rate->period));
       row.step(); kind.changed = true)
    kind.rate_used -= row.integer(0);
  return kind.rules.rate->count - kind.rate_used;
}

// Reclaims only as many jobs as the claim can use. The other workers may just be slow, and their
// leases stay valid until someone wants their jobs.
void reclaim_lapsed(job_table& queue, kind_row& kind, std::int64_t wanted) {
  INVARIANT(wanted > 0);
  const auto lapsed = queue.first_of(kind, phase::running, queue.now(), max_moves);
  for (const auto id : lapsed) {
    if (wanted == 0) return;
    auto job = queue.get(id, phase::running);
    queue.add_error(job, "its lease lapsed: the worker died, or stopped renewing it");
    if (job.has(flag::cancelling) || job.attempts >= job.max_attempts()) {
      queue.finish(job, job.has(flag::cancelling) ? phase::cancelled : phase::dead);
    } else {
      job.flags |= flag::suspect;
      queue.move(job, phase::ready, std::numeric_limits<std::int64_t>::min());
      --wanted;
    }
  }
  kind.has_news |= lapsed.size() == max_moves;
}

void release_due(job_table& queue, kind_row& kind) {
  for (const auto waiting : {phase::retrying, phase::delayed}) {
    const auto due = queue.first_of(kind, waiting, queue.now(), max_moves);
    for (const auto id : due) {
      auto job = queue.get(id, waiting);
      queue.release(job);
    }
    kind.has_news |= due.size() == max_moves;
  }
}

std::vector<grant> pick_ready(job_table& queue, kind_row& kind, std::int64_t wanted,
                              quarantine* guard) {
  std::vector<grant> picked;
  picked.reserve(std::clamp<std::int64_t>(wanted, 0, kind.count(phase::ready)));
  auto row = queue.db().query(
      "SELECT id, flags, attempts, max_attempts, salt, key, payload FROM _millrace_jobs "
      "WHERE kind = ? AND phase = ? ORDER BY rank, id",
      kind.id, number(phase::ready));
  std::size_t bytes = 0;
  while (std::ssize(picked) < wanted && bytes < max_claim_bytes && row.step()) {
    const auto attempt = row.integer(2) + 1;
    const auto max_attempts = column<std::int64_t>(row, 3).value_or(kind.rules.max_attempts);
    std::shared_ptr<void> quarantined;
    if (guard != nullptr && (row.integer(1) & flag::suspect) != 0) {
      quarantined = guard->admit(attempt >= max_attempts);
      if (!quarantined) continue;
    }
    picked.push_back({{.lease = {row.integer(0)},
                       .kind = kind.name,
                       .attempt = attempt,
                       .max_attempts = max_attempts,
                       .key = column<std::string>(row, 5),
                       .lease_time = kind.rules.lease,
                       .timeout = kind.rules.timeout},
                      static_cast<std::uint64_t>(row.integer(4)),
                      std::string{row.bytes(6)},
                      std::move(quarantined)});
    bytes += picked.back().payload.size();
  }
  kind.has_news |= bytes >= max_claim_bytes;
  return picked;
}

// Visits each run of consecutive ids that share a token. Jobs mostly start and end in the order of
// their ids, so one statement can update many.
template <class Visit>
void each_run(std::vector<job_lease> leases, const Visit& visit) {
  std::ranges::sort(leases, {}, &job_lease::id);
  const auto is_break = [](job_lease a, job_lease b) {
    return a.id + 1 != b.id || a.token != b.token;
  };
  for (std::span rest{leases}; !rest.empty();) {
    const auto last = std::ranges::adjacent_find(rest, is_break);
    const auto size = last == rest.end() ? rest.size() : 1 + (last - rest.begin());
    visit(rest.first(size));
    rest = rest.subspan(size);
  }
}

void wait_again(job_table& queue, job_row& job, milliseconds delay, phase why) {
  job.run_at = queue.now() + delay;
  job.since = queue.now();
  queue.release(job, why);
}

}  // namespace

void grant::unpack() {
  job.payload = parse_json(std::exchange(payload, {}));
  job.idempotency_key = fmt::format("{:012x}-{}", salt, job.lease.id);
}

std::shared_ptr<void> quarantine::admit(bool last_attempt) {
  if (!last_attempt_.expired() || (last_attempt && !suspects_.expired())) return nullptr;
  auto token = suspects_.lock();
  if (!token) token = std::make_shared<bool>();
  (last_attempt ? last_attempt_ : suspects_) = token;
  return token;
}

std::vector<grant> claim(job_table& queue, kind_row& kind, std::size_t max, quarantine* guard) {
  const auto& rules = kind.rules;
  if (kind.paused) return {};
  auto wanted = static_cast<std::int64_t>(max);
  if (rules.rate) wanted = std::min(wanted, room_in_rate(queue, kind));
  if (wanted <= 0) return {};
  reclaim_lapsed(queue, kind, wanted);
  release_due(queue, kind);
  if (rules.max_running) wanted = std::min(wanted, *rules.max_running - kind.count(phase::running));

  auto granted = pick_ready(queue, kind, wanted, guard);
  if (granted.empty()) return granted;
  const auto token = static_cast<std::int64_t>(queue.random() >> 11);
  const auto now = number(queue.now());
  std::vector<job_lease> leases;
  leases.reserve(granted.size());
  for (auto& one : granted) {
    one.job.lease.token = token;
    leases.push_back(one.job.lease);
  }
  each_run(std::move(leases), [&](std::span<const job_lease> run) {
    const auto started = queue.db().run(
        "UPDATE _millrace_jobs SET phase = ?1, rank = ?2, lease = ?3, since = ?4, started = ?4, "
        "attempts = attempts + 1 WHERE id BETWEEN ?5 AND ?6",
        number(phase::running), now + rules.lease.count(), token, now, run.front().id,
        run.back().id);
    require_intact(started == std::ssize(run), "a ready job cannot be found by its id");
  });
  job_table::count_move(kind, phase::ready, phase::running, std::ssize(granted));
  if (rules.rate) {
    queue.db().run("INSERT INTO _millrace_job_starts VALUES (?, ?, ?, ?)", kind.id, now, token,
                   granted.size());
    kind.rate_used += std::ssize(granted);
  }
  INVARIANT(granted.size() <= max);
  INVARIANT(!rules.max_running || kind.count(phase::running) <= *rules.max_running);
  INVARIANT(!rules.rate || kind.rate_used <= rules.rate->count);
  if (is_full(kind)) kind.has_new_ready = false;
  return granted;
}

std::optional<timestamp> next_chance(sqlite::connection& db, const kind_row& kind, timestamp now) {
  const auto& rules = kind.rules;
  if (kind.paused) return std::nullopt;
  if (kind.is_ahead_of(now)) return now;
  auto next = first_time(db, kind, phase::running);
  if (!is_full(kind)) {
    if (kind.count(phase::ready) > 0) next = now;
    for (const auto waiting : {phase::retrying, phase::delayed})
      next = earlier(next, first_time(db, kind, waiting));
  }
  if (!next || !rules.rate || kind.rate_used < rules.rate->count) return next;
  const auto oldest = db.scalar("SELECT min(at) FROM _millrace_job_starts WHERE kind = ?", kind.id);
  return std::max(*next, timestamp{milliseconds{oldest.as_int64()} + rules.rate->period});
}

renewal renew(job_table& queue, job_lease lease, const std::optional<std::string>& progress) {
  const auto job = find_leased(queue, lease);
  if (!job) return renewal::lost;
  // A cancelled job's lease is left to lapse, so that the job ends even if its handler never does.
  if (job->has(flag::cancelling)) return renewal::cancelling;
  queue.db().run(
      "UPDATE _millrace_jobs SET rank = ?, since = ?, progress = coalesce(?, progress) "
      "WHERE id = ?",
      number(queue.now() + job->kind->rules.lease), number(queue.now()), progress, job->id);
  job->kind->changed = true;
  return renewal::renewed;
}

void extend_leases(sqlite::connection& db, const stall& waited) {
  std::vector<std::pair<job_id, timestamp>> extended;
  for (const auto& kind : all_kinds(db))
    for (auto row =
             db.query("SELECT id, since, rank FROM _millrace_jobs WHERE kind = ? AND phase = ?",
                      kind.id, number(phase::running));
         row.step();)
      if (const auto end = waited.extend(time_at(row, 1), time_at(row, 2), kind.rules.lease))
        extended.emplace_back(row.integer(0), *end);
  for (const auto& [id, end] : extended)
    db.run("UPDATE _millrace_jobs SET rank = ?, since = ? WHERE id = ?", number(end),
           number(waited.to), id);
}

outcome outcome::of_result(const json::value& result) {
  return {done, result.is_null() ? std::nullopt : std::optional{to_document_json(result)}};
}

outcome outcome::of_snooze(milliseconds delay) {
  if (!is_span(delay)) throw error{errc::bad_operation, "a snooze must be from 0 to 100 years"};
  return {snoozed, std::nullopt, delay};
}

std::optional<job_state> settle(job_table& queue, job_lease lease, const outcome& end) {
  auto job = find_leased(queue, lease);
  if (!job) return std::nullopt;
  if (job->has(flag::cancelling)) {
    queue.finish(*job, phase::cancelled);
  } else if (end.how == outcome::done) {
    if (end.text)
      queue.db().run("UPDATE _millrace_jobs SET result = ? WHERE id = ?", end.text, job->id);
    queue.finish(*job, phase::done);
  } else if (end.how == outcome::snoozed) {
    --job->attempts;
    wait_again(queue, *job, end.delay, phase::delayed);
  } else {
    queue.add_error(*job, end.text.value_or(""));
    job->flags &= ~flag::suspect;
    if (end.how == outcome::given_up || job->attempts >= job->max_attempts())
      queue.finish(*job, phase::dead);
    else
      wait_again(queue, *job,
                 backoff_after(job->kind->rules.backoff, job->attempts, queue.random()),
                 phase::retrying);
  }
  INVARIANT(job->at != phase::running);
  return state_of(job->at);
}

// One statement completes the plain jobs of a run. It skips any job that has a key or children, was
// cancelled or has lost its lease, and `settle` then handles those.
void complete(job_table& queue, kind_row& kind, std::vector<job_lease> leases,
              const std::optional<std::string>& result) {
  each_run(std::move(leases), [&](std::span<const job_lease> run) {
    const auto plain = queue.db().run(
        "UPDATE _millrace_jobs SET phase = ?1, rank = ?2, finished = ?2, lease = NULL, result = ?3 "
        "WHERE id BETWEEN ?4 AND ?5 AND lease = ?6 AND flags = 0 AND key IS NULL",
        number(phase::done), number(queue.now()), result, run.front().id, run.back().id,
        run.front().token);
    job_table::count_move(kind, phase::running, phase::done, plain);
    if (plain < std::ssize(run))
      for (const auto lease : run) settle(queue, lease, {outcome::done, result});
  });
}

milliseconds backoff_after(const job_backoff& rule, std::int64_t failures, std::uint64_t random) {
  const auto wait = doubling_wait(rule.base, rule.cap, failures).count();
  const auto jitter = rule.jitter ? random % static_cast<std::uint64_t>(wait / 2 + 1) : 0;
  return milliseconds{wait - static_cast<std::int64_t>(jitter)};
}

error lease_lost(job_lease lease) {
  return {errc::lease_lost,
          fmt::format("this lease on job {} has ended; drop the attempt", lease.id)};
}

}  // namespace millrace::jobs
