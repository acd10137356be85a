#pragma once

#include "actors/actor_group.hpp"
#include "engine/promise.hpp"
#include "jobs/worker_lifecycle.hpp"

namespace millrace {

class worker;

/// The actor that runs one worker's `worker_lifecycle`: its renewals and timeouts, its retries of
/// failed writes, and its stop. It gets no message for a job that simply runs and ends.
class worker_actor {
public:
  /// `supervised` must live until `stop` has finished.
  worker_actor(actor_group& group, worker& supervised, std::chrono::milliseconds grace);

  /// Takes the steps that are due, after a deadline or a change to a closed queue.
  void advance() const;
  void write_failed(jobs::write_failure cause) const;
  void begin_grace(steady_time now) const;
  /// Finishes `done` once the worker has made its last write, and the actor has ended.
  void stop(promise<void> done) const;

private:
  struct address;
  std::shared_ptr<const address> address_;
};

}  // namespace millrace
