#include "actors/jobs/hub_actor.hpp"

#include <spdlog/logger.h>

#include "actors/caf.hpp"
#include "jobs/queue_scan.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"

namespace millrace {
struct queue_scan_wanted {};
struct queue_scan_due {};
struct trigger_checkpoints_wanted {
  log_position position;
};
struct hub_close_wanted {
  promise<void> done;
};
}  // namespace millrace

MILLRACE_MESSAGE(queue_scan_wanted)
MILLRACE_MESSAGE(queue_scan_due)
MILLRACE_MESSAGE(trigger_checkpoints_wanted)
MILLRACE_MESSAGE(hub_close_wanted)

namespace millrace {
namespace {

using hub_handle =
    accepts<queue_scan_wanted, queue_scan_due, trigger_checkpoints_wanted, hub_close_wanted>;

// One upkeep prunes a bounded number of jobs, so there may be more.
constexpr std::chrono::milliseconds delay_after_upkeep{5};

// A scan can wait for the write lock. The requests that gather meanwhile share the next one.
class hub_shell final : public actor<hub_handle> {
public:
  hub_shell(caf::actor_config& config, const job_services& services,
            hub_actor::kind_listener scanned)
      : actor{config, "job hub"}, services_{services}, scanned_{std::move(scanned)} {}

  behavior_type make_behavior() override {
    foreign_jobs_ = services_.commits.listen(topic::foreign_jobs, reminder(queue_scan_wanted{}));
    return {[this](const queue_scan_wanted&) {
              if (!std::exchange(scan_is_due_, true)) tell(self(), queue_scan_due{});
            },
            [this](const queue_scan_due&) {
              scan_is_due_ = false;
              step();
            },
            [this](const trigger_checkpoints_wanted& wanted) {
              checkpoint_ = wanted.position;
              for (const auto& [kind, run] : triggers_)
                if (run) run->signal(0, checkpoint_wanted{wanted.position});
            },
            [this](const hub_close_wanted& wanted) {
              foreign_jobs_ = nullptr;
              next_scan_.cancel();
              triggers_.clear();
              quit();
              wanted.done->finish();
            }};
  }

private:
  // Each scan starts from the file, so all that a failure can lose is the timer.
  void restart(const std::exception_ptr&) override { next_scan_.start_within(max_scan_interval); }

  void step() {
    auto delay = max_scan_interval;
    try {
      const auto until_due = scan();
      start_triggers();
      delay = std::min(delay, until_due);
    } catch (const std::exception& failure) {
      member_of.logger().warn("the upkeep of jobs is held up: {}", failure.what());
    }
    next_scan_.start_within(delay);
  }

  // Returns how long the next scan can wait.
  std::chrono::milliseconds scan() {
    const auto now = member_of.host().now();
    const auto found = services_.reads.read_snapshot(
        [&](sqlite::connection& db) { return jobs::scan_queue(db, now); });
    for (const auto& [kind, has_work] : found.kinds) scanned_(kind, has_work);
    if (found.need_upkeep.empty()) return found.next_due.value_or(now + max_scan_interval) - now;
    services_.writes.transaction([&] {
      services_.editor.edit([&](jobs::job_table& queue) {
        for (const auto& kind : found.need_upkeep) jobs::keep_up(queue, queue.kind(kind));
      });
    });
    return delay_after_upkeep;
  }

  // Another process can add or change a trigger at any time.
  void start_triggers() {
    const auto now = member_of.host().steady_now();
    if (now < triggers_checked_ + max_scan_interval) return;
    triggers_checked_ = now;
    for (const auto& kind : services_.reads.read(jobs::triggered_kinds)) start_trigger(kind);
  }

  void start_trigger(const std::string& kind) {
    const auto [known, is_new] = triggers_.try_emplace(kind);
    auto& run = known->second;
    if (run && !run->is_stopping()) return;
    try {
      run = services_.views.with_catalog([&](const pinned_catalog& catalog) {
        return services_.consumers.start(catalog, jobs::trigger_name(kind),
                                         jobs::trigger_handler(kind), {});
      });
      if (checkpoint_) run->signal(0, checkpoint_wanted{*checkpoint_});
    } catch (const error& failure) {
      if (is_new)
        member_of.logger().warn("the trigger of {} cannot run here: {}", kind, failure.what());
    }
  }

  job_services services_;
  hub_actor::kind_listener scanned_;
  notifier::listener foreign_jobs_;
  timer next_scan_{member_of, reminder(queue_scan_wanted{})};
  bool scan_is_due_ = false;

  std::map<std::string, std::shared_ptr<consumer_run>> triggers_;  // By kind. Null if refused.
  steady_time triggers_checked_ = steady_time::min();
  std::optional<log_position> checkpoint_;  // The last that was asked for.
};

}  // namespace

struct hub_actor::address {
  hub_handle handle;
};

hub_actor::hub_actor(const job_services& services, kind_listener scanned)
    : address_{std::make_shared<address>(
          spawn<hub_shell>(services.group, true, services, std::move(scanned)))} {}

void hub_actor::scan() const {
  tell(address_->handle, queue_scan_wanted{});
}

void hub_actor::checkpoint_triggers(log_position position) const {
  tell(address_->handle, trigger_checkpoints_wanted{position});
}

void hub_actor::close(promise<void> done) const {
  tell(address_->handle, hub_close_wanted{std::move(done)});
}

}  // namespace millrace
