#include "actors/worker_pool.hpp"

#include <utility>

namespace millrace {

worker_pool::worker_pool(actor_group& group, const char* name, std::size_t max_workers)
    : group_{group}, name_{name}, max_workers_{max_workers} {}

void worker_pool::post(std::function<void()> task) {
  std::unique_lock lock{mutex_};
  if (drained_) {
    lock.unlock();
    return task();
  }
  tasks_.push_back(std::move(task));
  if (idle_.empty() && wake_.size() < max_workers_) {
    idle_.push_back(wake_.size());
    wake_.push_back(group_.spawn_server(name_, [this, worker = wake_.size()] { serve(worker); }));
  }
  if (idle_.empty()) return;
  wake_[idle_.back()]();
  idle_.pop_back();
}

void worker_pool::serve(std::size_t worker) {
  const region::visit working{working_};
  std::unique_lock lock{mutex_};
  while (!tasks_.empty()) {
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();  // What it holds is released outside the lock too.
    lock.lock();
  }
  idle_.push_back(worker);
  if (idle_.size() == wake_.size()) all_idle_.notify_all();
}

void worker_pool::drain() {
  std::unique_lock lock{mutex_};
  group_.where().wait(lock, all_idle_, [&] { return idle_.size() == wake_.size(); });
  drained_ = true;
  wake_.clear();
  idle_.clear();
}

}  // namespace millrace
