#include "jobs/worker_lifecycle.hpp"

#include <algorithm>

#include "engine/invariant.hpp"

namespace millrace::jobs {
namespace {

constexpr milliseconds write_retry_delay{100};
constexpr std::chrono::seconds time_to_heed_cancel{2};
constexpr std::chrono::minutes time_to_flush{1};

}  // namespace

void worker_lifecycle::begin_grace(steady_time now) {
  if (!grace_ends_) grace_ends_ = now + grace_;
}

void worker_lifecycle::stop() {
  INVARIANT(grace_ends_.has_value());
  if (step_ != step::working) return;
  step_ = step::awaiting_jobs;
  wait_ends_ = *grace_ends_;
}

void worker_lifecycle::write_failed(attempt_queue& attempts, write_failure cause, steady_time now) {
  if (step_ == step::flushing && cause != write_failure::migrated) {
    // A stop waits out a stall, within reason, since a job loses an attempt if its end is not
    // stored.
    const bool waits = cause == write_failure::stalled && attempts.has_unstored_outcomes() &&
                       now < *grace_ends_ + time_to_flush;
    if (!waits) {
      attempts.discard();
      step_ = step::stopped;
      return;
    }
  }
  // After a stall the write queues again at once, to be there when the lock is released.
  retry_at_ = cause == write_failure::other ? now + write_retry_delay : now;
}

attempt_list worker_lifecycle::advance(attempt_queue& attempts, steady_time now) {
  auto to_cancel = attempts.expire(now);
  const auto wait_is_over = [&] { return attempts.running() == 0 || now >= wait_ends_; };
  if (step_ == step::awaiting_jobs && wait_is_over()) {
    to_cancel = attempts.interrupt_running();  // These include any that have timed out.
    step_ = step::awaiting_cancels;
    wait_ends_ = now + time_to_heed_cancel;
  }
  if (step_ == step::awaiting_cancels && wait_is_over()) {
    attempts.abandon_running();
    step_ = step::flushing;
  }
  if (retry_at_ && (*retry_at_ <= now || step_ == step::flushing)) {
    retry_at_.reset();
    attempts.resume_writes();
  }
  if (step_ == step::flushing && attempts.is_flushed()) step_ = step::stopped;
  return to_cancel;
}

std::optional<steady_time> worker_lifecycle::next_deadline() const {
  if (step_ != step::awaiting_jobs && step_ != step::awaiting_cancels) return retry_at_;
  return std::min(wait_ends_, retry_at_.value_or(wait_ends_));
}

}  // namespace millrace::jobs
