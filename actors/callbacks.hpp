#pragma once

#include "actors/worker_pool.hpp"
#include "millrace/future.hpp"

namespace millrace {

/// The actor that runs a store's continuations, so that the owner never does.
class callbacks final : public detail::dispatcher, public std::enable_shared_from_this<callbacks> {
public:
  callbacks(std::shared_ptr<host> where, actor_group& group)
      : host_{std::move(where)}, pool_{group, "callbacks", 1} {}

  template <class T>
  std::shared_ptr<detail::future_state<T>> make_state() {
    return std::make_shared<detail::future_state<T>>(shared_from_this());
  }

  /// Throws MR2006 on the callback thread, where waiting would hold up what is being waited for.
  void require_may_block() const;

  void post(std::function<void()> continuation) override { pool_.post(std::move(continuation)); }
  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
            const std::function<bool()>& done) override;

  worker_pool& pool() { return pool_; }

private:
  std::shared_ptr<host> host_;  // Futures may outlive their store.
  worker_pool pool_;
};

template <class T>
using promise = std::shared_ptr<detail::future_state<T>>;

}  // namespace millrace
