#pragma once

#include <deque>
#include <list>
#include <memory>
#include <variant>
#include <vector>

#include "actors/actor_group.hpp"
#include "engine/storage/writer.hpp"

namespace millrace {

/// From this size on, a request of many small writes is large.
inline constexpr std::size_t large_request_bytes = 128 << 10;

/// One caller's transaction, which may share its commit with others.
class write_request {
public:
  virtual ~write_request() = default;

  /// Does the work. If it throws, it must have left nothing behind.
  virtual void run(writer& out) = 0;

  /// Exactly one of these follows, once the outcome is durable or certain. Neither may block.
  virtual void succeed(log_position position) noexcept = 0;
  virtual void fail(std::exception_ptr failure) noexcept = 0;

  /// Roughly the memory that it holds, for the permits.
  virtual std::size_t bytes() const { return 0; }

  /// Whether `run` calls a user's callback, which has a commit to itself and may take any time.
  virtual bool is_callback() const { return false; }

  /// Whether it is so large that it gets a commit to itself, and `run_alone` in place of `run`. A
  /// throw from that undoes the commit.
  virtual bool is_large() const { return false; }
  virtual void run_alone(writer& out) { run(out); }

  /// Whether it may run although the file has been migrated since it was opened. It then has a
  /// commit to itself, and must touch neither the model's tables nor the log.
  virtual bool ignores_migration() const { return false; }

  /// Set if it takes turns with other callers' requests, which may then overtake it.
  virtual std::string_view caller() const { return {}; }
};

using write_group = std::vector<std::unique_ptr<write_request>>;

struct write_limits {
  std::size_t max_writes;
  std::size_t max_bytes;
  std::chrono::milliseconds timeout;
};

/// Who has the write connection, and who waits for it, in order of arrival. It is idle, or making
/// a commit, or lent to a user's code. Whoever has it must call `release`.
class write_queue {
public:
  write_queue(actor_group& group, write_limits limits, std::function<void()> wake_owner);

  /// Waits for a permit, which `return_permits` gives back once the request is answered. If none
  /// comes in time, the request fails with JD0012.
  void push(std::unique_ptr<write_request> request);
  /// For the store's own work, which cannot wait and is bounded by other means.
  void push_now(std::unique_ptr<write_request> request);
  void return_permits(const write_group& answered);

  /// Takes the connection if it is idle, to commit on this thread as the owner would.
  bool try_take();
  /// Waits until the connection is lent to this thread. Throws JD0012.
  void borrow();

  /// For the owner: moves up to `max` of the first writes into `group`, stopping at a borrower.
  /// A callback comes alone.
  void take(write_group& group, std::size_t max);

  /// For the owner: returns the requests from `first` on to the head of the queue.
  void put_back(write_group& group, std::size_t first);

  /// Moves the waiting requests of the callers in `served` behind all others.
  void end_turns(const write_group& served);

  /// Passes the connection on to whatever is next in line.
  void release();

  /// Waits until all that was queued is done, and lets the owner go.
  void drain();

private:
  enum class holder { nobody, committer, borrower };
  enum class loan { waiting, granted, expired };
  struct entry {
    std::variant<std::unique_ptr<write_request>, loan*> work;
    steady_time since;
  };

  void enqueue(std::unique_ptr<write_request> request);
  void enqueue(entry next);
  bool wait_for_permit(std::unique_lock<std::mutex>& lock);
  void pass_on();
  void lend();
  void expire();
  error timed_out(std::string_view awaited) const;

  actor_host& host_;
  write_limits limits_;
  std::function<void()> wake_owner_;

  std::mutex mutex_;
  std::condition_variable permit_returned_;
  std::condition_variable holder_changed_;
  std::deque<entry> waiting_;
  std::list<std::monostate> permit_line_;
  holder holder_ = holder::nobody;
  steady_time lent_at_;
  std::size_t writes_ = 0;
  std::size_t bytes_ = 0;
  bool drained_ = false;
  timer deadline_;  // Of the first request that waits behind a borrower.
};

}  // namespace millrace
