#include "actors/writes/write_queue.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "engine/on_exit.hpp"

namespace millrace {
namespace {

constexpr std::string_view a_transaction =
    "another caller's transaction. To be part of a transaction, call from the thread that runs its "
    "callback; otherwise shorten it";
constexpr std::string_view a_permit = "pending writes to finish. Write more slowly";

}  // namespace

write_queue::write_queue(actor_group& group, write_limits limits, std::function<void()> wake_owner)
    : host_{group.host()},
      limits_{limits},
      wake_owner_{std::move(wake_owner)},
      deadline_{group, [this] { expire(); }} {}

void write_queue::push(std::unique_ptr<write_request> request) {
  std::unique_lock lock{mutex_};
  if (wait_for_permit(lock)) return enqueue(std::move(request));
  lock.unlock();
  request->fail(std::make_exception_ptr(timed_out(a_permit)));
}

// In order of arrival, so that a busy caller cannot make another time out.
bool write_queue::wait_for_permit(std::unique_lock<std::mutex>& lock) {
  const auto has_room = [&] { return writes_ < limits_.max_writes && bytes_ < limits_.max_bytes; };
  if (permit_line_.empty() && has_room()) return true;
  const auto place = permit_line_.emplace(permit_line_.end());
  const on_exit leave{[&] {
    permit_line_.erase(place);
    permit_returned_.notify_all();
  }};
  return host_.wait_for(lock, permit_returned_, limits_.timeout,
                        [&] { return place == permit_line_.begin() && has_room(); });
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

bool write_queue::try_take() {
  const std::lock_guard lock{mutex_};
  if (holder_ != holder::nobody) return false;
  holder_ = holder::committer;
  return true;
}

void write_queue::borrow() {
  std::unique_lock lock{mutex_};
  auto mine = loan::waiting;
  enqueue({&mine, host_.steady_now()});
  host_.wait(lock, holder_changed_, [&] { return mine != loan::waiting; });
  if (mine == loan::expired) throw timed_out(a_transaction);
}

void write_queue::take(write_group& group, std::size_t max) {
  const std::lock_guard lock{mutex_};
  for (; max > 0 && !waiting_.empty() && waiting_.front().work.index() == 0; --max) {
    auto& next = std::get<0>(waiting_.front().work);
    const bool alone = next->is_callback() || next->is_large() || next->ignores_migration();
    if (alone && !group.empty()) return;
    group.push_back(std::move(next));
    waiting_.pop_front();
    if (group.back()->is_callback()) lend();
    if (alone) return;
  }
}

void write_queue::put_back(write_group& group, std::size_t first) {
  const std::lock_guard lock{mutex_};
  for (; group.size() > first; group.pop_back())
    waiting_.push_front({std::move(group.back()), host_.steady_now()});
}

void write_queue::end_turns(const write_group& served) {
  std::set<std::string_view> callers;
  for (const auto& request : served)
    if (!request->caller().empty()) callers.insert(request->caller());
  if (callers.empty()) return;
  const std::lock_guard lock{mutex_};
  std::ranges::stable_partition(waiting_, [&](const entry& one) {
    const auto* request = std::get_if<0>(&one.work);
    return request == nullptr || !callers.contains((*request)->caller());
  });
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
    deadline_.start_within(limits_.timeout);
}

void write_queue::pass_on() {
  if (waiting_.empty()) {
    holder_ = holder::nobody;
    if (drained_) holder_changed_.notify_all();
  } else if (auto** borrower = std::get_if<loan*>(&waiting_.front().work)) {
    **borrower = loan::granted;
    waiting_.pop_front();
    holder_changed_.notify_all();
    lend();
  } else {
    holder_ = holder::committer;
    wake_owner_();
  }
}

void write_queue::lend() {
  holder_ = holder::borrower;
  lent_at_ = host_.steady_now();
  if (!waiting_.empty()) deadline_.start_within(limits_.timeout);
}

// Only a borrower can keep the connection for ever, so nothing expires behind a commit. Each loan
// is timed afresh, so that a long line of short transactions fails nobody.
void write_queue::expire() {
  write_group expired;
  {
    const std::lock_guard lock{mutex_};
    if (holder_ != holder::borrower) return;
    const auto now = host_.steady_now();
    const auto due = [&] { return std::max(waiting_.front().since, lent_at_) + limits_.timeout; };
    for (; !waiting_.empty() && due() <= now; waiting_.pop_front()) {
      if (auto** borrower = std::get_if<loan*>(&waiting_.front().work))
        **borrower = loan::expired;
      else
        expired.push_back(std::get<0>(std::move(waiting_.front().work)));
    }
    holder_changed_.notify_all();
    if (!waiting_.empty()) deadline_.start_by(due());
  }
  for (const auto& request : expired)
    request->fail(std::make_exception_ptr(timed_out(a_transaction)));
  return_permits(expired);
}

error write_queue::timed_out(std::string_view awaited) const {
  return {errc::queue_timeout, fmt::format("waited {} ms for {}, or raise the queue timeout",
                                           limits_.timeout.count(), awaited)};
}

}  // namespace millrace
