#include "jobs/attempt_queue.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/invariant.hpp"

namespace millrace::jobs {
namespace {

// Progress that is reported within this time shares one write.
constexpr milliseconds progress_delay{100};

}  // namespace

attempt_ptr attempt_queue::start_next(steady_time now) {
  INVARIANT(can_start());
  auto one = std::move(waiting_.front());
  waiting_.pop_front();
  ++running_;
  one->at = attempt::stage::running;
  if (const auto& timeout = one->granted.job.timeout)
    add_deadline(one->deadline.emplace(now + *timeout));
  return one;
}

void attempt_queue::report_progress(attempt& one, std::string text, steady_time now) {
  one.progress = std::move(text);
  renew_by(now + progress_delay);
}

void attempt_queue::finish(const attempt_ptr& one, outcome how,
                           std::vector<prepared_write> writes) {
  INVARIANT(running_ > 0);
  --running_;
  if (one->at != attempt::stage::running) return;  // It was abandoned.
  if (!one->imposed) one->writes = std::move(writes);
  end(one, one->imposed.value_or(std::move(how)));
}

void attempt_queue::end(const attempt_ptr& one, outcome how) {
  INVARIANT(one->at < attempt::stage::ended);
  one->at = attempt::stage::ended;
  one->end = std::move(how);
  ended_.push_back(one);
}

void attempt_queue::notice_cancels(std::int64_t count) {
  if (std::exchange(cancels_, count) != count) must_renew_ = true;
}

bool attempt_queue::start_write() {
  if (write_ != write_state::idle) return false;
  const bool claims = may_find_job_ && !is_closed_ && held_.size() < capacity_;
  const bool renews = must_renew_ && !held_.empty();
  if (ended_.empty() && !claims && !renews) return false;
  write_ = write_state::in_flight;
  return true;
}

worker_batch attempt_queue::take_batch(timestamp now) {
  INVARIANT(write_ == write_state::in_flight);
  worker_batch batch{.ended = std::exchange(ended_, {})};
  for (const auto& one : batch.ended) one->granted.quarantined = nullptr;
  const auto kept = held_.size() - batch.ended.size();
  batch.max_claims = is_closed_ ? 0 : capacity_ - kept;
  may_find_job_ = false;

  // Leases lapse by the time of day. If that has jumped, the worker could claim its own jobs.
  const bool leases_are_old = abs(now - renewed_at_) >= lease_time_ / 2;
  if (!std::exchange(must_renew_, false) && kept > 0 && !leases_are_old) return batch;
  renewed_at_ = now;
  renewal_due_.reset();
  for (const auto& one : held_)
    if (one->at != attempt::stage::ended && !one->imposed)
      batch.heartbeats.push_back({one, std::exchange(one->progress, std::nullopt)});
  return batch;
}

void attempt_queue::committed(worker_batch& batch, steady_time now) {
  INVARIANT(write_ == write_state::in_flight);
  write_ = write_state::idle;
  for (const auto& one : batch.ended) one->at = attempt::stage::stored;
  std::erase_if(held_, [](const attempt_ptr& one) { return one->at == attempt::stage::stored; });
  for (const auto& one : batch.revoked) revoke(one);
  for (auto& claimed : batch.granted) admit(std::move(claimed));
  INVARIANT(held_.size() <= capacity_);

  // The renewal that is planned may be too late for a lease that has been shortened.
  if (batch.lease_time < lease_time_) must_renew_ = true;
  lease_time_ = batch.lease_time;
  if (!held_.empty() && !renewal_due_) renew_by(now + lease_time_ / 3);
}

void attempt_queue::revoke(const attempt_ptr& one) {
  one->imposed = handed_back;
  if (one->at != attempt::stage::waiting) return;
  std::erase(waiting_, one);
  end(one, handed_back);
}

void attempt_queue::admit(grant claimed) {
  const auto& one = held_.emplace_back(std::make_shared<attempt>(std::move(claimed)));
  if (is_closed_)
    end(one, handed_back);
  else
    waiting_.push_back(one);
}

// If the commit did happen, its claims lapse, and the next write finds its outcomes stale.
void attempt_queue::write_failed(worker_batch& batch) {
  INVARIANT(write_ == write_state::in_flight);
  write_ = write_state::suspended;
  ended_.insert(ended_.begin(), batch.ended.begin(), batch.ended.end());
  for (auto& [one, progress] : batch.heartbeats)
    if (!one->progress) one->progress = std::move(progress);
  may_find_job_ = true;
  must_renew_ = true;
}

void attempt_queue::resume_writes() {
  INVARIANT(write_ == write_state::suspended);
  write_ = write_state::idle;
}

void attempt_queue::renew_by(steady_time due) {
  renewal_due_ = std::min(due, renewal_due_.value_or(due));
  add_deadline(due);
}

void attempt_queue::add_deadline(steady_time due) {
  next_deadline_ = std::min(due, next_deadline_.value_or(due));
}

attempt_list attempt_queue::expire(steady_time now) {
  if (!next_deadline_ || now < *next_deadline_) return {};
  next_deadline_.reset();
  if (renewal_due_ > now)
    add_deadline(*renewal_due_);
  else if (renewal_due_)
    must_renew_ = true;

  attempt_list late;
  for (const auto& one : held_) {
    if (one->at != attempt::stage::running || one->imposed || !one->deadline) continue;
    if (*one->deadline > now) {
      add_deadline(*one->deadline);
      continue;
    }
    one->imposed = {outcome::failed,
                    fmt::format("it timed out after {} ms", one->granted.job.timeout->count())};
    late.push_back(one);
  }
  return late;
}

void attempt_queue::close() {
  is_closed_ = true;
  for (const auto& one : std::exchange(waiting_, {})) end(one, handed_back);
}

attempt_list attempt_queue::interrupt_running() {
  attempt_list running;
  for (const auto& one : held_) {
    if (one->at != attempt::stage::running) continue;
    if (!one->imposed) one->imposed = handed_back;
    running.push_back(one);
  }
  return running;
}

void attempt_queue::abandon_running() {
  for (const auto& one : interrupt_running()) end(one, *one->imposed);
}

void attempt_queue::discard() {
  INVARIANT(is_closed_ && write_ != write_state::in_flight);
  held_.clear();
  ended_.clear();
  next_deadline_.reset();
}

}  // namespace millrace::jobs
