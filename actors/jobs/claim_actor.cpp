#include "actors/jobs/claim_actor.hpp"

#include "actors/caf.hpp"
#include "jobs/claim_state.hpp"

namespace millrace {
struct claim_woken {};
struct claim_stop_wanted {};
struct claim_write_ended {
  claim_result result;
};
}  // namespace millrace

MILLRACE_MESSAGE(claim_woken)
MILLRACE_MESSAGE(claim_stop_wanted)
MILLRACE_MESSAGE(claim_write_ended)

namespace millrace {
namespace {

using claim_handle = accepts<claim_woken, claim_stop_wanted, claim_write_ended>;

// The actor as the hub knows it.
struct claim_address final : jobs::claimer {
  bool claims_once() const override { return true; }
  void wake() override { tell(handle, claim_woken{}); }
  void request_stop() override { tell(handle, claim_stop_wanted{}); }

  claim_handle handle;
};

void post_claim_write(const std::shared_ptr<claim_call>& call, const claim_handle& reply_to) {
  call->hub.services().writes.post(make_claim_write(call, [reply_to](claim_result result) {
    tell(reply_to, claim_write_ended{std::move(result)});
  }));
}

// It needs no `restart`: a write that cannot be posted ends the claim, and nothing else throws.
class claim_shell final : public actor<claim_handle> {
public:
  claim_shell(caf::actor_config& config, std::shared_ptr<claim_call> call,
              std::weak_ptr<jobs::claimer> in_hub)
      : actor{config, "waiting claim"}, call_{std::move(call)}, in_hub_{std::move(in_hub)} {}

  behavior_type make_behavior() override {
    deadline_.start_by(wait_ends_);
    on_stop_.emplace(call_->request.stop, reminder(claim_stop_wanted{}));
    return {[this](const claim_woken&) { perform(state_.wake()); },
            [this](const claim_stop_wanted&) { perform(state_.give_up()); },
            [this](claim_write_ended& ended) {
              if (ended.result.failure) return answer(std::move(ended.result));
              const auto next = state_.write_committed(!ended.result.granted.empty());
              perform(next, std::move(ended.result));
            }};
  }

private:
  using action = jobs::claim_state::action;

  void perform(action next, claim_result result = {}) {
    if (next == action::answer) return answer(std::move(result));
    if (next == action::wait) return;
    try {
      post_claim_write(call_, self());
    } catch (...) {
      answer({.failure = std::current_exception()});
    }
  }

  void answer(claim_result result) {
    deadline_.cancel();
    on_stop_.reset();
    if (const auto address = in_hub_.lock()) call_->hub.remove(*address);
    quit();
    std::exchange(call_, nullptr)->finish(std::move(result));
  }

  std::shared_ptr<claim_call> call_;
  std::weak_ptr<jobs::claimer> in_hub_;
  jobs::claim_state state_;
  steady_time wait_ends_ = member_of.host().steady_now() + call_->request.wait;
  timer deadline_{member_of, reminder(claim_stop_wanted{})};
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace

// The caller's thread joins the hub and posts the first write, so claims keep their callers' order.
void start_claim_actor(const std::shared_ptr<claim_call>& call) {
  const auto address = std::make_shared<claim_address>();
  address->handle = spawn<claim_shell>(call->hub.services().group, false, call, address);
  try {
    call->hub.add(address, call->request.kinds);
    post_claim_write(call, address->handle);
  } catch (...) {
    tell(address->handle, claim_write_ended{{.failure = std::current_exception()}});
  }
}

}  // namespace millrace
