#pragma once

#include "actors/jobs/hub.hpp"
#include "actors/jobs/worker_actor.hpp"

namespace millrace {

/// Runs one kind's jobs. It shares an `attempt_queue` between the `worker_write` that fills it, the
/// threads that run the handlers, and the `worker_actor`.
class worker final : public jobs::claimer, public std::enable_shared_from_this<worker> {
public:
  /// Throws MR0001 for a bad kind or option.
  worker(std::shared_ptr<void> keeps_store, job_hub& hub, std::string kind,
         detail::job_handler handler, const worker_options& settings);

  job_hub& hub() const { return hub_; }
  const job_services& services() const { return services_; }
  const std::string& kind() const { return kind_; }

  void start();
  void wake() override;
  void notice_cancels(std::int64_t count) override;
  void request_stop() override;
  std::size_t stop() override;

  /// Changes the queue, and then starts the write or the timer that the change calls for.
  template <class Change>
  void update(const Change& change) {
    const std::lock_guard lock{mutex_};
    change(attempts_);
    dispatch();
  }

  // For handlers.
  void finish(const jobs::attempt_ptr& one, jobs::outcome how, std::vector<prepared_write> writes);

  // For its write.
  jobs::worker_batch take_batch();
  void committed(jobs::worker_batch& batch);
  void write_failed(jobs::worker_batch& batch, jobs::write_failure cause);

private:
  bool has_coroutine() const { return handler_.index() != 0; }
  void run_handlers();
  void release();

  // With the mutex.
  void dispatch();
  void add_thread();

  std::shared_ptr<void> keeps_store_;  // Until no handler can need it.
  job_hub& hub_;
  const job_services& services_;
  actor_host& host_;
  std::string kind_;
  detail::job_handler handler_;
  worker_options settings_;

  task_mutex stopping_;  // A second `stop` waits for the first.
  bool has_stopped_ = false;

  // A job goes from its claim to its handler, and on to the next write, with no message. Through
  // the actor it would take two more thread switches, and a claim would miss its enqueue's commit.
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable thread_ended_;
  jobs::attempt_queue attempts_;
  std::size_t threads_ = 0;
  std::size_t idle_threads_ = 0;
  bool is_migrated_ = false;
  std::optional<worker_actor> actor_;  // This and the timer last from `start` to `release`.
  std::optional<timer> next_deadline_;
};

}  // namespace millrace
