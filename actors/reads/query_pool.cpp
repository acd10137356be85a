#include "actors/reads/query_pool.hpp"

#include <latch>

#include "engine/storage/table_history.hpp"

namespace millrace {
namespace {

// A read may wait for the disk, so even a small machine gets a few.
std::size_t readers_for(const actor_host& host) {
  return std::max<std::size_t>(4, host.cores());
}

}  // namespace

query_pool::query_pool(actor_group& group, call_tracker& calls, continuation_pool& continuations,
                       const options& settings)
    : calls_{calls},
      continuations_{continuations},
      max_waiting_{settings.max_pending_tasks},
      patience_{settings.queue_timeout},
      columns_{std::make_unique<relational::column_cache>(logged_history(),
                                                          settings.column_cache_bytes)},
      queries_{group, "query", readers_for(group.host())},
      view_reads_{group, "view read", readers_for(group.host())} {}

query_pool::~query_pool() = default;

void query_pool::post(worker_pool& pool, std::function<void()> task) const {
  if (!pool.wait_for_room(max_waiting_, patience_))
    throw error{errc::queue_timeout,
                "too many asynchronous reads are waiting; start fewer, or raise the queue timeout"};
  pool.post(std::move(task));
}

// The caller takes parts too, so it never waits for an actor that has not started on one.
void query_pool::in_parallel(std::size_t parts, query::function_ref<void(std::size_t)> work) {
  struct progress {
    explicit progress(std::size_t count) : finished{static_cast<std::ptrdiff_t>(count)} {
      failures.resize(count);
    }

    std::atomic<std::size_t> next = 0;
    std::latch finished;
    std::vector<std::exception_ptr> failures;
  };
  const auto shared = std::make_shared<progress>(parts);
  const auto take_parts = [shared, parts, work] {
    for (std::size_t part = 0; (part = shared->next++) < parts; shared->finished.count_down()) {
      try {
        work(part);
      } catch (...) {
        shared->failures[part] = std::current_exception();
      }
    }
  };
  for (std::size_t helper = 1; helper < parts; ++helper) queries_.post(take_parts);
  take_parts();
  shared->finished.wait();
  for (const auto& failure : std::exchange(shared->failures, {}))
    if (failure) std::rethrow_exception(failure);
}

void query_pool::drain() {
  queries_.drain();
  view_reads_.drain();
}

}  // namespace millrace
