#pragma once

#include <atomic>

#include "actors/call_tracker.hpp"
#include "actors/consumers/consumer_shard.hpp"
#include "actors/jobs/job_editor.hpp"
#include "actors/log/log_feed.hpp"
#include "cdc/delivery/selection.hpp"
#include "engine/catalog/catalog_snapshot.hpp"

namespace millrace {

/// The parts of a store that its consumers use.
struct consumer_services {
  actor_group& group;
  const call_tracker& calls;
  owner& writes;
  store_reader& reads;
  log_feed& feed;
  notifier& commits;
  job_editor& jobs;  ///< For the jobs that a handler stages.
};

/// A batch after its handler, with each staged write validated and encoded.
struct handled_batch {
  record_batch batch;
  std::vector<std::vector<prepared_write>> writes;
};

/// How the emulator drives a consumer. Everything then runs on one thread.
struct manual_drive {
  bool failed_only = false;
  std::size_t batches_allowed = 0;
  delivery_faults faults;
};

/// One durable consumer as this process runs it: a handler, and an actor for each shard.
class consumer_run : public std::enable_shared_from_this<consumer_run> {
public:
  /// With a `drive`, the shards deliver what `signal` gives them instead of the log.
  consumer_run(consumer_services services, worker_pool& pool, pinned_catalog catalog,
               consumer_table table, batch_handler handler, consume_options settings,
               std::shared_ptr<manual_drive> drive);

  void start();
  void drain();
  void ask_to_stop();
  /// Also waits for the shards, where waiting is allowed.
  void stop();
  bool is_stopping();

  /// Reads the shards' rows, and tells each shard what is new.
  void reload_shards();
  void signal(std::size_t shard, shard_signal next);
  std::uint64_t times_fired(delivery_fault fault) const;

  // For the shards.
  actor_group& group() const { return services_.group; }
  actor_host& host() const { return services_.group.host(); }
  owner& writes() const { return services_.writes; }
  store_reader& reads() const { return services_.reads; }
  log_feed& feed() const { return services_.feed; }
  job_editor& jobs() const { return services_.jobs; }
  const consumer_table& table() const { return table_; }
  const selection& wanted() const { return wanted_; }
  const std::string& holder() const { return holder_; }
  bool reads_log() const { return !drive_; }
  bool may_deliver() const { return !drive_ || drive_->batches_allowed > 0; }
  delivery_policy policy() const;
  fault_plan faults();

  /// Runs a task that may block. `stop` waits for it.
  void post(std::function<void()> task);
  /// `done` gets null if a record is damaged, which ends delivery.
  void call(std::vector<held_record> records, std::size_t shard,
            std::function<void(std::shared_ptr<handled_batch>)> done);
  void committed(const verdict& outcome, const record_batch* batch);
  /// A shard's row could not be read or written. Returns whether delivery has to end.
  bool shard_row_failed(const std::exception_ptr& failure);
  void read_failed(const std::exception_ptr& failure);
  void task_ended();

private:
  std::vector<shard_seen> read_shards() const;
  void pass_on(const std::vector<shard_seen>& shards);
  void follow_other_stores();
  void held_up_by(const std::exception_ptr& failure);
  void end_with(const std::exception_ptr& failure);
  void stop_shards();
  void announce();

  consumer_services services_;
  worker_pool& pool_;
  pinned_catalog catalog_;
  consumer_table table_;
  selection wanted_;
  std::string holder_;
  batch_handler handler_;
  consume_options settings_;
  std::shared_ptr<manual_drive> drive_;
  std::array<std::atomic<std::uint64_t>, delivery_fault_names.size()> fired_{};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void(shard_signal)>> shard_actors_;  // Empty once it is stopping.
  std::vector<std::int64_t> seen_versions_;
  notifier::listener foreign_commits_;
  std::optional<timer> reload_timer_;
  std::size_t tasks_ = 0;     // Shards, and work on the pool.
  std::uint64_t events_ = 0;  // Rises whenever a drain may be over.
  std::exception_ptr held_up_;
  std::exception_ptr ended_by_;
  bool stopping_ = false;
};

}  // namespace millrace
