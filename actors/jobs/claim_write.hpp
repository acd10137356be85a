#pragma once

#include "actors/jobs/hub.hpp"
#include "jobs/leases.hpp"

namespace millrace {

/// What one of a claim's writes came to.
struct claim_result {
  std::vector<jobs::grant> granted;
  std::exception_ptr failure;
};

/// One public call to `claim`, until it is answered. The store cannot close before then.
struct claim_call {
  job_hub& hub;
  call_tracker::guard in_progress;
  claim_options request;
  promise<std::vector<jobs::grant>> answer;

  void finish(claim_result result);
};

/// The write that claims the jobs that `call` asks for, if there are any now. `ended` must neither
/// block nor throw.
std::unique_ptr<write_request> make_claim_write(std::shared_ptr<const claim_call> call,
                                                std::function<void(claim_result)> ended);

}  // namespace millrace
