#pragma once

#include "actors/live/live_planner.hpp"
#include "cdc/live/watcher_group.hpp"

namespace millrace {

/// The parts of a store that its live queries use.
struct live_services {
  actor_group& group;
  const owner& writes;
  store_reader& reads;
  log_feed& feed;
  notifier& commits;
  view_set& views;
  const catalog_versions& catalog;
};

/// What a watcher's queries need of their actor.
struct live_traits {
  /// If so, the actor rests between steps, so that changes coalesce.
  bool reruns = false;
  /// If so, the actor reads the file after commits, since the log does not show a view's failure.
  bool reads_views = false;
};

/// The actor that keeps one `watcher_group` current.
class live_actor {
public:
  /// Throws `std::system_error` if there is no thread for it.
  live_actor(const live_services& services, live_planner& planner, live_traits traits,
             std::size_t max_bytes);
  ~live_actor();

  /// Sends the watcher a snapshot of each query, and then its changes.
  void join(watcher_group::subscriber watcher) const;
  void leave(watcher_group::subscriber watcher) const;

  /// Finishes `done` once the events so far cover every acknowledged commit.
  void catch_up(promise<void> done) const;

  /// Ends every watcher with MR2005, and then finishes `done`.
  void close(promise<void> done) const;

private:
  struct address;
  std::unique_ptr<address> address_;
};

}  // namespace millrace
