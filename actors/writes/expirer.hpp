#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "actors/scheduler.hpp"
#include "engine/catalog/catalog.hpp"
#include "millrace/options.hpp"

namespace millrace {

class runtime;
class writer;

/// Expires the collections that a store was opened to retain. One small batch is in flight at a
/// time, and it waits in line with callers' writes and shares their commits.
class expirer {
public:
  expirer(runtime& store, const scheduler& timers, const options& settings);

  void start();

  /// Timers do not notice a clock that jumps, or a machine that sleeps, so commits look too.
  void committed();

  /// Removes all that is due, on this thread. Returns how many documents.
  std::uint64_t drain();

private:
  class batch;
  struct progress {
    std::size_t removed = 0;
    bool more = false;
  };

  progress step(writer& out, std::size_t limit) const;
  void tick();
  void wake();

  runtime& store_;
  const scheduler& timers_;
  std::vector<definition> rules_;
  std::chrono::milliseconds pause_ = std::chrono::minutes{1};
  std::atomic<bool> started_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<timestamp> woken_{timestamp{}};
};

}  // namespace millrace
