#pragma once

#include "millrace/jobs.hpp"

namespace millrace {

/// As `job_queue::claim_async`.
future<std::vector<claimed_job>> start_claim(runtime& store, claim_options request);

}  // namespace millrace
