#pragma once

#include <array>
#include <atomic>

#include "actors/live/live_actor.hpp"

namespace millrace {

/// A store's watchers. Those that need reruns, or read views, get actors of their own, so that
/// their waits never delay the rest.
class live_set {
public:
  struct membership {
    watcher_group::subscriber watcher;
    const live_actor& actor;
  };

  live_set(const live_services& services, continuation_pool& continuations,
           std::span<const fetch_hook> after_fetch, live_limits limits);

  /// Plans the queries, and has an actor send their snapshots.
  membership watch(const std::vector<live_query>& queries, const live_options& options);
  /// Call it once for each `watch`.
  void cancel(const membership& member);

  json::object explain(const live_query& query, const live_options& options);

  /// How many queries are being watched.
  std::size_t size() const { return queries_; }

  /// Ends every watcher, and refuses new ones, with MR2005.
  void close();

private:
  live_planner::shared_plan plan(const live_query& query, const live_options& options);
  void require_captured(const std::vector<live_subscriber::query>& queries) const;
  const live_actor& actor_for(live_traits needs);

  live_services services_;
  continuation_pool& continuations_;
  live_limits limits_;
  live_planner planner_;
  std::atomic<std::size_t> queries_ = 0;

  std::mutex mutex_;
  std::uint64_t last_watcher_ = 0;
  std::array<std::optional<live_actor>, 4> actors_;
  bool closed_ = false;
};

}  // namespace millrace
