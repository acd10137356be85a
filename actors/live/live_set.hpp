#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "cdc/live/plan.hpp"

namespace millrace {

class live_lane;
class runtime;

/// A store's watchers. Those that need reruns, or read views, get lanes of their own, so that their
/// waits never delay the rest.
class live_set {
public:
  live_set(runtime& store, live_limits limits);
  ~live_set();

  watcher watch(std::shared_ptr<runtime> store, const std::vector<live_query>& queries,
                const live_options& options);
  live_shapes& shapes() { return shapes_; }
  void forget(std::size_t queries) { queries_ -= queries; }

  /// How many queries are being watched.
  std::size_t size() const { return queries_; }

  /// Ends every watcher, and refuses new ones, with MR2005.
  void close();

private:
  runtime& store_;
  live_limits limits_;
  live_shapes shapes_;
  std::atomic<std::size_t> queries_ = 0;
  std::atomic<std::uint64_t> last_watcher_ = 0;

  std::mutex mutex_;
  std::array<std::unique_ptr<live_lane>, 4> lanes_;
  bool closed_ = false;
};

}  // namespace millrace
