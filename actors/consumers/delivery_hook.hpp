#pragma once

#include "millrace/consumer.hpp"

namespace millrace {

/// An `actor_host` that also derives from this injects delivery faults into every consumer that has
/// none of its own. They are drawn from the host's randomness. The failures that they cause spend
/// no retry, so a consumer catches up without dead letters once they stop.
class delivery_hook {
public:
  virtual ~delivery_hook() = default;

  /// Asked before every batch, so the answer may change.
  virtual delivery_faults faults_for(std::string_view consumer) = 0;

  /// Told of each fault that is drawn. It fires only if this returns true.
  virtual bool fires(delivery_fault fault, std::string_view consumer, log_position position) = 0;
};

}  // namespace millrace
