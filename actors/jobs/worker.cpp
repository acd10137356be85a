#include "actors/jobs/worker.hpp"

#include <spdlog/logger.h>

#include "engine/json/writer.hpp"
#include "engine/require_option.hpp"
#include "engine/storage/times.hpp"
#include "engine/storage/write_error.hpp"

namespace millrace {
namespace {

using namespace std::chrono_literals;
using jobs::outcome;

constexpr std::size_t max_coroutine_threads = 2;
constexpr auto rest_after_failure = 100ms;
constexpr auto progress_delay = 100ms;
constexpr auto time_to_heed_cancel = 2s;
constexpr auto time_to_store = 1min;

const outcome handed_back{outcome::snoozed};

void cancel_all(const std::vector<worker::attempt>& attempts) {
  for (const auto& one : attempts) one->cancel.request_stop();
}

bool is_superseded(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& coded) {
    return coded.code() == errc::superseded;
  } catch (...) {
    return false;
  }
}

}  // namespace

/// A worker's write. It asks the worker what to do only once it runs, so that it carries the most.
class exchange final : public write_request {
public:
  explicit exchange(std::shared_ptr<worker> by) : worker_{std::move(by)} {}

  void run(writer& out) override {
    wait_->extend_leases(out);
    errand_ = worker_->begin_errand();
    out.atomically([&] {
      std::vector<std::pair<job_lease, outcome>> refused;
      for (const auto& one : errand_.ended)
        if (!one->writes.empty()) complete_with_writes(out, *one, refused);
      worker_->store_.editor.edit([&](jobs::job_table& queue) {
        for (const auto& [lease, why] : refused) jobs::settle(queue, lease, why);
        settle_renew_and_claim(queue);
      });
    });
  }

  void succeed(log_position) noexcept override {
    if (superseded_) {
      worker_->store_.group.logger().error("the worker for {} has stopped: {}", worker_->kind_,
                                           superseded_->what());
      worker_->request_stop();
    }
    worker_->end_errand(errand_);
  }
  void fail(std::exception_ptr failure) noexcept override {
    worker_->errand_failed(errand_, failure, wait_->end());
  }

  /// Runs and commits on this thread, in a store that a migration has outdated. The queue's tables
  /// are no part of the model, so jobs that were running can still end as they should.
  void commit_outdated() {
    auto& writes = worker_->store_.writes;
    outdated_ = true;
    try {
      writes.borrow_for([&](sqlite::connection& db) {
        const on_exit undo_if_open{[&] { writes.held().rollback(); }};
        db.run("BEGIN IMMEDIATE");
        run(writes.held());
        db.run("COMMIT");
      });
    } catch (...) {
      return fail(std::current_exception());
    }
    succeed({});
  }

private:
  job_hub& hub() { return worker_->hub_; }

  void complete_with_writes(writer& out, const detail::job_attempt& one,
                            std::vector<std::pair<job_lease, outcome>>& refused) {
    const auto lease = one.granted.job.lease;
    if (outdated_) {
      refused.emplace_back(lease, handed_back);
      return;
    }
    try {
      out.atomically([&] { worker_->store_.editor.end_attempt(lease, one.end, one.writes); });
    } catch (const error& failure) {
      out.require_open(std::current_exception());
      if (blames_write(failure)) {
        refused.emplace_back(lease, outcome{outcome::failed, failure.what()});
        return;
      }
      if (failure.code() != errc::superseded) throw;  // The errand is tried again.
      // No job's writes can succeed here any more, so they are left to up-to-date workers.
      refused.emplace_back(lease, handed_back);
      errand_.room = 0;
      superseded_ = failure;
    } catch (...) {
      out.require_open(std::current_exception());
      refused.emplace_back(lease, outcome{outcome::failed, message_of(std::current_exception())});
    }
  }

  void settle_renew_and_claim(jobs::job_table& queue) {
    auto& kind = queue.kind(worker_->kind_);
    std::map<std::optional<std::string>, std::vector<job_lease>> done;  // By result.
    for (const auto& one : errand_.ended) {
      if (!one->writes.empty()) continue;
      if (one->end.how == outcome::done)
        done[one->end.text].push_back(one->granted.job.lease);
      else
        jobs::settle(queue, one->granted.job.lease, one->end);
    }
    for (auto& [result, leases] : done) jobs::complete(queue, kind, std::move(leases), result);
    for (const auto& [one, progress] : errand_.renewing)
      if (jobs::renew(queue, one->granted.job.lease, progress) != jobs::renewal::renewed)
        errand_.revoked.push_back(one);
    errand_.granted = jobs::claim(queue, kind, errand_.room, &hub().quarantine());
    errand_.lease = kind.rules.lease;
    if (errand_.granted.size() == errand_.room) return;
    const auto next = jobs::next_chance(queue.db(), kind, queue.now());
    if (next > queue.now()) errand_.next_chance = next;
  }

  std::shared_ptr<worker> worker_;
  std::shared_ptr<lease_wait> wait_ = worker_->store_.writes.begin_lease_wait();
  worker::errand errand_;
  bool outdated_ = false;
  std::optional<error> superseded_;
};

worker::worker(std::shared_ptr<void> keep_alive, job_hub& hub, std::string kind,
               detail::job_handler handler, const worker_options& settings)
    : keeps_store_{std::move(keep_alive)},
      hub_{hub},
      store_{hub.services()},
      host_{store_.group.host()},
      kind_{std::move(kind)},
      handler_{std::move(handler)},
      settings_{settings},
      stopping_one_{host_} {
  require_option(jobs::is_kind_name(kind_), jobs::kind_name_rule);
  require_option(
      settings.concurrency >= 1 && settings.concurrency <= (handler_.index() == 0 ? 1024 : 10'000),
      "a worker's concurrency must be from 1 to 1024, or to 10000 for a coroutine");
  require_option(settings.prefetch <= 10'000, "a worker may prefetch at most 10000 jobs");
  require_option(jobs::is_span(settings.grace), "a grace period must be from 0 to 100 years");
}

void worker::start() {
  timer_.emplace(store_.group, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->tick();
  });
  hub_.add({kind_}, shared_from_this());
  const std::lock_guard lock{mutex_};
  add_thread();
  woken_ = true;
  send();
}

// The handlers' side.

// One thread is always kept spare, up to the limit, so that starting a job never waits for one.
void worker::add_thread() {
  const auto most = std::min(settings_.concurrency,
                             handler_.index() == 0 ? settings_.concurrency : max_coroutine_threads);
  if (idle_threads_ > 0 || threads_ == most || grace_ends_) return;
  try {
    host_.detach([self = shared_from_this()] { self->serve(); });
    ++threads_;
    ++idle_threads_;
  } catch (const std::system_error& failure) {
    store_.group.logger().error("the worker for {} has too few threads: {}", kind_, failure.what());
  }
}

void worker::serve() {
  const task_flag::scope inside{store_.group.inside_store()};
  std::unique_lock lock{mutex_};
  for (;; ++idle_threads_) {
    if (!can_start()) host_.wait(lock, has_work_, [&] { return can_start() || grace_ends_; });
    --idle_threads_;
    if (grace_ends_) break;
    auto one = std::move(waiting_.front());
    waiting_.pop_front();
    ++running_;
    one->at = stage::running;
    if (const auto& timeout = one->granted.job.timeout)
      arm(one->deadline.emplace(host_.steady_now() + *timeout));
    add_thread();
    if (can_start()) has_work_.notify_one();
    lock.unlock();
    run(std::exchange(one, nullptr));
    lock.lock();
  }
  --threads_;
  changed_.notify_all();
}

void worker::run(const attempt& one) {
  const auto prepare = [&] {
    host_.begin_call();
    one->granted.unpack();
  };
  if (const auto* blocking = std::get_if<0>(&handler_))
    return finish(one, [&] { return prepare(), (*blocking)(one->handle); });
  try {
    prepare();
    (void)std::get<1>(handler_)(one->handle).when_ready([one](future<json::value> result) {
      one->owner->finish(one, [&] { return result.get(); });
    });
  } catch (...) {
    finish(one, []() -> json::value { throw; });
  }
}

void worker::finish(const attempt& one, const std::function<json::value()>& result) {
  outcome how;
  std::vector<prepared_write> writes;
  auto verdict = outcome::failed;
  try {
    const auto value = result();
    verdict = outcome::given_up;  // The work is done, so a result that cannot be stored must not
                                  // repeat it.
    how = outcome::of_result(value);
    verdict = outcome::failed;
    if (!one->chosen) writes = prepare_writes(store_.model, one->staged);
  } catch (...) {
    how = {verdict, message_of(std::current_exception())};
  }
  if (one->chosen) how = *one->chosen;
  if (const auto& claim = one->granted.job;
      how.how == outcome::failed || how.how == outcome::given_up)
    store_.group.logger().warn("job {} ({}) failed on attempt {} of {}: {}", claim.lease.id, kind_,
                               claim.attempt, claim.max_attempts, *how.text);

  const std::lock_guard lock{mutex_};
  --running_;
  if (one->at == stage::running) {
    if (!one->imposed) one->writes = std::move(writes);
    end(one, one->imposed.value_or(std::move(how)));
  }
  if (handler_.index() != 0 && can_start()) has_work_.notify_one();
  if (grace_ends_) changed_.notify_all();
  send();
}

void worker::report_progress(detail::job_attempt& one, std::string text) {
  const std::lock_guard lock{mutex_};
  one.progress = std::move(text);
  const auto due = host_.steady_now() + progress_delay;
  arm(renew_due_.emplace(std::min(due, renew_due_.value_or(due))));
}

bool worker::sleep(detail::job_attempt& one, std::chrono::milliseconds span) {
  store_.calls.require_may_block();
  const std::stop_callback on_cancel{one.cancel.get_token(), [this] {
                                       const std::lock_guard lock{mutex_};
                                       changed_.notify_all();
                                     }};
  std::unique_lock lock{mutex_};
  const bool cancelled =
      host_.wait_for(lock, changed_, clamp_span(span), [&] { return one.cancel.stop_requested(); });
  lock.unlock();
  host_.begin_call();
  return !cancelled;
}

// The file's side.

void worker::wake() {
  const std::lock_guard lock{mutex_};
  woken_ = true;
  send();
}

void worker::notice_cancels(std::int64_t count) {
  const std::lock_guard lock{mutex_};
  if (std::exchange(cancels_, count) == count) return;
  must_renew_ = true;
  send();
}

void worker::end(const attempt& one, outcome how) {
  one->at = stage::ended;
  one->end = std::move(how);
  ended_.push_back(one);
}

void worker::send() {
  const bool can_claim =
      woken_ && !grace_ends_ && held_.size() < settings_.concurrency + settings_.prefetch;
  if (in_flight_ || resting_ || stopped_) return;
  if (ended_.empty() && !can_claim && (!must_renew_ || held_.empty())) return;
  in_flight_ = true;
  if (outdated_)
    host_.detach([self = shared_from_this()] { exchange{self}.commit_outdated(); });
  else
    store_.writes.post(std::make_unique<exchange>(shared_from_this()));
}

worker::errand worker::begin_errand() {
  const std::lock_guard lock{mutex_};
  errand next{.ended = std::exchange(ended_, {})};
  for (const auto& one : next.ended) one->granted.quarantined = nullptr;
  const auto kept = held_.size() - next.ended.size();
  next.room = grace_ends_ ? 0 : settings_.concurrency + settings_.prefetch - kept;
  woken_ = false;
  // By the time of day as well as by the timer, or after a jump it would claim its own jobs.
  const auto now = host_.now();
  if (std::exchange(must_renew_, false) || kept == 0 || abs(now - renewed_at_) >= lease_ / 2) {
    renewed_at_ = now;
    renew_due_.reset();
    for (const auto& one : held_)
      if (one->at != stage::ended && !one->imposed)
        next.renewing.emplace_back(one, std::exchange(one->progress, std::nullopt));
  }
  return next;
}

void worker::end_errand(errand& done) {
  if (done.next_chance) hub_.expect(*done.next_chance);
  std::unique_lock lock{mutex_};
  for (const auto& one : done.ended) one->at = stage::stored;
  for (const auto& one : done.revoked) {
    one->imposed = handed_back;
    if (one->at == stage::waiting && std::erase(waiting_, one) > 0) end(one, handed_back);
  }
  std::erase_if(held_, [](const attempt& one) { return one->at == stage::stored; });
  for (auto& claimed : done.granted) {
    held_.push_back(std::make_shared<detail::job_attempt>(shared_from_this(), std::move(claimed)));
    grace_ends_ ? end(held_.back(), handed_back) : waiting_.push_back(held_.back());
  }
  if (std::exchange(lease_, done.lease) > lease_) must_renew_ = true;
  if (!held_.empty() && !renew_due_) arm(renew_due_.emplace(host_.steady_now() + lease_ / 3));
  in_flight_ = false;
  if (grace_ends_) changed_.notify_all();
  const bool has_work = can_start();
  send();
  lock.unlock();
  if (has_work) has_work_.notify_one();
  cancel_all(done.revoked);
}

// If the commit did happen, its claims lapse, and its outcomes are refused as stale next time.
void worker::errand_failed(errand& undone, const std::exception_ptr& failure, bool stalled) {
  const bool migrated = is_superseded(failure);
  store_.group.logger().warn("the worker for {} {}: {}", kind_,
                             migrated ? "has stopped" : "is held up", message_of(failure));
  if (migrated) request_stop();
  const std::lock_guard lock{mutex_};
  ended_.insert(ended_.begin(), undone.ended.begin(), undone.ended.end());
  for (auto& [one, progress] : undone.renewing)
    if (!one->progress) one->progress = std::move(progress);
  in_flight_ = false;
  woken_ = must_renew_ = true;
  outdated_ |= migrated;
  // A stop waits out a stall, within reason, since a job whose end is not stored loses an attempt.
  const bool persists = last_chance_ && stalled && !ended_.empty() &&
                        host_.steady_now() < *grace_ends_ + time_to_store;
  stopped_ = last_chance_ && !migrated && !persists;
  // After a stall it goes straight back in line, to be there when the lock is released.
  resting_ = !stalled && !migrated;
  arm(host_.steady_now() + (resting_ ? rest_after_failure : 0ms));
  if (migrated) send();
  changed_.notify_all();
}

void worker::arm(steady_time due) {
  if (!stopped_) timer_->start_by(due);
}

void worker::tick() {
  std::vector<attempt> late;
  std::unique_lock lock{mutex_};
  if (stopped_) return;
  resting_ = false;
  const auto now = host_.steady_now();
  std::optional<steady_time> next;
  const auto has_come = [&](std::optional<steady_time> time) {
    if (time > now) next = std::min(*time, next.value_or(*time));
    return time && *time <= now;
  };
  must_renew_ |= has_come(renew_due_);
  for (const auto& one : held_) {
    if (one->at != stage::running || one->imposed || !has_come(one->deadline)) continue;
    one->imposed = {outcome::failed,
                    fmt::format("it timed out after {} ms", one->granted.job.timeout->count())};
    late.push_back(one);
  }
  if (next) arm(*next);
  send();
  lock.unlock();
  cancel_all(late);
}

// Stopping.

void worker::request_stop() {
  const std::lock_guard lock{mutex_};
  if (grace_ends_) return;
  grace_ends_ = host_.steady_now() + settings_.grace;
  for (const auto& one : std::exchange(waiting_, {})) end(one, handed_back);
  has_work_.notify_all();
  send();
}

std::vector<worker::attempt> worker::impose_on_running(const outcome& how) {
  std::vector<attempt> running;
  for (const auto& one : held_) {
    if (one->at != stage::running) continue;
    if (!one->imposed) one->imposed = how;
    running.push_back(one);
  }
  return running;
}

std::size_t worker::stop() {
  request_stop();
  const std::lock_guard alone{stopping_one_};
  std::unique_lock lock{mutex_};
  if (last_chance_) return running_;
  const auto all_returned = [&] { return running_ == 0; };
  host_.wait_for(lock, changed_, std::max(*grace_ends_ - host_.steady_now(), {}), all_returned);
  const auto interrupted = impose_on_running(handed_back);
  lock.unlock();
  cancel_all(interrupted);
  lock.lock();
  host_.wait_for(lock, changed_, time_to_heed_cancel, all_returned);
  for (const auto& one : impose_on_running(handed_back)) end(one, *one->imposed);

  last_chance_ = true;
  resting_ = false;
  send();
  host_.wait(lock, changed_, [&] { return !in_flight_ && (ended_.empty() || stopped_); });
  stopped_ = true;
  held_.clear();
  ended_.clear();
  const auto left = running_;
  host_.wait(lock, changed_, [&] { return left > 0 || threads_ == 0; });
  lock.unlock();
  if (left == 0) {  // Otherwise the hub keeps it, for closing to report.
    hub_.remove(*this);
    handler_ = {};
    timer_.reset();
    keeps_store_ = nullptr;
  }
  return left;
}

const claimed_job& job::claim() const {
  return attempt_.granted.job;
}

void job::stage(operation write) {
  attempt_.staged.push_back(std::move(write));
}

void job::snooze(std::chrono::milliseconds delay) {
  attempt_.chosen = outcome::of_snooze(delay);
}

void job::give_up(std::string reason) {
  attempt_.chosen = {outcome::given_up, std::move(reason)};
}

void job::report_progress(const json::value& value) {
  attempt_.owner->report_progress(attempt_, to_document_json(value));
}

std::stop_token job::cancellation() const {
  return attempt_.cancel.get_token();
}

bool job::sleep(std::chrono::milliseconds span) const {
  return attempt_.owner->sleep(attempt_, span);
}

}  // namespace millrace
