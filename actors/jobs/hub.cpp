#include "actors/jobs/hub.hpp"

#include <fmt/format.h>

#include "actors/jobs/wait_event.hpp"
#include "cdc/log/log_reads.hpp"
#include "jobs/reads.hpp"
#include "jobs/triggers.hpp"

namespace millrace {

job_hub::job_hub(const job_services& services) : services_{services}, host_{services.group.host()} {
  services.editor.on_new_work([this](const jobs::kind_row& kind) { notify_claimers(kind, true); });
}

void job_hub::require_open() const {
  if (closing_.stop_requested()) throw error{errc::closed, "the store is closing"};
}

void job_hub::start_upkeep() {
  if (services_.writes.read_only())
    throw error{errc::bad_option, "a read-only store cannot run jobs; open it writable"};
  const std::lock_guard lock{mutex_};
  require_open();
  if (actor_) return;
  try {
    actor_.emplace(services_, std::bind_front(&job_hub::notify_claimers, this));
  } catch (const std::system_error& failure) {
    throw error{errc::queue_timeout,
                fmt::format("there is no thread for jobs ({}); try again", failure.what())};
  }
  job_due_.emplace(services_.group, [actor = *actor_] { actor.scan(); });
}

void job_hub::add(std::shared_ptr<jobs::claimer> one, std::vector<std::string> kinds) {
  start_upkeep();
  const std::lock_guard lock{mutex_};
  require_open();
  claimers_.add(std::move(one), std::move(kinds));
}

void job_hub::remove(const jobs::claimer& one) {
  std::unique_lock lock{mutex_};
  const auto next = claimers_.remove(one);
  lock.unlock();
  if (closing_.stop_requested()) return;
  for (const auto& other : next) other->wake();
}

void job_hub::notify_claimers(const jobs::kind_row& kind, bool has_work) {
  std::unique_lock lock{mutex_};
  const auto chosen = claimers_.choose(kind, has_work);
  lock.unlock();
  for (const auto& one : chosen) {
    one->notice_cancels(kind.cancels);
    if (has_work) one->wake();
  }
}

void job_hub::scan_by(timestamp time) {
  const auto delay =
      std::clamp(time - host_.now(), std::chrono::milliseconds{1}, max_scan_interval);
  const std::lock_guard lock{mutex_};
  if (job_due_) job_due_->start_within(delay);
}

// The checks run on the caller's thread, since they wait for views and would hold the actor up.
void job_hub::drain(const std::vector<std::string>& kinds, const std::stop_token& stop) {
  start_upkeep();
  const auto changed = std::make_shared<wait_event>();
  const auto wake = [changed] { changed->set(); };
  const auto commits = services_.commits.listen(topic::any_commit, wake);
  const std::stop_callback on_stop{stop, wake};
  const std::stop_callback on_close{closing_.get_token(), wake};
  while (!stop.stop_requested() && !closing_.stop_requested()) {
    if (is_drained(kinds)) return;
    changed->wait_for(host_, max_scan_interval);
  }
  throw error{errc::cancelled, "the wait for jobs was stopped"};
}

// A job's writes can trigger more jobs, so all of it has to hold in one state of the file.
bool job_hub::is_drained(const std::vector<std::string>& kinds) {
  const auto head = services_.reads.read(read_head);
  if (!services_.reads.read(jobs::triggered_kinds).empty()) {
    services_.feed.advance_to(head);
    services_.views.catch_up(head);
    actor_->checkpoint_triggers(head);
  }
  return services_.reads.read_snapshot([&](sqlite::connection& db) {
    const auto has_caught_up = [&](const std::string& kind) {
      return read_head(db) == head &&
             consumer_table{db, jobs::trigger_name(kind)}.shard(db, 0).reached.position >= head;
    };
    return jobs::is_drained(db, kinds, host_.now()) &&
           std::ranges::all_of(jobs::triggered_kinds(db), has_caught_up);
  });
}

std::size_t job_hub::stop() {
  closing_.request_stop();
  std::unique_lock lock{mutex_};
  const auto all = claimers_.all();
  lock.unlock();
  for (const auto& one : all) one->request_stop();
  std::size_t left_running = 0;
  for (const auto& one : all) left_running += one->stop();
  if (actor_) {
    const auto closed = services_.continuations.make_promise<void>();
    actor_->close(closed);
    closed->wait();
  }
  lock.lock();
  claimers_ = {};
  return left_running;
}

}  // namespace millrace
