#pragma once

#include <array>
#include <functional>
#include <memory>
#include <stop_token>

#include "millrace/change.hpp"
#include "millrace/convert.hpp"
#include "millrace/future.hpp"
#include "millrace/job_definition.hpp"

// Background jobs. docs/jobs.md describes what they promise.
namespace millrace {

class store_parts;

enum class job_state { waiting, running, done, dead, cancelled };

/// In the order of `job_state`.
inline constexpr std::array<std::string_view, 5> job_state_names{"waiting", "running", "done",
                                                                 "dead", "cancelled"};

/// A job as the file holds it.
struct job_info {
  job_id id = 0;
  std::string kind;
  job_state state = job_state::waiting;
  /// What a waiting job waits for: "worker", "time", "retry", "parents" or "key".
  std::string_view waits_for;
  std::int64_t attempts = 0;
  std::int64_t max_attempts = 0;
  std::int32_t priority = 0;
  std::optional<std::string> key;
  std::optional<std::string> unique;
  json::value payload;
  json::value result;
  json::value progress;
  json::array errors;  ///< The last 20, oldest first, each `{"attempt", "at", "reason"}`.
  std::vector<job_id> parents;
  timestamp created;
  std::optional<timestamp> run_at;
  std::optional<timestamp> started;  ///< When it was last claimed.
  std::optional<timestamp> finished;
};

/// `{"id", "kind", "state", "attempts", "payload", "result", ...}`.
json::object to_object(job_info job);

struct job_query {
  std::optional<std::string> kind;
  std::optional<job_state> state;
  job_id after = 0;          ///< For the next page, pass the last id.
  std::size_t limit = 1000;  ///< A page also ends once it holds a few MiB.
};

struct job_kind_status {
  std::string kind;
  std::array<std::uint64_t, job_state_names.size()> counts{};  ///< In the order of `job_state`.
  bool paused = false;
  job_rules rules;
  std::optional<timestamp> next_tick;

  std::uint64_t count(job_state state) const { return counts.at(static_cast<std::size_t>(state)); }
};

/// `{"kind", "waiting", "running", "done", "dead", "cancelled", "paused", "nextTick"?}`.
json::object to_object(const job_kind_status& status);

/// The right to one attempt. It ends with the attempt, or when another worker claims the job.
struct job_lease {
  job_id id = 0;
  std::int64_t token = 0;  ///< Below 2^53, so any JSON reader keeps it exact.
};

struct claim_options {
  std::vector<std::string> kinds;
  std::size_t max = 1;  ///< Up to 10,000.
  /// How long to wait if there is no job. A stop, or closing the store, ends the wait early.
  std::chrono::milliseconds wait{0};
  std::stop_token stop;
};

struct claimed_job {
  job_lease lease;
  std::string kind;
  json::value payload;
  std::int64_t attempt = 1;
  std::int64_t max_attempts = 1;
  std::optional<std::string> key;
  /// The same on every attempt at this job, and different for any other job in any store.
  std::string idempotency_key;
  std::chrono::milliseconds lease_time{0};  ///< Send a heartbeat well within this.
  std::optional<std::chrono::milliseconds> timeout;
};

struct job_failure {
  std::string reason;
  bool retry = true;  ///< False makes the job dead, whatever attempts it has left.
};

namespace detail {
struct job_attempt;
}

/// What a handler is given: one attempt at a job. The job is done when the handler returns, and is
/// retried if it throws. A `job&` lasts only for its handler: until that returns, or the future
/// that it returns is ready.
class job {
public:
  explicit job(detail::job_attempt& attempt) : attempt_{attempt} {}
  job(const job&) = delete;
  job& operator=(const job&) = delete;

  job_id id() const { return claim().lease.id; }
  const json::value& payload() const { return claim().payload; }
  /// Counted from 1.
  std::int64_t attempt() const { return claim().attempt; }
  /// Pass it to outside services, since an attempt can be repeated after its effect.
  const std::string& idempotency_key() const { return claim().idempotency_key; }
  const claimed_job& claim() const;

  /// Stages a write that commits with the job's completion, and so happens exactly once. If the
  /// store refuses it, the attempt fails.
  void stage(operation write);

  /// These change what the handler's return means, and drop what it has staged. A snooze runs the
  /// job again after `delay` and costs no attempt. Giving up makes it dead.
  void snooze(std::chrono::milliseconds delay);
  void give_up(std::string reason);

  /// Stores `value` for others to see, within about 100 ms.
  void report_progress(const json::value& value);

  /// Whether the attempt has lost its point: the job was cancelled or has timed out, its lease is
  /// lost, or its worker's grace period is over. Whatever the handler then does is ignored.
  bool cancelled() const { return cancellation().stop_requested(); }
  /// A callback on this token must not block.
  std::stop_token cancellation() const;

  /// Waits on the store's clock. Returns false, early, if the attempt is cancelled.
  bool sleep(std::chrono::milliseconds span) const;

private:
  detail::job_attempt& attempt_;
};

namespace detail {

/// A handler of either sort, giving the job's result.
using job_handler =
    std::variant<std::function<json::value(job&)>, std::function<future<json::value>(job&)>>;

template <class T>
inline constexpr bool is_future = false;
template <class T>
inline constexpr bool is_future<future<T>> = true;

template <class F>
json::value result_of(F&& call) {
  if constexpr (std::is_void_v<std::invoke_result_t<F>>) {
    call();
    return nullptr;
  } else {
    return json::value_from(call());
  }
}

template <class Payload>
Payload payload_of(job& current) {
  try {
    return from_json<Payload>(current.payload());
  } catch (const std::exception& misfit) {
    current.give_up(std::string{"the payload does not fit the handler: "} + misfit.what());
    throw;
  }
}

template <class Payload, class F>
job_handler make_job_handler(F handler) {
  const auto shared = std::make_shared<F>(std::move(handler));
  // A coroutine may refer to its payload, so that lives for as long as the attempt.
  const auto call = [shared](job& current, std::shared_ptr<void>& kept) {
    if constexpr (std::is_void_v<Payload>) {
      return (*shared)(current);
    } else {
      kept = std::make_shared<Payload>(payload_of<Payload>(current));
      return (*shared)(current, std::move(*static_cast<Payload*>(kept.get())));
    }
  };
  using result = std::invoke_result_t<decltype(call), job&, std::shared_ptr<void>&>;
  return job_handler{std::in_place_index < is_future<result> ? 1 : 0 >, [call](job& current) {
                       std::shared_ptr<void> kept;
                       if constexpr (is_future<result>)
                         return call(current, kept).when_ready([kept](result done) {
                           return result_of([&] { return done.get(); });
                         });
                       else
                         return result_of([&] { return call(current, kept); });
                     }};
}

}  // namespace detail

struct worker_options {
  /// How many jobs this worker runs at once. A handler that is no coroutine takes a thread for
  /// each.
  std::size_t concurrency = 1;
  /// How many more it claims ahead, so that short jobs share commits. Other workers cannot take
  /// those, and a crash costs each an attempt.
  std::size_t prefetch = 0;
  /// How long a stop lets running jobs go on.
  std::chrono::milliseconds grace{10'000};
};

/// Runs one kind of job for as long as it lives.
class [[nodiscard]] job_worker {
public:
  struct impl;
  explicit job_worker(std::shared_ptr<impl> state);
  job_worker(job_worker&&) noexcept = default;
  job_worker& operator=(job_worker&& other) noexcept;
  ~job_worker();

  /// Claims no more, and begins the grace period. It does not wait.
  void request_stop() const;

  /// Also waits out the grace period, if it needs to. Then it cancels the attempts that are left,
  /// and hands their jobs back at no cost. Returns how many handlers ignored that for two seconds,
  /// and are still running. In a handler, a continuation or a transaction it does not wait. The
  /// destructor stops too.
  std::size_t stop() const;

private:
  std::shared_ptr<impl> impl_;
};

/// A store's jobs. A cheap handle, callable from any thread. A write returns once it is durable,
/// and inside a transaction's callback it joins that transaction.
class job_queue {
public:
  /// Returns the job's id, or that of the job which has its unique key. A kind needs no definition.
  job_id enqueue(std::string kind, json::value payload) const;
  job_id enqueue(const op::enqueue& job) const;
  future<job_id> enqueue_async(const op::enqueue& job) const;
  /// All or none.
  std::vector<job_id> enqueue_many(std::span<const op::enqueue> jobs) const;
  future<std::vector<job_id>> enqueue_many_async(std::span<const op::enqueue> jobs) const;

  /// Starts a worker. `handler` takes a `job&`, and a `Payload` if one is named. It returns
  /// nothing, the job's result, or a future of either. A payload that `from_json` refuses is dead
  /// at once.
  template <class Payload = void, class F>
  job_worker work(std::string kind, F handler, const worker_options& settings = {}) const {
    return start_worker(std::move(kind), detail::make_job_handler<Payload>(std::move(handler)),
                        settings);
  }

  /// Has this store run every schedule and trigger in the file, and prune old jobs, until it
  /// closes. `work` and `claim` call it.
  void start_upkeep() const;

  /// Whether none of these kinds has a job that is running, due or awaiting a retry, unless it is
  /// paused. Delayed jobs and future ticks do not count.
  bool is_drained(const std::vector<std::string>& kinds) const;
  /// Waits for that, in whichever process, and for every trigger to catch up. Throws MR2012 after a
  /// `stop`, or if the store closes first.
  void drain(const std::vector<std::string>& kinds, const std::stop_token& stop = {}) const;

  /// Throws MR2021 if there is no such job, as do `retry` and `cancel`.
  job_info get(job_id id) const;
  std::optional<job_info> find(job_id id) const;
  /// In order of id.
  std::vector<job_info> list(const job_query& query = {}) const;
  /// In order of name. Its cost does not grow with the jobs.
  std::vector<job_kind_status> kinds() const;
  /// The schedule's next ticks. Throws MR2021 if the kind has none.
  std::vector<timestamp> next_ticks(std::string_view kind, timestamp after,
                                    std::size_t count) const;

  /// Runs a dead or cancelled job again with fresh attempts, and revives the jobs that died of it.
  /// One that waits for a time runs now. Throws MR2022 for any other.
  void retry(job_id id) const;
  /// A running job ends as cancelled once its attempt does. Throws MR2022 if it has finished.
  void cancel(job_id id) const;

  /// A paused kind's jobs are enqueued, but not claimed.
  void pause(std::string_view kind) const;
  void resume(std::string_view kind) const;

  /// These remove it from the file, and throw MR2021 if it is not there. The kind's jobs stay.
  void drop_schedule(std::string_view kind) const;
  void drop_trigger(std::string_view kind) const;

  // For workers that hold their own leases, such as remote ones. Each call that takes a lease
  // throws MR2020, and changes nothing, once that has ended.

  std::vector<claimed_job> claim(claim_options request) const;
  future<std::vector<claimed_job>> claim_async(claim_options request) const;

  /// Renews the lease, and stores any progress. Returns false if the job has been cancelled: the
  /// worker should then end the attempt.
  bool heartbeat(job_lease lease, const std::optional<json::value>& progress = {}) const;
  future<bool> heartbeat_async(job_lease lease,
                               const std::optional<json::value>& progress = {}) const;

  /// These end the attempt, and return the state that the job is left in. `writes` commit with the
  /// completion, unless the job has been cancelled. If one is refused, the attempt goes on.
  job_state complete(job_lease lease, const json::value& result = nullptr,
                     const std::vector<operation>& writes = {}) const;
  future<job_state> complete_async(job_lease lease, const json::value& result = nullptr,
                                   const std::vector<operation>& writes = {}) const;
  job_state fail(job_lease lease, job_failure failure) const;
  future<job_state> fail_async(job_lease lease, job_failure failure) const;
  /// Hands the job back, to run after `delay`. It costs no attempt.
  job_state snooze(job_lease lease, std::chrono::milliseconds delay) const;
  future<job_state> snooze_async(job_lease lease, std::chrono::milliseconds delay) const;

private:
  friend class store;
  explicit job_queue(std::shared_ptr<store_parts> store) : parts_{std::move(store)} {}

  job_worker start_worker(std::string kind, detail::job_handler handler,
                          const worker_options& settings) const;

  detail::handle<store_parts> parts_;
};

}  // namespace millrace
