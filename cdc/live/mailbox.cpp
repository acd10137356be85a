#include "cdc/live/mailbox.hpp"

namespace millrace {

void live_mailbox::push(live_event event, std::size_t bytes, bool is_whole) {
  std::unique_lock lock{mutex_};
  if (ended_ || (state_ != state::open && !is_whole)) return;
  state_ = state::open;
  if (const auto answer = std::exchange(waiting_, nullptr)) {
    lock.unlock();
    return answer->settle([&] { return std::move(event); });
  }
  bytes_ += events_.emplace_back(std::move(event), sizeof event + bytes).second;
  // The first event is not counted, so that a snapshot of any size gets through.
  if (bytes_ - events_.front().second <= max_bytes_) return;
  events_.clear();
  bytes_ = 0;
  state_ = state::overflowed;
}

std::optional<live_event> live_mailbox::pop() {
  if (events_.empty()) return std::nullopt;
  auto [event, bytes] = std::move(events_.front());
  events_.pop_front();
  bytes_ -= bytes;
  return std::move(event);
}

void live_mailbox::take(promise<live_event> answer) {
  // `answer` has no continuation yet, so finishing it under the lock runs no user code.
  const std::lock_guard lock{mutex_};
  if (ended_)
    answer->finish(ended_);
  else if (waiting_)
    answer->finish(std::make_exception_ptr(
        error{errc::bad_option, "wait for one event of a watcher at a time"}));
  else if (auto event = pop())
    answer->settle([&] { return *std::move(event); });
  else
    waiting_ = std::move(answer);
}

std::optional<live_event> live_mailbox::try_take() {
  const std::lock_guard lock{mutex_};
  if (ended_) std::rethrow_exception(ended_);
  return pop();
}

bool live_mailbox::take_overflow() {
  const std::lock_guard lock{mutex_};
  if (state_ != state::overflowed) return false;
  state_ = state::awaiting_snapshot;
  return true;
}

void live_mailbox::end(const error& why) {
  std::unique_lock lock{mutex_};
  if (ended_) return;
  const auto failure = ended_ = std::make_exception_ptr(why);
  events_.clear();
  const auto answer = std::exchange(waiting_, nullptr);
  lock.unlock();
  if (answer) answer->finish(failure);
}

bool live_mailbox::has_ended() {
  const std::lock_guard lock{mutex_};
  return ended_ != nullptr;
}

}  // namespace millrace
