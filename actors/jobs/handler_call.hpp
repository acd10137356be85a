#pragma once

#include "jobs/worker_batch.hpp"

namespace millrace {

class worker;

/// Runs a user's handler for one attempt, and gives the outcome to `by.finish`. For a coroutine,
/// that may be after this returns.
void call_handler(worker& by, const detail::job_handler& handler, jobs::attempt_ptr one);

}  // namespace millrace
