#pragma once

#include <algorithm>
#include <optional>

#include "millrace/change.hpp"

namespace millrace {

/// A span in which a writer waited for the write lock. Nobody could renew a lease during it, so
/// leases are extended by its length.
struct stall {
  /// A shorter wait is part of ordinary contention.
  static constexpr std::chrono::milliseconds shortest{100};

  timestamp from;
  timestamp to;

  /// The new end of a lease of length `term`, or nothing if it stays as it is. The caller stores
  /// `to` as the time of renewal, so a stall that several processes saw counts once.
  std::optional<timestamp> extend(timestamp renewed, timestamp expires,
                                  std::chrono::milliseconds term) const {
    // If every wait counted, a dead worker's lease would never lapse in a busy store.
    const auto notable = std::clamp(term / 10, shortest, std::chrono::milliseconds{1000});
    if (to - from < notable || renewed >= to) return std::nullopt;
    // The lock may have been held since before the wait began, so a lease that has lapsed is
    // extended too.
    return std::min(std::max(expires, to) + (to - std::max(from, renewed)), to + term);
  }
};

}  // namespace millrace
