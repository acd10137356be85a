#pragma once

#include <deque>

#include "actors/jobs/hub.hpp"
#include "jobs/leases.hpp"

namespace millrace {

class worker;
class writer;

/// One job, from its claim until its outcome is stored.
struct detail::job_attempt {
  job_attempt(std::shared_ptr<worker> by, jobs::grant claimed)
      : owner{std::move(by)}, granted{std::move(claimed)} {}

  std::shared_ptr<worker> owner;
  jobs::grant granted;
  job handle{*this};
  std::stop_source cancel;

  // The handler's, until it returns.
  std::vector<operation> staged;
  std::optional<jobs::outcome> chosen;

  // Guarded by the worker's mutex.
  enum class stage { waiting, running, ended, stored } at = stage::waiting;
  std::optional<steady_time> deadline;
  std::optional<jobs::outcome> imposed;  ///< Why it was cancelled. It is no longer renewed.
  std::optional<std::string> progress;
  jobs::outcome end;
  std::vector<prepared_write> writes;
};

/// Runs one kind's jobs. It has at most one write in flight, which stores every outcome so far,
/// renews the leases and claims more. Handlers run on threads that closing need not wait for.
class worker final : public claimer, public std::enable_shared_from_this<worker> {
public:
  using attempt = std::shared_ptr<detail::job_attempt>;

  worker(std::shared_ptr<void> keep_alive, job_hub& hub, std::string kind,
         detail::job_handler handler, const worker_options& settings);

  void start();
  void wake() override;
  void notice_cancels(std::int64_t count) override;
  void request_stop() override;
  std::size_t stop() override;

  // For handlers.
  void report_progress(detail::job_attempt& one, std::string text);
  bool sleep(detail::job_attempt& one, std::chrono::milliseconds span);

private:
  friend class exchange;
  using stage = enum detail::job_attempt::stage;

  /// What one write takes to the file, and what it brings back.
  struct errand {
    std::vector<attempt> ended;
    std::vector<std::pair<attempt, std::optional<std::string>>> renewing;
    std::size_t room = 0;

    std::vector<attempt> revoked;
    std::vector<jobs::grant> granted;
    std::optional<timestamp> next_chance;
    std::chrono::milliseconds lease{0};
  };

  void serve();
  void run(const attempt& one);
  void finish(const attempt& one, const std::function<json::value()>& result);

  errand begin_errand();
  void end_errand(errand& done);
  void errand_failed(errand& undone, const std::exception_ptr& failure, bool stalled);
  void tick();

  // With the mutex.
  void end(const attempt& one, jobs::outcome how);
  void send();
  void arm(steady_time due);
  void add_thread();
  bool can_start() const { return !waiting_.empty() && running_ < settings_.concurrency; }
  std::vector<attempt> impose_on_running(const jobs::outcome& how);

  std::shared_ptr<void> keeps_store_;  // Until no handler can need it.
  job_hub& hub_;
  const job_services& store_;
  actor_host& host_;
  std::string kind_;
  detail::job_handler handler_;
  worker_options settings_;
  task_mutex stopping_one_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable changed_;
  std::vector<attempt> held_;
  std::deque<attempt> waiting_;
  std::vector<attempt> ended_;
  std::size_t running_ = 0;
  std::size_t threads_ = 0;
  std::size_t idle_threads_ = 0;

  bool in_flight_ = false;
  bool resting_ = false;   // After a failed write.
  bool outdated_ = false;  // The file has been migrated, so the store takes no more writes.
  bool woken_ = false;
  bool must_renew_ = false;
  std::int64_t cancels_ = 0;
  std::chrono::milliseconds lease_{0};
  timestamp renewed_at_;
  std::optional<steady_time> renew_due_;
  std::optional<timer> timer_;
  std::optional<steady_time> grace_ends_;  // Set once it is stopping.
  bool last_chance_ = false;               // A failed write is seldom tried again.
  bool stopped_ = false;
};

}  // namespace millrace
