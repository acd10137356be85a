#include "millrace/future.hpp"

#include "millrace/error.hpp"

namespace millrace::detail {

void throw_taken_twice() {
  throw error{errc::closed, "this future's result has been taken; keep it from the first time"};
}

bool completion::ready() const {
  const std::lock_guard lock{mutex_};
  return ready_;
}

void completion::wait() {
  std::unique_lock lock{mutex_};
  const auto done = [this] { return ready_; };
  if (const auto via = via_; via && !ready_)
    via->wait(lock, signal_, done);
  else
    signal_.wait(lock, done);
  if (failure_) std::rethrow_exception(failure_);
}

bool completion::defer(std::function<void()>& continuation) {
  const std::lock_guard lock{mutex_};
  if (!ready_) continuation_ = std::move(continuation);
  return !ready_;
}

void completion::finish(std::exception_ptr failure) {
  std::unique_lock lock{mutex_};
  ready_ = true;
  failure_ = std::move(failure);
  auto continuation = std::exchange(continuation_, nullptr);
  const auto via = std::exchange(via_, nullptr);
  lock.unlock();
  signal_.notify_all();
  if (continuation && via)
    via->post(std::move(continuation));
  else if (continuation)
    continuation();
}

void completion::follow(const completion& other) {
  const std::scoped_lock lock{mutex_, other.mutex_};
  if (other.via_) via_ = other.via_;
}

}  // namespace millrace::detail
