#include "actors/scheduler.hpp"

#include <set>

#include "actors/caf.hpp"

namespace millrace {
struct set_timer {
  steady_time due;
  std::function<void()> action;
};
struct timer_due {
  steady_time due;
};
}  // namespace millrace

MILLRACE_MESSAGE(set_timer)
MILLRACE_MESSAGE(timer_due)

namespace millrace {
namespace {

class scheduler_actor final : public actor<accepts<set_timer, timer_due>> {
public:
  scheduler_actor(caf::actor_config& config, actor_host* host)
      : actor{config, "scheduler"}, host_{*host} {}

  behavior_type make_behavior() override {
    return {[this](set_timer& timer) {
              timers_.emplace(timer.due, std::move(timer.action));
              arm();
            },
            [this](const timer_due& rung) {
              alarms_.erase(rung.due);
              fire_due();
              arm();
            }};
  }

  void on_exit() override { timers_.clear(); }

private:
  // The timers are others' work, so they stay. The action that threw has been taken out.
  void restart(const std::exception_ptr&) override {
    alarms_.clear();
    arm();
  }

  void fire_due() {
    const auto now = host_.steady_now();
    while (!timers_.empty() && timers_.begin()->first <= now)
      timers_.extract(timers_.begin()).mapped()();
  }

  // CAF cannot cancel a delayed message, so it is asked only for the earliest.
  void arm() {
    if (timers_.empty()) return;
    const auto due = timers_.begin()->first;
    if (!alarms_.empty() && *alarms_.begin() <= due) return;
    alarms_.insert(due);
    caf::delayed_anon_send(self(), std::max(due - host_.steady_now(), {}), timer_due{due});
  }

  actor_host& host_;
  std::multimap<steady_time, std::function<void()>> timers_;
  std::set<steady_time> alarms_;
};

}  // namespace

scheduler::scheduler(actor_group& group)
    : host_{group.host()},
      set_timer_{[timers = spawn<scheduler_actor>(group, false, &host_)](
                     steady_time due, std::function<void()> action) {
        tell(timers, set_timer{due, std::move(action)});
      }} {}

void scheduler::after(std::chrono::nanoseconds delay, std::function<void()> action) const {
  set_timer_(host_.steady_now() + delay, std::move(action));
}

}  // namespace millrace
