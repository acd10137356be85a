#pragma once

#include "actors/log/log_feed.hpp"
#include "actors/worker_pool.hpp"
#include "cdc/log/shard.hpp"
#include "millrace/change.hpp"

namespace millrace {

/// A user's change handler, with a shard and a consumer actor for each of its shards.
class subscriber {
public:
  struct services {
    actor_group& group;
    log_feed& feed;
    worker_pool& handlers;
  };

  /// `settings.after` must be set.
  static std::shared_ptr<subscriber> start(services store, change_handler handler,
                                           subscribe_options settings);

  subscriber(services store, change_handler handler,
             std::function<void(std::exception_ptr)> on_error);

  /// Ends delivery. Calls in progress go on.
  void cancel() { end_delivery(); }
  void await_calls();

  /// On a handler thread: passes on a batch, or the failure to read one. Returns whether to go on.
  bool deliver(const change_batch* batch, std::exception_ptr failure);

private:
  struct callbacks {
    change_handler handler;
    std::function<void(std::exception_ptr)> on_error;
  };

  std::shared_ptr<const callbacks> end_delivery();
  void report(const std::exception_ptr& failure);

  services store_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::shared_ptr<const callbacks> callbacks_;  // Null once cancelled.
  std::size_t running_ = 0;
  std::vector<actor_id> actors_;
};

/// A store's subscriptions, so that closing it can end them.
class subscriber_set {
public:
  subscriber_set(actor_group& group, log_feed& feed) : group_{group}, feed_{feed} {}

  /// `settings.after` must be set.
  std::shared_ptr<subscriber> start(change_handler handler, subscribe_options settings);
  bool empty();

  /// Cancels all, and waits for their handlers.
  void cancel_all();
  void drain() { handlers_.drain(); }

private:
  actor_group& group_;
  log_feed& feed_;
  worker_pool handlers_{group_, "handler"};  // Each shard has one call in flight.

  std::mutex mutex_;
  std::vector<std::weak_ptr<subscriber>> started_;
};

}  // namespace millrace
