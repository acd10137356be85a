#include "actors/jobs/worker_actor.hpp"

#include "actors/caf.hpp"
#include "actors/jobs/worker.hpp"

namespace millrace {
struct worker_step_due {};
struct worker_write_failed {
  jobs::write_failure cause;
};
struct worker_grace_began {
  steady_time at;
};
struct worker_stop_wanted {
  promise<void> done;
};
}  // namespace millrace

MILLRACE_MESSAGE(worker_step_due)
MILLRACE_MESSAGE(worker_write_failed)
MILLRACE_MESSAGE(worker_grace_began)
MILLRACE_MESSAGE(worker_stop_wanted)

namespace millrace {
namespace {

using worker_handle =
    accepts<worker_step_due, worker_write_failed, worker_grace_began, worker_stop_wanted>;

constexpr std::chrono::milliseconds worker_restart_delay{100};

class worker_shell final : public actor<worker_handle> {
public:
  worker_shell(caf::actor_config& config, worker* supervised, std::chrono::milliseconds grace)
      : actor{config, "job worker"}, worker_{*supervised}, lifecycle_{grace} {}

  behavior_type make_behavior() override {
    return {[this](const worker_step_due&) { step(); },
            [this](const worker_write_failed& failed) {
              worker_.update([&](jobs::attempt_queue& attempts) {
                lifecycle_.write_failed(attempts, failed.cause, now());
              });
              step();
            },
            [this](const worker_grace_began& began) { lifecycle_.begin_grace(began.at); },
            [this](worker_stop_wanted& wanted) {
              stopped_ = std::move(wanted.done);
              lifecycle_.stop();
              step();
            }};
  }

private:
  // The state stays, since running handlers hold its leases. A step does whatever is still due.
  void restart(const std::exception_ptr&) override {
    next_step_.start_within(worker_restart_delay);
  }

  steady_time now() const { return member_of.host().steady_now(); }

  void step() {
    jobs::attempt_list to_cancel;
    worker_.update(
        [&](jobs::attempt_queue& attempts) { to_cancel = lifecycle_.advance(attempts, now()); });
    for (const auto& one : to_cancel) one->cancel.request_stop();
    if (const auto due = lifecycle_.next_deadline()) next_step_.start_by(*due);
    if (!lifecycle_.has_stopped()) return;
    next_step_.cancel();
    quit();
    std::exchange(stopped_, nullptr)->finish();
  }

  worker& worker_;
  jobs::worker_lifecycle lifecycle_;
  timer next_step_{member_of, reminder(worker_step_due{})};
  promise<void> stopped_;
};

}  // namespace

struct worker_actor::address {
  worker_handle handle;
};

worker_actor::worker_actor(actor_group& group, worker& supervised, std::chrono::milliseconds grace)
    : address_{std::make_shared<address>(spawn<worker_shell>(group, false, &supervised, grace))} {}

void worker_actor::advance() const {
  tell(address_->handle, worker_step_due{});
}

void worker_actor::write_failed(jobs::write_failure cause) const {
  tell(address_->handle, worker_write_failed{cause});
}

void worker_actor::begin_grace(steady_time now) const {
  tell(address_->handle, worker_grace_began{now});
}

void worker_actor::stop(promise<void> done) const {
  tell(address_->handle, worker_stop_wanted{std::move(done)});
}

}  // namespace millrace
