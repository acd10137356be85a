#include "actors/callbacks.hpp"

#include "millrace/error.hpp"

namespace millrace {

void callbacks::require_may_block() const {
  if (pool_.runs_caller())
    throw error{errc::would_deadlock,
                "a continuation must not block; use the asynchronous call, with then or co_await"};
}

void callbacks::wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                     const std::function<bool()>& done) {
  require_may_block();
  host_->wait(lock, signal, done);
}

}  // namespace millrace
