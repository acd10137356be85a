#pragma once

#include "actors/actor_host.hpp"

namespace millrace {

class actor_group;
struct timer_state;

/// The actor that owns every timer of a store, on the host's clock: real or virtual.
class scheduler {
public:
  explicit scheduler(actor_group& group);

  /// Tells it that the timer has a new deadline, or none.
  void reschedule(std::shared_ptr<timer_state> changed) const { send_(std::move(changed)); }

private:
  std::function<void(std::shared_ptr<timer_state>)> send_;
};

/// An action and at most one deadline. The scheduler calls the action at the deadline, unless the
/// timer is cancelled or destroyed first, or the store closes. Any thread may start or cancel it.
class timer {
public:
  /// The action must be quick, like sending a message. One that throws is logged. Cancelling does
  /// not wait for an action that has begun.
  timer(actor_group& group, std::function<void()> action);
  timer(const timer&) = delete;
  timer& operator=(const timer&) = delete;
  ~timer() { cancel(); }

  /// If the timer is pending, the earlier deadline wins. To postpone it, cancel it first.
  void start_by(steady_time due);
  void start_within(std::chrono::nanoseconds delay) { start_by(host_.steady_now() + delay); }

  void cancel();
  bool is_pending() const;

private:
  actor_host& host_;
  scheduler scheduler_;
  std::shared_ptr<timer_state> state_;
};

}  // namespace millrace
