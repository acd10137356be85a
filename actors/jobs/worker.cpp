#include "actors/jobs/worker.hpp"

#include <spdlog/logger.h>

#include "actors/jobs/handler_call.hpp"
#include "actors/jobs/worker_write.hpp"
#include "engine/require_option.hpp"

namespace millrace {
namespace {

constexpr std::size_t max_coroutine_threads = 2;

}  // namespace

worker::worker(std::shared_ptr<void> keeps_store, job_hub& hub, std::string kind,
               detail::job_handler handler, const worker_options& settings)
    : keeps_store_{std::move(keeps_store)},
      hub_{hub},
      services_{hub.services()},
      host_{services_.group.host()},
      kind_{std::move(kind)},
      handler_{std::move(handler)},
      settings_{settings},
      stopping_{host_},
      attempts_{settings.concurrency, settings.prefetch} {
  require_option(jobs::is_kind_name(kind_), jobs::kind_name_rule);
  require_option(
      settings.concurrency >= 1 && settings.concurrency <= (has_coroutine() ? 10'000 : 1024),
      "a worker's concurrency must be from 1 to 1024, or to 10000 for a coroutine");
  require_option(settings.prefetch <= 10'000, "a worker may prefetch at most 10000 jobs");
  require_option(jobs::is_span(settings.grace), "a grace period must be from 0 to 100 years");
}

void worker::start() {
  actor_.emplace(services_.group, *this, settings_.grace);
  next_deadline_.emplace(services_.group, [actor = *actor_] { actor.advance(); });
  hub_.add(shared_from_this(), {kind_});
  update([&](jobs::attempt_queue&) { add_thread(); });
}

void worker::dispatch() {
  if (!actor_) return;
  if (attempts_.start_write())
    services_.writes.post(make_worker_write(shared_from_this(), is_migrated_));
  if (const auto due = attempts_.next_deadline()) next_deadline_->start_by(*due);
}

void worker::wake() {
  update([](jobs::attempt_queue& attempts) { attempts.wake(); });
}

void worker::notice_cancels(std::int64_t count) {
  update([&](jobs::attempt_queue& attempts) { attempts.notice_cancels(count); });
}

// One thread is always kept spare, up to the limit, so that starting a job never waits for one.
// They are not a `worker_pool`'s, since closing must not wait for a handler that ignores a cancel.
void worker::add_thread() {
  if (idle_threads_ > 0 || attempts_.is_closed() || threads_ == settings_.concurrency) return;
  if (has_coroutine() && threads_ == max_coroutine_threads) return;
  try {
    host_.detach([self = shared_from_this()] { self->run_handlers(); });
    ++threads_;
    ++idle_threads_;
  } catch (const std::system_error& failure) {
    services_.group.logger().error("the worker for {} has too few threads: {}", kind_,
                                   failure.what());
  }
}

void worker::run_handlers() {
  const task_flag::scope inside{services_.group.inside_store()};
  const auto can_go_on = [&] { return attempts_.can_start() || attempts_.is_closed(); };
  std::unique_lock lock{mutex_};
  for (;; ++idle_threads_) {
    if (!can_go_on()) host_.wait(lock, has_work_, can_go_on);
    --idle_threads_;
    if (attempts_.is_closed()) break;
    auto next = attempts_.start_next(host_.steady_now());
    dispatch();
    add_thread();
    if (attempts_.can_start()) has_work_.notify_one();
    lock.unlock();
    call_handler(*this, handler_, std::move(next));
    lock.lock();
  }
  --threads_;
  thread_ended_.notify_all();
}

void worker::finish(const jobs::attempt_ptr& one, jobs::outcome how,
                    std::vector<prepared_write> writes) {
  update([&](jobs::attempt_queue& attempts) {
    attempts.finish(one, std::move(how), std::move(writes));
    // A blocking handler's own thread takes the next job.
    if (has_coroutine() && attempts.can_start()) has_work_.notify_one();
    if (attempts.is_closed() && attempts.running() == 0) actor_->advance();
  });
}

jobs::worker_batch worker::take_batch() {
  const std::lock_guard lock{mutex_};
  return attempts_.take_batch(host_.now());
}

void worker::committed(jobs::worker_batch& batch) {
  if (batch.next_chance) hub_.scan_by(*batch.next_chance);
  bool can_start = false;
  update([&](jobs::attempt_queue& attempts) {
    attempts.committed(batch, host_.steady_now());
    can_start = attempts.can_start();
    if (attempts.is_closed()) actor_->advance();
  });
  if (can_start) has_work_.notify_one();
  for (const auto& one : batch.revoked) one->cancel.request_stop();
}

void worker::write_failed(jobs::worker_batch& batch, jobs::write_failure cause) {
  update([&](jobs::attempt_queue& attempts) {
    attempts.write_failed(batch);
    is_migrated_ |= cause == jobs::write_failure::migrated;
    actor_->write_failed(cause);
  });
}

void worker::request_stop() {
  update([&](jobs::attempt_queue& attempts) {
    if (attempts.is_closed()) return;
    attempts.close();
    has_work_.notify_all();
    actor_->begin_grace(host_.steady_now());
  });
}

std::size_t worker::stop() {
  request_stop();
  const std::lock_guard one_stopper{stopping_};
  const bool is_first = !std::exchange(has_stopped_, true);
  if (is_first) {
    const auto stopped = services_.continuations.make_promise<void>();
    actor_->stop(stopped);
    stopped->wait();
  }
  std::unique_lock lock{mutex_};
  const auto left_running = attempts_.running();
  lock.unlock();
  // A worker that has left handlers running stays in the hub, for closing to report.
  if (is_first && left_running == 0) release();
  return left_running;
}

// A thread or a write may hold the worker for a moment longer, and must then hold nothing else.
void worker::release() {
  std::unique_lock lock{mutex_};
  host_.wait(lock, thread_ended_, [&] { return threads_ == 0; });
  next_deadline_.reset();
  actor_.reset();
  lock.unlock();
  hub_.remove(*this);
  handler_ = {};
  keeps_store_ = nullptr;
}

}  // namespace millrace
