#include "actors/write_queue.hpp"

#include <fmt/format.h>

namespace millrace {

write_queue::write_queue(host& where, const scheduler& timers, write_limits limits,
                         std::function<void()> wake_owner)
    : host_{where}, timers_{timers}, limits_{limits}, wake_owner_{std::move(wake_owner)} {}

// This wait needs no deadline: the writes that hold the permits finish, or time out themselves.
void write_queue::push(std::unique_ptr<write_request> request) {
  std::unique_lock lock{mutex_};
  const auto has_room = [&] { return writes_ < limits_.max_writes && bytes_ < limits_.max_bytes; };
  if (!has_room()) host_.wait(lock, permit_returned_, has_room);
  enqueue(std::move(request));
}

void write_queue::push_now(std::unique_ptr<write_request> request) {
  const std::lock_guard lock{mutex_};
  if (!drained_) enqueue(std::move(request));
}

void write_queue::return_permits(const write_group& answered) {
  const std::lock_guard lock{mutex_};
  writes_ -= answered.size();
  for (const auto& request : answered) bytes_ -= request->bytes();
  permit_returned_.notify_all();
}

bool write_queue::try_borrow() {
  const std::lock_guard lock{mutex_};
  if (holder_ != holder::nobody) return false;
  holder_ = holder::borrower;
  return true;
}

void write_queue::borrow() {
  std::unique_lock lock{mutex_};
  auto mine = turn::waiting;
  enqueue({&mine, host_.steady_now()});
  host_.wait(lock, holder_changed_, [&] { return mine != turn::waiting; });
  if (mine == turn::expired) throw timed_out();
}

void write_queue::take(write_group& group, std::size_t max) {
  const std::lock_guard lock{mutex_};
  for (; max > 0 && !waiting_.empty() && waiting_.front().work.index() == 0; --max) {
    group.push_back(std::get<0>(std::move(waiting_.front().work)));
    waiting_.pop_front();
  }
}

void write_queue::release() {
  const std::lock_guard lock{mutex_};
  pass_on();
}

void write_queue::drain() {
  std::unique_lock lock{mutex_};
  drained_ = true;
  host_.wait(lock, holder_changed_, [&] { return holder_ == holder::nobody; });
  wake_owner_ = nullptr;
}

void write_queue::enqueue(std::unique_ptr<write_request> request) {
  ++writes_;
  bytes_ += request->bytes();
  enqueue({std::move(request), host_.steady_now()});
}

void write_queue::enqueue(entry next) {
  waiting_.push_back(std::move(next));
  if (holder_ == holder::nobody)
    pass_on();
  else if (holder_ == holder::borrower)
    watch_deadline(limits_.timeout);
}

void write_queue::pass_on() {
  if (waiting_.empty()) {
    holder_ = holder::nobody;
    if (drained_) holder_changed_.notify_all();
  } else if (auto** borrower = std::get_if<turn*>(&waiting_.front().work)) {
    holder_ = holder::borrower;
    **borrower = turn::granted;
    waiting_.pop_front();
    holder_changed_.notify_all();
    if (!waiting_.empty()) watch_deadline(limits_.timeout);
  } else {
    holder_ = holder::owner;
    wake_owner_();
  }
}

void write_queue::watch_deadline(std::chrono::nanoseconds delay) {
  if (!std::exchange(watching_, true)) timers_.after(delay, [this] { expire(); });
}

// Only a borrower can keep the connection for ever, so nothing expires behind the owner.
void write_queue::expire() {
  write_group expired;
  {
    const std::lock_guard lock{mutex_};
    watching_ = false;
    if (holder_ != holder::borrower) return;
    const auto now = host_.steady_now();
    for (; !waiting_.empty() && now - waiting_.front().since >= limits_.timeout;
         waiting_.pop_front()) {
      if (auto** borrower = std::get_if<turn*>(&waiting_.front().work))
        **borrower = turn::expired;
      else
        expired.push_back(std::get<0>(std::move(waiting_.front().work)));
    }
    holder_changed_.notify_all();
    if (!waiting_.empty()) watch_deadline(waiting_.front().since + limits_.timeout - now);
  }
  for (const auto& request : expired) request->fail(std::make_exception_ptr(timed_out()));
  return_permits(expired);
}

error write_queue::timed_out() const {
  return {errc::queue_timeout,
          fmt::format("waited {} ms for another caller's transaction. To be part of a transaction, "
                      "call from the thread that runs its callback; otherwise shorten it, or raise "
                      "the queue timeout",
                      limits_.timeout.count())};
}

}  // namespace millrace
