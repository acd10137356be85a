#pragma once

#include "actors/jobs/hub.hpp"

namespace millrace {

/// As `job_queue::claim_async`.
future<std::vector<claimed_job>> start_claim(job_hub& hub, claim_options request);

}  // namespace millrace
