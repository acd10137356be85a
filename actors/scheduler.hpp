#pragma once

#include "actors/actor_group.hpp"

namespace millrace {

/// The actor that owns every timer, on the host's clock: real or virtual.
class scheduler {
public:
  explicit scheduler(actor_group& group);

  /// Calls `action` once `delay` has passed, unless the store closes first. The action must be
  /// quick, like sending a message. One that throws is logged and dropped.
  void after(std::chrono::nanoseconds delay, std::function<void()> action) const;

private:
  actor_host& host_;
  std::function<void(steady_time, std::function<void()>)> set_timer_;
};

}  // namespace millrace
