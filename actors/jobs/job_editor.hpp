#pragma once

#include <random>
#include <set>

#include "actors/writes/owner.hpp"
#include "jobs/leases.hpp"
#include "jobs/prepared_write.hpp"

namespace millrace {

/// Changes the job queue inside the owner's commits, and says who has to hear of it. Its callers
/// hold the write lock.
class job_editor {
public:
  job_editor(actor_host& host, owner& writes) : host_{host}, writes_{writes} {}

  /// Sets who hears, before the commit, of each kind that may have new work for this store's
  /// claimers. Their claims queue up behind the write, and so usually share its commit.
  void on_new_work(std::function<void(const jobs::kind_row&)> listener) {
    listener_ = std::move(listener);
  }

  /// After a throw, the caller must roll back what `action` wrote.
  void edit(const std::function<void(jobs::job_table&)>& action);

  /// Writes the row, or enqueues the job. A throw leaves nothing behind.
  write_result apply(const prepared_write& write);

  /// In a savepoint: ends an attempt, and applies `writes` if that completes its job. Returns
  /// nothing if the lease has ended.
  std::optional<job_state> end_attempt(job_lease lease, const jobs::outcome& how,
                                       std::span<const prepared_write> writes);

  /// After a commit: whether it changed the queue in a way that concerns other stores' claimers.
  bool take_news_for_others();

private:
  actor_host& host_;
  owner& writes_;
  std::function<void(const jobs::kind_row&)> listener_;
  std::optional<std::mt19937_64> random_;
  bool has_news_ = false;
  std::set<std::int64_t> offered_;  // Kinds with jobs that this commit leaves to other stores.
};

}  // namespace millrace
