#pragma once

#include "actors/jobs/job_services.hpp"

namespace millrace {

/// The longest time between two scans of the queue. Nothing announces a jump of the clock.
inline constexpr std::chrono::milliseconds max_scan_interval{1000};

/// The actor that scans the queue when something falls due, or another store changes it. It reports
/// the kinds that have work, enqueues schedules' ticks, prunes old jobs and runs the triggers.
class hub_actor {
public:
  using kind_listener = std::function<void(const jobs::kind_row&, bool has_work)>;

  /// `scanned` hears of each kind in each scan. Throws `std::system_error` if there is no thread.
  hub_actor(const job_services& services, kind_listener scanned);

  void scan() const;
  /// Has each trigger store its checkpoint as soon as it reaches `position`.
  void checkpoint_triggers(log_position position) const;
  /// Ends the actor, and then finishes `done`.
  void close(promise<void> done) const;

private:
  struct address;
  std::shared_ptr<const address> address_;
};

}  // namespace millrace
