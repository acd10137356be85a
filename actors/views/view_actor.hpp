#pragma once

#include "actors/log/log_feed.hpp"
#include "actors/reads/store_reader.hpp"
#include "cdc/views/tree.hpp"

namespace millrace {

/// A request to hear when a tree's stored rows reflect `position` and `time`.
struct await_position {
  log_position position = 0;
  timestamp time;                   ///< For the views that read the clock.
  std::optional<std::size_t> view;  ///< The one whose backfill matters. By default, all.
  std::optional<std::chrono::milliseconds> timeout;
  /// Called once, on an actor: with null, or with why the tree cannot get there.
  std::function<void(std::exception_ptr)> done;
};

/// The shard and consumer actors that keep one tree current.
struct running_tree {
  std::function<void(await_position)> await;
  /// Ends both. Whoever still waits hears MR2010.
  std::function<void()> stop;
};

running_tree start_tree(actor_group& group, log_feed& feed, owner& writes, store_reader& reads,
                        std::shared_ptr<const view_tree> tree, const tree_progress& stored);

}  // namespace millrace
