#pragma once

#include "actors/writes/write_queue.hpp"

namespace millrace {

class worker;

/// The write that stores a worker's outcomes, renews its leases and claims more jobs. The queue's
/// tables are no part of the model, so after a migration it can still end the jobs that were
/// running. It then hands back those that have staged writes.
std::unique_ptr<write_request> make_worker_write(std::shared_ptr<worker> by, bool is_migrated);

}  // namespace millrace
