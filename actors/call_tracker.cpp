#include "actors/call_tracker.hpp"

namespace millrace {

void call_tracker::leave::operator()(call_tracker* calls) const {
  const std::lock_guard lock{calls->mutex_};
  if (--calls->in_progress_ == 0 && calls->closed_) calls->emptied_.notify_all();
}

call_tracker::guard call_tracker::enter() {
  group_.host().begin_call();
  if (writes_.in_transaction()) return nullptr;
  const std::lock_guard lock{mutex_};
  if (closed_) throw error{errc::closed, "the store is closed"};
  ++in_progress_;
  return guard{this};
}

call_tracker::guard call_tracker::enter_between_transactions(std::string_view call) {
  require_between_transactions(call);
  return enter();
}

call_tracker::guard call_tracker::enter_async() {
  auto entered = enter();
  if (entered) continuations_.admit();
  return entered;
}

void call_tracker::require_between_transactions(std::string_view call) const {
  if (writes_.in_transaction())
    throw error{errc::would_deadlock, std::string{call} + " cannot be called inside a transaction"};
}

bool call_tracker::may_wait_for_store() const {
  return !group_.inside_store().is_set() && !writes_.in_transaction() &&
         !continuations_.committing().is_set();
}

void call_tracker::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;
  group_.host().wait(lock, emptied_, [&] { return in_progress_ == 0; });
}

}  // namespace millrace
