#include "actors/jobs/hub.hpp"

#include <spdlog/logger.h>

#include "actors/consumers/consumer_run.hpp"
#include "cdc/log/log_reads.hpp"
#include "jobs/enqueue.hpp"
#include "jobs/leases.hpp"
#include "jobs/reads.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"

namespace millrace {
namespace {

using namespace std::chrono_literals;

// Nothing announces a jump of the clock, or another process's death.
constexpr std::chrono::milliseconds slow_poll = 1s;
// For a caller who waits for what the notifier does not announce.
constexpr std::chrono::milliseconds quick_poll = 100ms;

}  // namespace

job_hub::job_hub(const job_services& services)
    : store_{services}, host_{services.group.host()}, watcher_{services.group, "job watcher", 1} {
  services.editor.on_new_work([this](const jobs::kind_row& kind) { tell_claimers(kind, true); });
  services.writes.on_commit([this](const commit_result&) { committed(); });
}

void job_hub::committed() {
  if (awaiting_ == 0) return;
  const std::lock_guard lock{mutex_};
  ++changes_;
  changed_.notify_all();
}

// With the mutex.
void job_hub::choose(const roster& among, const std::string& kind, std::size_t most,
                     claimer_list& chosen) {
  for (auto next = among.lower_bound({kind, 0});
       next != among.end() && next->first == kind && most > 0; ++next, --most) {
    auto& one = members_.at(next->second);
    one.was_chosen = true;
    chosen.push_back(one.self);
  }
}

// A claim for each ready job, so that they share a commit. If that is too few, the turn is passed
// on.
void job_hub::tell_claimers(const jobs::kind_row& kind, bool has_work) {
  const bool is_limited = kind.paused || kind.rules.max_running || kind.rules.rate;
  const auto turns = is_limited ? 1 : std::max<std::size_t>(kind.count(jobs::phase::ready), 1);
  claimer_list concerned;
  std::unique_lock lock{mutex_};
  choose(workers_, kind.name, workers_.size(), concerned);
  if (has_work) choose(claims_, kind.name, turns, concerned);
  lock.unlock();
  for (const auto& one : concerned) {
    one->notice_cancels(kind.cancels);
    if (has_work) one->wake();
  }
}

void job_hub::start_upkeep() {
  if (store_.writes.read_only())
    throw error{errc::bad_option, "a read-only store cannot run jobs; open it writable"};
  const std::lock_guard lock{mutex_};
  if (stopped_) throw error{errc::closed, "the store is closing"};
  if (std::exchange(started_, true)) return;
  foreign_jobs_ = store_.commits.listen(topic::foreign_jobs, [this] {
    const std::lock_guard heard{mutex_};
    look_soon();
  });
}

void job_hub::add(const std::vector<std::string>& kinds, const std::shared_ptr<claimer>& one) {
  start_upkeep();
  const std::lock_guard lock{mutex_};
  if (stopped_) throw error{errc::closed, "the store is closing"};
  one->number_ = ++last_member_;
  members_.emplace(one->number_, member{one, kinds});
  for (const auto& kind : kinds) roster_of(*one).emplace(kind, one->number_);
}

void job_hub::remove(const claimer& one) {
  std::unique_lock lock{mutex_};
  const auto left = members_.extract(one.number_);
  if (!left) return;
  const auto& kinds = left.mapped().kinds;
  for (const auto& kind : kinds) roster_of(one).erase({kind, one.number_});
  claimer_list next;
  if (one.claims_once() && left.mapped().was_chosen && !stopped_)
    for (const auto& kind : kinds) choose(claims_, kind, 1, next);
  lock.unlock();
  for (const auto& other : next) other->wake();
}

void job_hub::expect(timestamp time) {
  const std::lock_guard lock{mutex_};
  next_look_.start_within(std::clamp(time - host_.now(), 1ms, slow_poll));
}

void job_hub::look_soon() {
  if (!stopped_ && !std::exchange(look_posted_, true)) watcher_.post([this] { look(); });
}

// It only reads, so that idle processes do not queue for the write lock.
std::optional<timestamp> job_hub::survey(timestamp now, std::vector<std::string>& unkept) {
  std::optional<timestamp> next;
  std::vector<std::pair<jobs::kind_row, bool>> seen;
  store_.reads.read_snapshot([&](sqlite::connection& db) {
    const auto is_due = [&](std::optional<timestamp> time) {
      if (time > now) next = jobs::earlier(next, time);
      return time && *time <= now;
    };
    for (const auto& kind : jobs::all_kinds(db)) {
      if (is_due(jobs::next_upkeep(db, kind, now))) unkept.push_back(kind.name);
      seen.emplace_back(kind, is_due(jobs::next_chance(db, kind, now)));
    }
  });
  for (const auto& [kind, has_work] : seen) tell_claimers(kind, has_work);
  return next;
}

void job_hub::look() {
  {
    const std::lock_guard lock{mutex_};
    look_posted_ = false;
  }
  auto delay = slow_poll;
  try {
    std::vector<std::string> unkept;
    const auto now = host_.now();
    if (const auto next = survey(now, unkept)) delay = std::min(delay, *next - now);
    if (!unkept.empty()) {
      store_.writes.transaction([&] {
        store_.editor.edit([&](jobs::job_table& queue) {
          for (const auto& kind : unkept) jobs::keep_up(queue, queue.kind(kind));
        });
      });
      delay = 5ms;  // There may be more to prune.
    }
    start_triggers();
  } catch (const std::exception& failure) {
    store_.group.logger().warn("the upkeep of jobs is held up: {}", failure.what());
    delay = slow_poll;
  }
  const std::lock_guard lock{mutex_};
  ++changes_;
  changed_.notify_all();
  next_look_.start_within(awaiting_ > 0 ? std::min(delay, quick_poll) : delay);
}

// Another process can add or change one at any time.
void job_hub::start_triggers() {
  if (host_.steady_now() < triggers_checked_ + slow_poll) return;
  triggers_checked_ = host_.steady_now();
  for (const auto& kind : store_.reads.read(jobs::triggered_kinds)) {
    std::unique_lock lock{mutex_};
    const auto [known, is_new] = triggers_.try_emplace(kind);
    auto run = known->second;
    lock.unlock();
    if (run && !run->is_stopping()) continue;
    try {
      run = store_.views.with_catalog([&](const pinned_catalog& catalog) {
        return store_.consumers.start(catalog, jobs::trigger_name(kind),
                                      jobs::trigger_handler(kind), {});
      });
    } catch (const error& failure) {
      if (is_new)
        store_.group.logger().warn("the trigger of {} cannot run here: {}", kind, failure.what());
      continue;
    }
    lock.lock();
    known->second = std::move(run);
  }
}

// A job's writes can trigger more jobs, so all of it has to hold in one state of the file.
bool job_hub::is_drained(const std::vector<std::string>& kinds) {
  const auto head = store_.reads.read(read_head);
  std::unique_lock lock{mutex_};
  const auto running = triggers_;
  lock.unlock();
  if (!running.empty()) {
    store_.feed.advance_to(head);
    store_.views.catch_up(head);
  }
  for (const auto& [kind, run] : running)
    if (run) run->signal(0, checkpoint_wanted{head});
  return store_.reads.read_snapshot([&](sqlite::connection& db) {
    const auto has_caught_up = [&](const std::string& kind) {
      return read_head(db) == head &&
             consumer_table{db, jobs::trigger_name(kind)}.shard(db, 0).reached.position >= head;
    };
    return jobs::is_drained(db, kinds, host_.now()) &&
           std::ranges::all_of(jobs::triggered_kinds(db), has_caught_up);
  });
}

void job_hub::drain(const std::vector<std::string>& kinds, const std::stop_token& stop) {
  start_upkeep();
  std::unique_lock lock{mutex_};
  ++awaiting_;
  const on_exit leave{[&] {
    if (!lock) lock.lock();
    --awaiting_;
  }};
  next_look_.start_within(quick_poll);
  while (!stopped_ && !stop.stop_requested()) {
    const auto seen = changes_;
    lock.unlock();
    if (is_drained(kinds)) return;
    lock.lock();
    host_.wait(lock, changed_, [&] { return changes_ != seen || stopped_; });
  }
  throw error{errc::cancelled, "the wait for jobs was stopped"};
}

std::size_t job_hub::stop() {
  std::unique_lock lock{mutex_};
  stopped_ = true;
  foreign_jobs_ = nullptr;
  changed_.notify_all();
  const auto all = members_;
  lock.unlock();
  for (const auto& entry : all) entry.second.self->request_stop();
  std::size_t left = 0;
  for (const auto& entry : all) left += entry.second.self->stop();
  watcher_.drain();
  lock.lock();
  triggers_.clear();
  workers_.clear();
  claims_.clear();
  members_.clear();
  return left;
}

}  // namespace millrace
