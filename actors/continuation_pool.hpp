#pragma once

#include "actors/worker_pool.hpp"
#include "engine/promise.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// The actor that runs a store's continuations, so that the owner never does.
class continuation_pool final : public detail::dispatcher,
                                public std::enable_shared_from_this<continuation_pool> {
public:
  continuation_pool(std::shared_ptr<actor_host> host, actor_group& group, const options& settings);

  template <class T>
  promise<T> make_promise() {
    return std::make_shared<detail::future_state<T>>(shared_from_this());
  }

  /// Throws MR2006 in a continuation or a commit, where waiting would hold up what is waited for.
  void require_may_block() const;
  const task_flag& committing() const { return committing_; }

  /// Comes before each asynchronous call, to bound the continuations that wait. Throws JD0012.
  void admit();

  void post(std::function<void()> continuation) override { pool_.post(std::move(continuation)); }
  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
            const std::function<bool()>& done) override;

  worker_pool& pool() { return pool_; }

private:
  std::shared_ptr<actor_host> host_;  // Futures may outlive their store.
  worker_pool pool_;
  task_flag committing_;
  std::size_t max_waiting_;
  std::size_t max_nested_;
  std::chrono::milliseconds patience_;
};

}  // namespace millrace
