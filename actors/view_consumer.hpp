#pragma once

#include <spdlog/fwd.h>

#include "actors/log_feed.hpp"
#include "actors/owner.hpp"
#include "cdc/view/stored_view.hpp"

namespace millrace {

/// A request to hear when a view's stored rows reflect `position`.
struct await_position {
  log_position position = 0;
  std::optional<std::chrono::milliseconds> timeout;
  /// Called once, on an actor: with null, or with why the view cannot get there.
  std::function<void(std::exception_ptr)> done;
};

struct view_services {
  actor_group& group;
  const scheduler& timers;
  log_feed& feed;
  owner& writes;
  spdlog::logger& logger;
};

/// Starts the shard and consumer actors that keep a view current, from its stored progress.
/// Returns the way to wait for it.
std::function<void(await_position)> start_view(const view_services& store,
                                               std::shared_ptr<const stored_view> view,
                                               view_progress stored);

}  // namespace millrace
