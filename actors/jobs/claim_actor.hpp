#pragma once

#include "actors/jobs/claim_write.hpp"

namespace millrace {

/// Starts the actor that runs one waiting claim's `claim_state`. It finishes `call` and ends once
/// it has jobs, its wait is over, it is stopped or a write fails.
void start_claim_actor(const std::shared_ptr<claim_call>& call);

}  // namespace millrace
