#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "actors/live/live_mailbox.hpp"
#include "actors/log/log_feed.hpp"
#include "cdc/live/engine.hpp"

namespace millrace {

class runtime;

/// One watcher, as its lane sees it.
struct live_subscriber {
  struct query {
    std::string id;
    std::shared_ptr<const live_plan> plan;
    live_engine::answer_id answer = 0;  ///< Only the lane uses it.
  };

  live_subscriber(std::uint64_t number, std::vector<query> queries, std::size_t max_bytes)
      : number{number}, queries{std::move(queries)}, mailbox{max_bytes} {}

  std::uint64_t number;  ///< Orders the watchers, so that a simulation repeats.
  std::vector<query> queries;
  live_mailbox mailbox;
};

/// The actor that keeps some watchers current, at one position.
class live_lane {
public:
  using subscriber = std::shared_ptr<live_subscriber>;

  struct traits {
    bool reruns;  ///< Then it rests between steps, so that changes coalesce.
    bool
        reads_views;  ///< Then it also looks at the file by itself: a view's failure is not logged.
  };

  live_lane(runtime& store, traits kind, std::size_t max_bytes);

  /// Sends the watcher a snapshot of each query, and then its changes.
  void join(subscriber watcher);
  void leave(subscriber watcher);

  /// Finishes `done` once the events so far cover every acknowledged commit.
  void catch_up(const promise<void>& done);

  /// Ends every watcher with MR2005.
  void close();

private:
  struct inbox {
    std::vector<subscriber> joining;
    std::vector<subscriber> leaving;
    std::vector<promise<void>> waits;
    std::vector<chunk_ptr> chunks;
    bool look = false;  // Whether to read the file, whatever else has come.
  };
  struct listener {
    live_subscriber* watcher;
    std::size_t query;

    auto order() const { return std::pair{watcher->number, query}; }
    bool operator<(const listener& other) const { return order() < other.order(); }
  };

  /// Returns false once it is closed.
  bool post(const std::function<void(inbox&)>& add);
  void step();
  void acquire(live_subscriber& watcher);
  void admit(const subscriber& watcher);
  void dismiss(live_subscriber& watcher);
  void settle_from_file(bool current_views);
  void inspect_views(sqlite::connection& db, const std::optional<error>& lagging);
  void publish();
  void recover(const error& failure);
  void look_after(std::chrono::nanoseconds delay);
  void follow(std::chrono::nanoseconds worked);

  runtime& store_;
  traits kind_;
  std::size_t max_bytes_;
  worker_pool worker_;
  log_feed::reader_id reader_;

  std::mutex mutex_;
  inbox inbox_;
  bool scheduled_ = false;
  bool closed_ = false;

  // The worker's own.
  std::optional<live_engine> engine_;
  std::map<std::uint64_t, subscriber> watchers_;
  boost::unordered_flat_map<live_engine::answer_id, std::set<listener>> listeners_;
  std::set<std::uint64_t> unserved_;  // Watchers that need a snapshot.
  std::atomic<bool> look_is_due_ = false;

  struct watched_view {
    std::size_t users = 0;
    std::optional<error> obstacle;
    log_position position = 0;
  };
  std::map<std::string, watched_view> views_;
  std::multiset<std::string> mixed_;  // The sources of queries that read a view and something else.
  std::int64_t version_ = 0;
};

}  // namespace millrace
