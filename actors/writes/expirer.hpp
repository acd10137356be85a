#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "actors/writes/owner.hpp"
#include "engine/catalog/catalog.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// Expires the collections that a store was opened to retain. One small batch is in flight at a
/// time, and it waits in line with callers' writes and shares their commits.
class expirer {
public:
  expirer(actor_group& group, owner& writes, const table_set& model,
          const std::map<std::string, retention_rule>& rules);

  void start();

  struct progress {
    std::size_t removed = 0;
    bool more = false;
  };
  /// Removes a batch of what is due, in a commit on this thread.
  progress expire_some();

private:
  class batch;

  void committed();
  progress step(writer& out, std::size_t limit) const;
  void tick();
  void wake();

  actor_group& group_;
  owner& writes_;
  const table_set& model_;
  std::vector<definition> rules_;
  std::chrono::milliseconds pause_ = std::chrono::minutes{1};
  std::atomic<bool> started_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<timestamp> woken_{timestamp{}};
  timer next_tick_{group_, [this] { tick(); }};
};

}  // namespace millrace
