#include "actors/worker_pool.hpp"

#include <system_error>
#include <utility>

#include "engine/on_exit.hpp"

namespace millrace {
namespace {

constexpr std::chrono::seconds idle_span{10};
constexpr std::chrono::milliseconds retry_span{100};

}  // namespace

worker_pool::worker_pool(actor_group& group, const char* name, std::size_t max_workers)
    : group_{group}, name_{name}, max_workers_{max_workers} {}

void worker_pool::post(std::function<void()> task) {
  std::unique_lock lock{mutex_};
  if (drained_) {
    lock.unlock();
    return task();
  }
  tasks_.push_back(std::move(task));
  wake_worker();
}

void worker_pool::wake_worker() {
  const auto on_their_way = workers_.size() - idle_.size() - running_;
  if (tasks_.size() <= on_their_way) return;
  if (idle_.empty() && workers_.size() < max_workers_) add_worker();
  if (idle_.empty()) return;
  workers_.at(idle_.back()).wake();
  idle_.pop_back();
  spare_ = std::min(spare_, idle_.size());
}

bool worker_pool::wait_for_room(std::size_t limit, std::chrono::nanoseconds patience) {
  std::unique_lock lock{mutex_};
  const auto has_room = [&] { return tasks_.size() < limit; };
  return has_room() || group_.host().wait_for(lock, task_started_, patience, has_room);
}

void worker_pool::drain() {
  std::unique_lock lock{mutex_};
  group_.host().wait(lock, all_idle_, [&] { return idle_.size() == workers_.size(); });
  drained_ = true;
  workers_.clear();
  idle_.clear();
  shrink_timer_.cancel();
  retry_timer_.cancel();
  const auto unserved = std::exchange(tasks_, {});  // No thread could be started for them.
  lock.unlock();
  for (const auto& task : unserved) task();
}

// A task is often posted after a commit, which a lack of threads must not turn into a failure.
void worker_pool::add_worker() {
  const auto worker = next_worker_++;
  try {
    workers_.emplace(worker, group_.spawn_worker(name_, [this, worker] { serve(worker); }));
  } catch (const std::system_error&) {
    return retry_timer_.start_within(retry_span);
  }
  idle_.push_back(worker);
  shrink_later();
}

void worker_pool::retry_threads() {
  const std::lock_guard lock{mutex_};
  for (auto left = tasks_.size(); left > 0 && !retry_timer_.is_pending(); --left) wake_worker();
}

void worker_pool::serve(std::size_t worker) {
  const task_flag::scope working{working_};
  std::unique_lock lock{mutex_};
  while (!tasks_.empty()) {
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    task_started_.notify_all();
    ++running_;
    lock.unlock();
    const on_exit finished{[&] {
      lock.lock();
      --running_;
    }};
    std::exchange(task, nullptr)();  // What it holds is released outside the lock too.
  }
  idle_.push_back(worker);
  if (idle_.size() == workers_.size()) all_idle_.notify_all();
}

void worker_pool::shrink_later() {
  if (workers_.size() <= 1 || shrink_timer_.is_pending()) return;
  spare_ = idle_.size();
  shrink_timer_.start_within(idle_span);
}

void worker_pool::shrink() {
  const std::lock_guard lock{mutex_};
  for (; spare_ > 0 && workers_.size() > 1; --spare_, idle_.pop_front())
    group_.stop(workers_.extract(idle_.front()).mapped().id);
  shrink_later();
}

}  // namespace millrace
