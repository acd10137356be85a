#pragma once

#include <random>
#include <set>
#include <stop_token>

#include "actors/scheduler.hpp"
#include "actors/worker_pool.hpp"
#include "actors/writes/lease_wait.hpp"
#include "engine/documents/document_table.hpp"
#include "millrace/operation.hpp"

namespace millrace {

class bell;
class consumer_run;
class runtime;

namespace jobs {
class job_table;
class quarantine;
struct kind_row;
}  // namespace jobs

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
  /// `file` is empty if no other process can have it open.
  job_hub(runtime& store, actor_group& group, const scheduler& timers, std::string file);
  ~job_hub();

  /// With the write lock: changes the queue, and wakes the claimers that this concerns. Their
  /// claims queue up behind this write, and so usually share its commit.
  void edit(const std::function<void(jobs::job_table&)>& action);
  /// A write that does that, as part of a caller's transaction.
  row_write as_write(std::function<json::value(jobs::job_table&)> action, std::size_t bytes = 0);
  row_write prepare(const op::enqueue& job);
  /// Follows every commit.
  void committed();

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

  /// For a write, about to be queued, that claims, renews or ends a job's or a consumer's lease.
  std::shared_ptr<lease_wait> begin_lease_wait() const;

  const scheduler& timers() const { return timers_; }
  /// Guarded by the write lock.
  jobs::quarantine& quarantine() { return *quarantine_; }
  /// Where handlers run.
  const task_flag& handlers() const { return handlers_; }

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
  bell* shared_bell();
  void look_soon();
  void look_in(std::chrono::nanoseconds delay);
  void look();
  void start_triggers();
  bool is_drained(const std::vector<std::string>& kinds);
  std::optional<timestamp> survey(timestamp now, std::vector<std::string>& unkept);

  runtime& store_;
  actor_host& host_;
  const scheduler& timers_;
  std::string file_;
  worker_pool watcher_;
  worker_pool listener_;
  task_flag handlers_;

  // Guarded by the write lock.
  std::optional<std::mt19937_64> random_;
  std::unique_ptr<jobs::quarantine> quarantine_;
  bool has_news_ = false;
  std::set<std::int64_t> offered_;  // Kinds with jobs that this commit leaves to other processes.

  steady_time triggers_checked_ = steady_time::min();  // The watcher's.

  std::once_flag bell_opened_;
  std::unique_ptr<bell> bell_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, member> members_;
  std::uint64_t last_member_ = 0;
  roster workers_;
  roster claims_;
  std::map<std::string, std::shared_ptr<consumer_run>> triggers_;  // By kind.
  std::optional<steady_time> next_look_;
  std::uint64_t changes_ = 0;
  std::atomic<std::size_t> awaiting_ = 0;
  bool look_posted_ = false;
  bool started_ = false;
  bool stopped_ = false;
};

}  // namespace millrace
