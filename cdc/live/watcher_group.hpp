#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "cdc/live/engine.hpp"
#include "cdc/live/mailbox.hpp"

namespace millrace {

/// One watcher: its queries, and the events that wait for it.
struct live_subscriber {
  struct query {
    std::string id;
    std::shared_ptr<const live_plan> plan;
    /// As it was asked for, if it reads a view and so may have to be planned again.
    std::shared_ptr<const live_query> wanted;
    live_engine::answer_id answer = 0;
  };

  live_subscriber(std::uint64_t number, std::vector<query> queries, const live_options& options)
      : number{number},
        queries{std::move(queries)},
        bounds{options.profile ? std::make_unique<profile>(*options.profile) : nullptr},
        mailbox{options.max_backlog_bytes} {}

  std::uint64_t number;        ///< Orders the watchers, so that a simulation repeats.
  std::vector<query> queries;  ///< Only its group changes them.
  std::unique_ptr<const profile> bounds;
  live_mailbox mailbox;
};

/// Watchers that are kept at one position. It takes changes and snapshots, and fills their
/// mailboxes. For one thread at a time.
class watcher_group {
public:
  using subscriber = std::shared_ptr<live_subscriber>;

  /// A view as one snapshot has it.
  struct view_state {
    std::optional<error> failure;  ///< Why it cannot be read.
    log_position position = 0;
  };
  using view_reader = query::function_ref<view_state(const std::string& view)>;
  using replanner = query::function_ref<std::shared_ptr<const live_plan>(
      const live_subscriber&, const live_subscriber::query&)>;

  watcher_group(std::size_t max_bytes, live_engine::clock now);

  /// The watcher's next event is a snapshot of each query, even if it had joined already.
  void join(const subscriber& watcher);
  void leave(live_subscriber& watcher);
  bool empty() const { return watchers_.empty(); }
  /// Whether a watcher waits for a snapshot, which takes `settle_from`.
  bool owes_snapshots() const { return !unserved_.empty(); }

  /// Gives each query that reads a view the plan that `replan` returns. A watcher that gets a new
  /// one is owed a snapshot.
  void replan_views(replanner replan);

  /// The views that are watched.
  std::set<std::string> views() const;
  /// The sources of the queries that read a view and something else, which must be at one position.
  std::set<std::string> mixed_sources() const { return {mixed_.begin(), mixed_.end()}; }

  // As in `live_engine`.
  std::optional<log_position> position() const { return engine_->position(); }
  bool ends_transaction() const { return engine_->ends_transaction(); }
  void add_changes(const log_chunk& chunk) { engine_->add_changes(chunk); }
  bool settle() { return engine_->settle(); }

  /// Answers every query at the head of the snapshot `db`, whose definitions have `version`.
  void settle_from(sqlite::connection& db, std::int64_t version, view_reader read_view);

  /// Once settled: sends each watcher one event with all that has changed for it.
  void publish();

  /// After a throw from any of the above: drops all answers, and owes every watcher a snapshot.
  void restart();
  /// Has every query report `failure`.
  void report(const error& failure);
  /// Ends every watcher with `why`.
  void end_all(const error& why);

private:
  struct listener {
    live_subscriber* watcher;
    std::size_t query;

    auto order() const { return std::pair{watcher->number, query}; }
    bool operator<(const listener& other) const { return order() < other.order(); }
  };
  struct watched_view : view_state {
    std::size_t users = 0;
  };

  void attach(live_subscriber& watcher);
  void detach(live_subscriber& watcher);
  void clear();

  std::size_t max_bytes_;
  live_engine::clock now_;
  std::optional<live_engine> engine_;
  std::map<std::uint64_t, subscriber> watchers_;
  boost::unordered_flat_map<live_engine::answer_id, std::set<listener>> listeners_;
  std::set<std::uint64_t> unserved_;  // The watchers that are owed a snapshot.
  std::map<std::string, watched_view> views_;
  std::multiset<std::string> mixed_;
  std::int64_t version_ = 0;
};

}  // namespace millrace
