#include "jobs/reads.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "jobs/schedule.hpp"

namespace millrace::jobs {
namespace {

constexpr std::size_t max_page_bytes = std::size_t{4} << 20;
constexpr std::size_t max_ticks = 100'000;

// What a job waits for, in the order of `phase`.
constexpr std::array<std::string_view, phase_count> waits{"worker", "",     "key",
                                                          "retry",  "time", "parents"};

// A read-only store may open a file that has no job tables.
std::vector<kind_row> kinds_if_any(sqlite::connection& db) {
  return installed(db) ? all_kinds(db) : std::vector<kind_row>{};
}

std::optional<job_info> read_job(sqlite::connection& db, job_id id, std::size_t& bytes) {
  auto row = db.query(
      "SELECT name, phase, attempts, coalesce(job.max_attempts, kind.max_attempts), priority, key, "
      "unique_key, payload, result, progress, coalesce(errors, '[]'), created, run_at, started, "
      "finished FROM _millrace_jobs job JOIN _millrace_job_kinds kind ON kind.id = job.kind "
      "WHERE job.id = ?",
      id);
  if (!row.step()) return std::nullopt;
  const auto value = [&](int index) {
    bytes += row.bytes(index).size();
    return row.is_null(index) ? json::value{} : parse_json(row.bytes(index));
  };
  job_info job{.id = id,
               .kind = std::string{row.bytes(0)},
               .state = state_of(static_cast<phase>(row.integer(1))),
               .waits_for = waits.at(row.integer(1)),
               .attempts = row.integer(2),
               .max_attempts = row.integer(3),
               .priority = static_cast<std::int32_t>(row.integer(4)),
               .key = column<std::string>(row, 5),
               .unique = column<std::string>(row, 6),
               .payload = value(7),
               .result = value(8),
               .progress = value(9),
               .errors = value(10).as_array(),
               .created = timestamp{milliseconds{row.integer(11)}},
               .run_at = column<timestamp>(row, 12),
               .started = column<timestamp>(row, 13),
               .finished = column<timestamp>(row, 14)};
  for (auto edge = db.query("SELECT parent FROM _millrace_job_edges WHERE child = ?", id);
       edge.step();)
    job.parents.push_back(edge.integer(0));
  std::ranges::sort(job.parents);
  return job;
}

// If few jobs match, the index finds them and they are sorted. If many do, it is quicker to read
// the table in order of id.
std::vector<job_id> matching_ids(sqlite::connection& db, const job_query& query) {
  json::array kinds;
  json::array phases;
  std::int64_t matches = 0;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < phase_count; ++i)
    if (!query.state || state_of(static_cast<phase>(i)) == query.state) phases.emplace_back(i);
  for (const auto& kind : kinds_if_any(db)) {
    for (const auto count : kind.counts) total += count;
    if (query.kind && kind.name != query.kind) continue;
    kinds.emplace_back(kind.id);
    for (const auto& which : phases) matches += kind.counts.at(which.to_number<std::size_t>());
  }
  std::vector<job_id> ids;
  if (matches == 0) return ids;
  auto row = db.query(
      fmt::format("SELECT id FROM _millrace_jobs {} WHERE kind IN (SELECT value FROM json_each(?)) "
                  "AND phase IN (SELECT value FROM json_each(?)) AND id > ? ORDER BY id LIMIT ?",
                  matches < total / 20 ? "INDEXED BY _millrace_jobs_next" : "NOT INDEXED"),
      to_json(kinds), to_json(phases), query.after, std::min<std::size_t>(query.limit, matches));
  while (row.step()) ids.push_back(row.integer(0));
  return ids;
}

}  // namespace

std::optional<job_info> find_job(sqlite::connection& db, job_id id) {
  std::size_t bytes = 0;
  return installed(db) ? read_job(db, id, bytes) : std::nullopt;
}

std::vector<job_info> list_jobs(sqlite::connection& db, const job_query& query) {
  std::vector<job_info> page;
  std::size_t bytes = 0;
  for (const auto id : matching_ids(db, query)) {
    if (bytes >= max_page_bytes) break;
    page.push_back(read_job(db, id, bytes).value());
  }
  return page;
}

std::vector<job_kind_status> list_kinds(sqlite::connection& db) {
  std::vector<job_kind_status> all;
  for (const auto& kind : kinds_if_any(db)) {
    all.push_back({kind.name, {}, kind.paused, kind.rules, kind.next_tick});
    for (std::size_t i = 0; i < phase_count; ++i)
      all.back().counts.at(static_cast<std::size_t>(state_of(static_cast<phase>(i)))) +=
          kind.counts.at(i);
  }
  return all;
}

std::vector<timestamp> next_ticks(sqlite::connection& db, std::string_view name, timestamp after,
                                  std::size_t count) {
  using namespace std::chrono;
  if (count > max_ticks) throw error{errc::limit_exceeded, "ask for at most 100000 ticks"};
  const auto kind = installed(db) ? find_kind(db, name) : std::nullopt;
  if (!kind) throw no_such_kind(db, name);
  if (!kind->schedule) throw no_schedule(name);
  const auto ticks = schedule::decode(*kind->schedule);
  const timestamp end = sys_days{year{10'000} / 1 / 1};
  std::vector<timestamp> all;
  after = std::clamp(after, timestamp{}, end);
  while (all.size() < count && (after = ticks.next(after)) < end) all.push_back(after);
  return all;
}

bool is_drained(sqlite::connection& db, const std::vector<std::string>& kinds, timestamp now) {
  return std::ranges::none_of(kinds_if_any(db), [&](const kind_row& kind) {
    if (kind.paused || std::ranges::find(kinds, kind.name) == kinds.end()) return false;
    const auto due = earlier(first_time(db, kind, phase::delayed), kind.next_tick);
    return kind.count(phase::ready) + kind.count(phase::running) + kind.count(phase::retrying) >
               0 ||
           (due && *due <= now);
  });
}

std::vector<std::string> find_problems(sqlite::connection& db) {
  std::vector<std::string> problems;
  for (const auto& kind : kinds_if_any(db)) {
    std::array<std::int64_t, phase_count> counts{};
    for (auto row = db.query(
             "SELECT phase, count(*) FROM _millrace_jobs WHERE kind = ? GROUP BY phase", kind.id);
         row.step();)
      counts.at(static_cast<std::size_t>(row.integer(0)) % phase_count) += row.integer(1);
    if (counts != kind.counts)
      problems.push_back(fmt::format("jobs of kind {}: their counts are wrong", kind.name));
    const auto orphan = db.scalar(
        "SELECT id FROM _millrace_jobs job WHERE kind = ? AND phase = ? AND NOT EXISTS ("
        "SELECT 1 FROM _millrace_job_edges JOIN _millrace_jobs up ON up.id = parent "
        "WHERE child = job.id AND pending = 1 AND up.finished IS NULL)",
        kind.id, number(phase::blocked));
    if (!orphan.is_null())
      problems.push_back(fmt::format("job {}: it waits for no parent", orphan.as_int64()));
  }
  return problems;
}

error no_such_kind(sqlite::connection& db, std::string_view name) {
  std::vector<std::string> names;
  for (const auto& kind : kinds_if_any(db)) names.push_back(kind.name);
  return {errc::no_such_job,
          "there is no kind of job " + excerpt(json::value(name)) + did_you_mean(name, names)};
}

error no_schedule(std::string_view kind) {
  return {errc::no_such_job, fmt::format("the jobs of kind \"{}\" have no schedule", kind)};
}

}  // namespace millrace::jobs

namespace millrace {

json::object to_object(job_info job) {
  json::object out{{"id", job.id},
                   {"kind", job.kind},
                   {"state", job_state_names.at(static_cast<std::size_t>(job.state))},
                   {"attempts", job.attempts},
                   {"maxAttempts", job.max_attempts},
                   {"priority", job.priority}};
  out["payload"] = std::move(job.payload);
  out["result"] = std::move(job.result);
  out["errors"] = std::move(job.errors);
  if (!job.waits_for.empty()) out["waitsFor"] = job.waits_for;
  if (!job.progress.is_null()) out["progress"] = std::move(job.progress);
  if (job.key) out["key"] = *job.key;
  if (job.unique) out["unique"] = *job.unique;
  if (!job.parents.empty()) out["parents"] = json::value_from(job.parents);
  out["createdAt"] = to_text(job.created);
  if (job.run_at) out["runAt"] = to_text(*job.run_at);
  if (job.started) out["startedAt"] = to_text(*job.started);
  if (job.finished) out["finishedAt"] = to_text(*job.finished);
  return out;
}

json::object to_object(const job_kind_status& status) {
  json::object out{{"kind", status.kind}};
  for (std::size_t i = 0; i < job_state_names.size(); ++i)
    out[job_state_names.at(i)] = status.counts.at(i);
  out["paused"] = status.paused;
  if (status.next_tick) out["nextTick"] = to_text(*status.next_tick);
  return out;
}

}  // namespace millrace
