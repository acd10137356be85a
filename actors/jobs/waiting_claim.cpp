#include "actors/jobs/waiting_claim.hpp"

#include "actors/jobs/claim_actor.hpp"
#include "engine/require_option.hpp"

namespace millrace {
namespace {

using grants = std::vector<jobs::grant>;

// A claim that does not wait is one write, and needs no actor.
void run_claim(const std::shared_ptr<claim_call>& call) {
  auto& writes = call->hub.services().writes;
  const auto finish = [call](claim_result result) { call->finish(std::move(result)); };
  if (writes.in_transaction()) return writes.join(*make_claim_write(call, finish));
  call->hub.start_upkeep();
  if (call->request.wait.count() > 0) return start_claim_actor(call);
  writes.post(make_claim_write(call, finish));
}

void validate(const claim_options& request) {
  require_option(!request.kinds.empty() && request.kinds.size() <= 1000,
                 "claim from 1 to 1000 kinds");
  require_option(std::ranges::all_of(request.kinds, jobs::is_kind_name), jobs::kind_name_rule);
  require_option(request.max >= 1 && request.max <= 10'000, "claim from 1 to 10000 jobs");
  require_option(request.wait.count() >= 0 && request.wait <= std::chrono::hours{1},
                 "a claim may wait for up to an hour");
}

}  // namespace

future<std::vector<claimed_job>> start_claim(job_hub& hub, claim_options request) {
  const auto answer = hub.services().continuations.make_promise<grants>();
  try {
    validate(request);
    run_claim(std::make_shared<claim_call>(
        claim_call{hub, hub.services().calls.enter_async(), std::move(request), answer}));
  } catch (...) {
    answer->finish(std::current_exception());
  }
  return future<grants>{answer}.then([](grants granted) {
    std::vector<claimed_job> claimed;
    for (auto& one : granted) {
      one.unpack();
      claimed.push_back(std::move(one.job));
    }
    return claimed;
  });
}

}  // namespace millrace
