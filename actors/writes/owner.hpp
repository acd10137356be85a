#pragma once

#include <atomic>

#include "actors/continuation_pool.hpp"
#include "actors/writes/checkpointer.hpp"
#include "actors/writes/lease_wait.hpp"
#include "actors/writes/write_queue.hpp"
#include "cdc/delivery/log_trimmer.hpp"

namespace millrace {

/// The actor that holds the write connection. It runs whatever writes are waiting in one commit,
/// and answers each once that is durable. When nothing is waiting, a caller that would block anyway
/// borrows the connection instead, which saves two thread switches.
class owner {
public:
  using commit_listener = std::function<void(const commit_result&)>;

  /// `predicates` bind every write, and outlive this. The file had had `migrations` when opened.
  owner(actor_group& group, const continuation_pool& continuations, database_file& file,
        const table_set& model, const planner::predicate_set& predicates, std::int64_t migrations,
        const options& settings);

  /// Adds one that hears of every commit, in order, before its callers do. It must not block. Call
  /// this before the first write.
  void on_commit(commit_listener listener) { listeners_.push_back(std::move(listener)); }

  /// Logs the consumers that hold the log back or were cut off. Call this before the first write.
  void warn_of_consumers(sqlite::connection& db);

  bool read_only() const { return read_only_; }
  /// The head as of the last commit in which this store logged a change.
  log_position last_logged() const { return last_logged_; }

  /// Whether the caller is inside `transaction`, where it must use `join` and `held` instead.
  bool in_transaction() const { return transaction_.is_set(); }

  /// Queues the request, waiting for a permit first.
  void submit(std::unique_ptr<write_request> request) { queue_.push(std::move(request)); }
  /// As `submit`, but commits on this thread if the connection is idle.
  void submit_blocking(std::unique_ptr<write_request> request);
  /// Queues the store's own work, without waiting. After `close` it is dropped unanswered.
  void post(std::unique_ptr<write_request> request) { queue_.push_now(std::move(request)); }

  /// Runs `body` on this thread as one transaction, or as a nested one.
  void transaction(const std::function<void()>& body);
  /// As `transaction`, for a change to the definitions in the file.
  void redefine(const std::function<void(sqlite::connection&)>& change) {
    transaction([&] {
      writer_.redefining();
      change(writer_.db());
    });
  }
  /// Runs and answers the request as part of this thread's transaction.
  void join(write_request& request);
  writer& held() { return writer_; }

  /// For a write, about to be queued, that claims, renews or ends a job's or a consumer's lease.
  std::shared_ptr<lease_wait> begin_lease_wait() const {
    return std::make_shared<lease_wait>(stall_);
  }

  /// Calls `read` with the connection between two commits, for stores that have no other.
  template <class Read>
  auto borrow_for(Read&& read) {
    if (continuations_.committing().is_set()) continuations_.require_may_block();
    queue_.borrow();
    const on_exit give_back{[&] { queue_.release(); }};
    return std::forward<Read>(read)(writer_.db());
  }

  /// Whether a commit has failed for lack of disk or memory since `forget_shortage`.
  bool had_shortage() const { return had_shortage_; }
  void forget_shortage() { had_shortage_ = false; }

  void close();

private:
  void serve();
  void serve_callback(write_request& request);
  void serve_despite_migration(write_request& request);
  void run_alone(const std::function<void()>& body);
  void commit_group(write_group& group);
  void commit();
  void release();

  actor_host& host_;
  spdlog::logger& logger_;
  const continuation_pool& continuations_;
  database_file& file_;
  bool read_only_;
  writer writer_;
  log_trimmer trimmer_;
  std::optional<checkpointer> checkpointer_;
  std::vector<commit_listener> listeners_;
  std::atomic<log_position> last_logged_ = 0;
  std::shared_ptr<pending_stall> stall_;
  task_flag transaction_;
  write_queue queue_;
  std::atomic<bool> had_shortage_ = false;
};

}  // namespace millrace
