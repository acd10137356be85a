#pragma once

#include <atomic>

#include "actors/worker_pool.hpp"

namespace millrace {

enum class topic {
  any_commit,      ///< By this store or another.
  foreign_commit,  ///< By another store, in this process or another.
  foreign_jobs,    ///< Another store has changed the queue in a way that concerns claimers.
};

/// Tells a store's parts about commits, so that none of them polls the file. Any thread may use it.
class notifier {
public:
  /// Its action is called while this lives, and perhaps once more just after.
  using listener = std::shared_ptr<const std::function<void()>>;

  /// `database` is empty if no other store can have it open.
  notifier(actor_group& group, std::string database);

  /// Calls `action`, which must be quick, soon after this call and soon after each such event.
  /// Events that are close together give one call, and a call does not prove that there was one.
  [[nodiscard]] listener listen(topic wanted, std::function<void()> action);

  /// Follows each of this store's commits.
  void committed(bool changed_jobs);

  void close();

private:
  class notifier_actor;

  /// Opened at its first use.
  shared_signal* signal();

  actor_group& group_;
  std::string database_;
  std::once_flag opened_;
  std::unique_ptr<shared_signal> signal_;
  worker_pool waiter_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> hears_own_commits_ = false;
  std::function<void(topic, const listener&)> add_listener_;
  std::optional<timer> own_commit_timer_;
};

}  // namespace millrace
