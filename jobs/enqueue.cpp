#include "jobs/enqueue.hpp"

#include "engine/invariant.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::jobs {
namespace {

constexpr int max_depth = 32;
constexpr std::size_t max_key_bytes = 1024;

bool is_key(const std::optional<std::string>& key) {
  return !key || (key->size() <= max_key_bytes && valid_utf8(*key) == *key);
}

void validate(const op::enqueue& job, int depth) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw error{errc::bad_operation, std::string{rule}};
  };
  using namespace std::chrono;
  require(is_kind_name(job.kind), kind_name_rule);
  require(is_span(job.delay), "a job's delay must be from 0 to 100 years");
  require(!job.run_at || job.delay.count() == 0, "give a job a delay or a time, not both");
  require(!job.run_at || (*job.run_at >= timestamp{} && *job.run_at < sys_days{year{9999} / 1 / 1}),
          "a job's time must be in the years 1970 to 9998");
  require(job.max_attempts.value_or(1) >= 1, "a job needs at least one attempt");
  require(is_key(job.key) && is_key(job.unique), "a job's keys must be UTF-8, of up to 1024 bytes");
  require(!job.replace || job.unique, "a job can replace another only by a unique key");
  require(!job.replace || (job.after.empty() && job.needs.empty()),
          "a job that replaces another cannot wait for parents");
  require(depth < max_depth, "needs may nest at most 32 deep; beyond that, pass ids in after");
}

void set_time(job_row& job, const op::enqueue& options, timestamp now) {
  const bool waits = options.delay.count() > 0;
  job.run_at = waits ? now + options.delay : options.run_at;
  job.since = waits ? std::optional{now} : std::nullopt;
}

std::optional<job_row> find_duplicate(job_table& queue, const kind_row& kind,
                                      const std::string& unique) {
  const auto id = queue.db().scalar(
      "SELECT max(id) FROM _millrace_jobs INDEXED BY _millrace_jobs_unique "
      "WHERE kind = ? AND unique_key = ? AND finished IS NULL",
      kind.id, unique);
  if (id.is_null()) return std::nullopt;
  auto found = queue.find(id.as_int64());
  require_intact(!found || !is_finished(found->at), "a finished job holds a unique key");
  return found;
}

void replace(job_table& queue, job_row& duplicate, const new_job& job) {
  INVARIANT(state_of(duplicate.at) == job_state::waiting);
  duplicate.priority = job.options.priority;
  duplicate.attempts = 0;
  set_time(duplicate, job.options, queue.now());
  // A different payload is different work, so the salt changes to give it a new idempotency key.
  queue.db().run(
      "UPDATE _millrace_jobs SET salt = salt + (payload != ?1), payload = ?1, priority = ?, "
      "max_attempts = ? WHERE id = ?",
      job.payload, duplicate.priority, job.options.max_attempts, duplicate.id);
  if (duplicate.at == phase::blocked)
    queue.move(duplicate, phase::blocked);
  else
    queue.release(duplicate);
}

job_row insert(job_table& queue, kind_row& kind, const new_job& job, bool blocked) {
  const auto& options = job.options;
  job_row added{
      .id = queue.next_id(), .kind = &kind, .priority = options.priority, .key = options.key};
  set_time(added, options, queue.now());
  added.at = blocked ? phase::blocked : queue.phase_for(added);
  const auto rank = queue.rank_in(added.at, added);
  const auto salt = queue.random() >> 16;
  if (added.run_at || added.key || options.unique || options.max_attempts)
    queue.db().run(
        "INSERT INTO _millrace_jobs (id, kind, phase, rank, flags, priority, attempts, salt, "
        "created, payload, max_attempts, run_at, since, key, unique_key) "
        "VALUES (?, ?, ?, ?, 0, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
        added.id, kind.id, number(added.at), rank, added.priority, salt, number(queue.now()),
        job.payload, options.max_attempts, number(added.run_at), number(added.since), added.key,
        options.unique);
  else
    queue.db().run(
        "INSERT INTO _millrace_jobs (id, kind, phase, rank, flags, priority, attempts, salt, "
        "created, payload) VALUES (?, ?, ?, ?, 0, ?, 0, ?, ?, ?)",
        added.id, kind.id, number(added.at), rank, added.priority, salt, number(queue.now()),
        job.payload);
  job_table::count_move(kind, std::nullopt, added.at);
  return added;
}

void wait_for(job_table& queue, job_row& child, const std::vector<job_row>& parents,
              bool tolerant) {
  INVARIANT(child.at == phase::blocked);
  const job_row* failed = nullptr;
  for (const auto& parent : parents) {
    const bool pending = parent.at != phase::done && !(tolerant && is_finished(parent.at));
    if (pending && is_finished(parent.at)) failed = &parent;
    queue.db().run("INSERT OR IGNORE INTO _millrace_job_edges VALUES (?, ?, ?, ?)", parent.id,
                   child.id, pending, tolerant);
    if (!parent.has(flag::has_children))
      queue.db().run("UPDATE _millrace_jobs SET flags = flags | ? WHERE id = ?", flag::has_children,
                     parent.id);
  }
  if (failed != nullptr) {
    queue.add_parent_error(child, *failed);
    queue.finish(child, phase::dead);
  } else if (!queue.has_pending_parent(child.id)) {
    queue.release(child);
  }
}

}  // namespace

new_job::new_job(const op::enqueue& from, int depth)
    : options{.kind = from.kind,
              .delay = from.delay,
              .run_at = from.run_at,
              .priority = from.priority,
              .max_attempts = from.max_attempts,
              .key = from.key,
              .unique = from.unique,
              .replace = from.replace,
              .after = from.after,
              .even_if_failed = from.even_if_failed},
      payload{to_payload_json(from.payload)} {
  validate(from, depth);
  payload.shrink_to_fit();
  for (const auto& parent : from.needs) needs.emplace_back(parent, depth + 1);
}

std::size_t new_job::bytes() const {
  auto total = sizeof(*this) + payload.size();
  for (const auto& parent : needs) total += parent.bytes();
  return total;
}

job_id enqueue(job_table& queue, const new_job& job) {
  const auto& options = job.options;
  auto& kind = queue.kind(options.kind);
  auto duplicate = options.unique ? find_duplicate(queue, kind, *options.unique) : std::nullopt;
  if (duplicate && !options.replace && !duplicate->has(flag::cancelling)) return duplicate->id;
  if (duplicate && duplicate->at != phase::running) {
    replace(queue, *duplicate, job);
    return duplicate->id;
  }

  std::vector<job_row> parents;
  parents.reserve(options.after.size() + job.needs.size());
  for (const auto id : options.after) parents.push_back(queue.get(id));
  for (const auto& needed : job.needs) parents.push_back(queue.get(enqueue(queue, needed)));
  auto added = insert(queue, kind, job, duplicate || !parents.empty());
  // A running job cannot be replaced, so the new job runs after it, whatever its outcome.
  if (duplicate) wait_for(queue, added, {*duplicate}, true);
  if (!parents.empty()) wait_for(queue, added, parents, options.even_if_failed);
  if (added.at == phase::parked) queue.unpark(kind, added.key);
  return added.id;
}

}  // namespace millrace::jobs
