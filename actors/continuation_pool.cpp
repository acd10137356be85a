#include "actors/continuation_pool.hpp"

#include "millrace/error.hpp"

namespace millrace {
namespace {

// The limit for calls that continuations make. Other threads can fill the queue, and then add a
// continuation for every call in flight. This is twice that many.
std::size_t nested_limit_for(const options& settings) {
  constexpr auto most = std::numeric_limits<std::size_t>::max() / 8;
  return 2 * std::min(settings.max_pending_writes, most) +
         4 * std::min(settings.max_pending_tasks, most) + 1024;
}

}  // namespace

continuation_pool::continuation_pool(std::shared_ptr<actor_host> host, actor_group& group,
                                     const options& settings)
    : host_{std::move(host)},
      pool_{group, "continuations", 1},
      max_waiting_{settings.max_pending_tasks},
      max_nested_{nested_limit_for(settings)},
      patience_{settings.queue_timeout} {}

void continuation_pool::require_may_block() const {
  if (pool_.runs_caller())
    throw error{errc::would_deadlock,
                "a continuation must not block; use the asynchronous call, with then or co_await"};
  if (committing_.is_set())
    throw error{errc::would_deadlock, "a validator must not wait for the store that is calling it"};
}

// A continuation cannot wait for its own queue. It is refused only if continuations multiply.
void continuation_pool::admit() {
  if (!(pool_.runs_caller() ? pool_.wait_for_room(max_nested_, {})
                            : pool_.wait_for_room(max_waiting_, patience_)))
    throw error{errc::queue_timeout,
                "too many continuations are waiting; make them quicker, or start fewer calls"};
}

void continuation_pool::wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                             const std::function<bool()>& done) {
  require_may_block();
  host_->wait(lock, signal, done);
}

}  // namespace millrace
