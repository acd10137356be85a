#include "actors/scheduler.hpp"

#include <atomic>
#include <set>

#include "actors/caf.hpp"

namespace millrace {

using timer_queue = std::multimap<steady_time, std::shared_ptr<timer_state>>;

struct timer_state {
  static constexpr auto never = steady_time::max();

  explicit timer_state(std::function<void()> at_deadline) : action{std::move(at_deadline)} {}

  std::function<void()> action;
  std::atomic<steady_time> due{never};
  std::optional<timer_queue::iterator> queued;  // Only the scheduler uses it.
};

struct timer_changed {
  std::shared_ptr<timer_state> state;
};
struct alarm_rang {
  steady_time due;
};

}  // namespace millrace

MILLRACE_MESSAGE(timer_changed)
MILLRACE_MESSAGE(alarm_rang)

namespace millrace {
namespace {

class scheduler_actor final : public actor<accepts<timer_changed, alarm_rang>> {
public:
  explicit scheduler_actor(caf::actor_config& config) : actor{config, "scheduler"} {}

  behavior_type make_behavior() override {
    return {[this](const timer_changed& changed) {
              requeue(changed.state);
              set_alarm();
            },
            [this](const alarm_rang& rang) {
              alarms_.erase(rang.due);
              fire_due();
              set_alarm();
            }};
  }

  void on_exit() override { queue_.clear(); }

private:
  // The pending timers stay, since other parts rely on them. The one that threw has left the queue.
  void restart(const std::exception_ptr&) override {
    alarms_.clear();
    set_alarm();
  }

  void requeue(const std::shared_ptr<timer_state>& state) {
    if (const auto place = std::exchange(state->queued, std::nullopt)) queue_.erase(*place);
    if (const auto due = state->due.load(); due != timer_state::never)
      state->queued = queue_.emplace(due, state);
  }

  void fire_due() {
    const auto now = member_of.host().steady_now();
    while (!queue_.empty() && queue_.begin()->first <= now) {
      auto first = queue_.extract(queue_.begin());
      auto& state = *first.mapped();
      state.queued.reset();
      // If the deadline has changed, a message about that is on its way.
      if (state.due.compare_exchange_strong(first.key(), timer_state::never)) state.action();
    }
  }

  // CAF cannot cancel a delayed message, so it is asked only for the earliest deadline.
  void set_alarm() {
    if (queue_.empty()) return;
    const auto due = queue_.begin()->first;
    if (!alarms_.empty() && *alarms_.begin() <= due) return;
    alarms_.insert(due);
    caf::delayed_anon_send(self(), std::max(due - member_of.host().steady_now(), {}),
                           alarm_rang{due});
  }

  timer_queue queue_;
  std::set<steady_time> alarms_;
};

}  // namespace

scheduler::scheduler(actor_group& group)
    : send_{[to = spawn<scheduler_actor>(group, false)](std::shared_ptr<timer_state> changed) {
        tell(to, timer_changed{std::move(changed)});
      }} {}

timer::timer(actor_group& group, std::function<void()> action)
    : host_{group.host()},
      scheduler_{group.timers()},
      state_{std::make_shared<timer_state>(std::move(action))} {}

void timer::start_by(steady_time due) {
  for (auto pending = state_->due.load(); due < pending;)
    if (state_->due.compare_exchange_weak(pending, due)) return scheduler_.reschedule(state_);
}

void timer::cancel() {
  if (state_->due.exchange(timer_state::never) != timer_state::never) scheduler_.reschedule(state_);
}

bool timer::is_pending() const {
  return state_->due.load() != timer_state::never;
}

}  // namespace millrace
