#pragma once

#include <stop_token>

#include "actors/jobs/hub_actor.hpp"
#include "jobs/claimer_registry.hpp"

namespace millrace {

/// A store's link between the queue in the file and its claimers. This store's own writes wake them
/// directly. The `hub_actor` wakes them for other stores' writes, and as time passes.
class job_hub {
public:
  explicit job_hub(const job_services& services);

  const job_services& services() const { return services_; }

  /// Starts the actor. Throws MR0001 in a read-only store, and MR2005 once it is closing.
  void start_upkeep();
  /// Calls `start_upkeep`.
  void add(std::shared_ptr<jobs::claimer> one, std::vector<std::string> kinds);
  void remove(const jobs::claimer& one);
  /// Has the queue scanned by `time`, when a job falls due.
  void scan_by(timestamp time);

  /// As `job_queue::drain`.
  void drain(const std::vector<std::string>& kinds, const std::stop_token& stop);

  /// Stops every claimer, and returns how many handlers are still running.
  std::size_t stop();

  /// Guarded by the write lock.
  jobs::quarantine& quarantine() { return quarantine_; }

private:
  void notify_claimers(const jobs::kind_row& kind, bool has_work);
  bool is_drained(const std::vector<std::string>& kinds);
  void require_open() const;

  job_services services_;
  actor_host& host_;
  jobs::quarantine quarantine_;
  std::stop_source closing_;

  // An enqueue wakes its workers before it commits, so that their claims share that commit. A
  // message to the actor would come too late, and cost the job a second commit.
  std::mutex mutex_;
  jobs::claimer_registry claimers_;
  std::optional<hub_actor> actor_;  // This and the timer are set once.
  std::optional<timer> job_due_;
};

}  // namespace millrace
