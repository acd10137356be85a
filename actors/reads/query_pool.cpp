#include "actors/reads/query_pool.hpp"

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
      queries_{group, "query", readers_for(group.host())},
      view_reads_{group, "view read", readers_for(group.host())} {}

void query_pool::post(worker_pool& pool, std::function<void()> task) const {
  if (!pool.wait_for_room(max_waiting_, patience_))
    throw error{errc::queue_timeout,
                "too many asynchronous reads are waiting; start fewer, or raise the queue timeout"};
  pool.post(std::move(task));
}

void query_pool::drain() {
  queries_.drain();
  view_reads_.drain();
}

}  // namespace millrace
