#pragma once

#include <set>
#include <stop_token>

#include "actors/consumers/consumer_set.hpp"
#include "actors/views/view_set.hpp"

namespace millrace {

struct job_services {
  actor_group& group;
  call_tracker& calls;
  continuation_pool& continuations;
  owner& writes;
  store_reader& reads;
  log_feed& feed;
  notifier& commits;
  view_set& views;
  consumer_set& consumers;
  job_editor& editor;
  const table_set& model;
};

/// Something in this process that wants jobs: a worker, or a claim that waits.
class claimer {
public:
  virtual ~claimer() = default;

  /// Whether it leaves once it has had jobs. Those that do are woken in turn, and not all at once.
  virtual bool claims_once() const { return false; }

  // These three must not block.

  /// There may be a job for it.
  virtual void wake() = 0;
  /// The count of cancelled running jobs in its kind, as the file now has it.
  virtual void notice_cancels(std::int64_t /*count*/) {}
  virtual void request_stop() = 0;

  /// Returns how many handlers it left running.
  virtual std::size_t stop() { return 0; }

private:
  friend class job_hub;
  std::uint64_t number_ = 0;  // In order of arrival. Guarded by the hub's mutex.
};

/// A store's link between the queue in the file and its claimers. It wakes them when this process
/// changes the queue, when another does, and when time passes.
class job_hub {
public:
  explicit job_hub(const job_services& services);

  const job_services& services() const { return store_; }

  /// Throws MR0001 in a read-only store, and MR2005 once it is closing.
  void start_upkeep();
  void add(const std::vector<std::string>& kinds, const std::shared_ptr<claimer>& one);
  void remove(const claimer& one);
  /// Has the queue looked at by `time`.
  void expect(timestamp time);

  /// As `job_queue::drain`.
  void drain(const std::vector<std::string>& kinds, const std::stop_token& stop);

  /// Stops every claimer, and returns how many handlers are still running.
  std::size_t stop();

  /// Guarded by the write lock.
  jobs::quarantine& quarantine() { return quarantine_; }

private:
  struct member {
    std::shared_ptr<claimer> self;
    std::vector<std::string> kinds;
    bool was_chosen = false;  // Then it passes the turn on when it leaves.
  };
  using roster = std::set<std::pair<std::string, std::uint64_t>>;  // Kinds and members' numbers.
  using claimer_list = std::vector<std::shared_ptr<claimer>>;

  roster& roster_of(const claimer& one) { return one.claims_once() ? claims_ : workers_; }
  void choose(const roster& among, const std::string& kind, std::size_t most, claimer_list& chosen);
  void tell_claimers(const jobs::kind_row& kind, bool has_work);
  void look_soon();
  void look();
  void start_triggers();
  bool is_drained(const std::vector<std::string>& kinds);
  std::optional<timestamp> survey(timestamp now, std::vector<std::string>& unkept);

  void committed();

  job_services store_;
  actor_host& host_;
  worker_pool watcher_;
  jobs::quarantine quarantine_;

  steady_time triggers_checked_ = steady_time::min();  // The watcher's.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, member> members_;
  std::uint64_t last_member_ = 0;
  roster workers_;
  roster claims_;
  std::map<std::string, std::shared_ptr<consumer_run>> triggers_;  // By kind.
  timer next_look_{store_.group, [this] {
                     const std::lock_guard lock{mutex_};
                     look_soon();
                   }};
  notifier::listener foreign_jobs_;
  std::uint64_t changes_ = 0;
  std::atomic<std::size_t> awaiting_ = 0;
  bool look_posted_ = false;
  bool started_ = false;
  bool stopped_ = false;
};

}  // namespace millrace
