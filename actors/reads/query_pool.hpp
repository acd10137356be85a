#pragma once

#include "actors/call_tracker.hpp"
#include "engine/query/function_ref.hpp"

namespace millrace {

namespace relational {
class column_cache;
}

/// The actors that run asynchronous reads and the parts of large scans, and the columns that they
/// share.
class query_pool {
public:
  query_pool(actor_group& group, call_tracker& calls, continuation_pool& continuations,
             const options& settings);
  ~query_pool();

  /// Runs `action` on a query actor, or here inside a transaction. One that `waits_for_view` gets
  /// other actors, so that it holds up no query.
  template <class Action>
  auto run(Action action, bool waits_for_view = false) {
    using result = std::invoke_result_t<Action&>;
    const auto answer = continuations_.make_promise<result>();
    try {
      std::shared_ptr<call_tracker> call = calls_.enter_async();
      if (call)
        post(waits_for_view ? view_reads_ : queries_,
             [answer, action = std::move(action), call]() mutable { answer->settle(action); });
      else
        answer->settle(action);
    } catch (const error&) {
      answer->finish(std::current_exception());
    }
    return future<result>{answer};
  }

  /// Calls `work` once with each number below `parts`, here and on any query actors that are free.
  /// Throws what the first part to fail threw.
  void in_parallel(std::size_t parts, query::function_ref<void(std::size_t)> work);

  relational::column_cache& columns() { return *columns_; }

  void drain();

private:
  void post(worker_pool& pool, std::function<void()> task) const;

  call_tracker& calls_;
  continuation_pool& continuations_;
  std::size_t max_waiting_;
  std::chrono::milliseconds patience_;
  std::unique_ptr<relational::column_cache> columns_;
  worker_pool queries_;
  worker_pool view_reads_;
};

}  // namespace millrace
