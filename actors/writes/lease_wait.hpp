#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "actors/actor_host.hpp"
#include "millrace/change.hpp"

namespace millrace {

class writer;

/// The start of a stall for which the store has yet to extend the leases. One stall can outlast
/// several writes, each of which times out, so it ends only when one has the lock. Thread-safe.
class pending_stall {
public:
  explicit pending_stall(actor_host& clock) : clock_{clock} {}

  actor_host& clock() const { return clock_; }
  void add(timestamp start);
  std::optional<timestamp> take();

private:
  actor_host& clock_;
  std::mutex mutex_;
  std::optional<timestamp> start_;
};

/// Times how long a write that claims, renews or ends a lease waits for its turn. That covers every
/// cause, from another program's transaction to a queue in this one. If the write never runs, the
/// next one extends the leases for it. The owner times each of its own transactions too.
class lease_wait {
public:
  explicit lease_wait(std::shared_ptr<pending_stall> pending)
      : clock_{pending->clock()}, pending_{std::move(pending)}, began_{clock_.steady_now()} {}
  lease_wait(const lease_wait&) = delete;
  lease_wait& operator=(const lease_wait&) = delete;
  ~lease_wait() { end(); }

  /// Ends the wait of a write that has failed, and returns whether it was a stall.
  bool end();
  /// With the write lock, before any lease is judged: ends the wait, and after a stall extends the
  /// leases of all jobs and consumers.
  void extend_leases(writer& out);

private:
  actor_host& clock_;
  std::shared_ptr<pending_stall> pending_;
  std::optional<steady_time> began_;
};

}  // namespace millrace
