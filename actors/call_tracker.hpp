#pragma once

#include "actors/continuation_pool.hpp"
#include "actors/writes/owner.hpp"

namespace millrace {

/// Counts the public calls in progress, so that closing can refuse new ones and wait for the rest.
/// It also refuses a call that would wait for its own caller.
class call_tracker {
  struct leave {
    void operator()(call_tracker* calls) const;
  };

public:
  /// Closing waits while one lives. It is null inside a transaction, whose own call has one.
  using guard = std::unique_ptr<call_tracker, leave>;

  call_tracker(actor_group& group, const owner& writes, continuation_pool& continuations)
      : group_{group}, writes_{writes}, continuations_{continuations} {}

  /// Throws MR2005 once `close` has been called.
  guard enter();
  /// As `enter`, for a call that would see uncommitted writes or wait for them. Throws MR2006.
  guard enter_between_transactions(std::string_view call);
  /// As `enter`, for a call that returns a future. Waits while continuations lag (JD0012).
  guard enter_async();

  /// Each throws MR2006.
  void require_between_transactions(std::string_view call) const;
  void require_may_block() const { continuations_.require_may_block(); }

  /// Marks a part of a call that can run a user's validator or function.
  task_flag::scope run_user_code() const { return task_flag::scope{group_.inside_store()}; }

  /// False in code that the store is running, which would wait for itself.
  bool may_wait_for_store() const;

  void close();

private:
  actor_group& group_;
  const owner& writes_;
  continuation_pool& continuations_;

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::size_t in_progress_ = 0;
  bool closed_ = false;
};

}  // namespace millrace
