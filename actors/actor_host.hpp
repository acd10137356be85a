#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "actors/shared_signal.hpp"
#include "actors/task_flag.hpp"
#include "engine/environment.hpp"

namespace caf {
class actor_system;
}

namespace millrace {

struct log_chunk;

using steady_time = std::chrono::steady_clock::time_point;

/// Where a store's actors run: on threads and the real clock, or stepped by a simulation. That may
/// switch tasks in `wait`, in `begin_call` and in any use of SQLite, so hold only a `task_mutex`
/// across those.
class actor_host : public environment {
public:
  virtual caf::actor_system& system() = 0;

  /// Whether an actor that blocks can have a thread to itself.
  virtual bool has_threads() const = 0;

  /// How many actors can run at once.
  virtual std::size_t cores() const { return 1; }

  virtual steady_time steady_now() = 0;

  /// Waits for `done`, which `lock` guards and `signal` announces. Every wait goes through here.
  virtual void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                    const std::function<bool()>& done) = 0;

  /// As `wait`, but gives up after `patience`. Returns whether it is done.
  virtual bool wait_for(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                        std::chrono::nanoseconds patience, const std::function<bool()>& done) = 0;

  /// Null if the stores that have `database` open cannot signal each other.
  virtual std::unique_ptr<shared_signal> open_signal(const std::string& database) = 0;

  /// How many pages the WAL may have before the checkpointer starts to copy it. 32 MiB is large,
  /// so that a page that changes often is still copied only once.
  virtual int checkpoint_pages() const { return 8192; }

  /// Runs `work` as a task of its own, which nobody waits for.
  virtual void detach(std::function<void()> work);

  /// Comes before each public call. A simulation throws here once the process has crashed.
  virtual void begin_call() {}

  /// A simulation calls `close` once the process has crashed, to end the waits on a store.
  virtual void on_crash(const std::function<void()>& /*close*/) {}

  /// Comes after each message that an actor handles. A simulation throws here to crash the actor.
  virtual void end_message() {}

  /// Comes after each commit, with the last of what it logged, if anything.
  virtual void committed(const log_chunk* /*logged*/) {}
};

/// A mutex that its holder may keep while it waits.
class task_mutex {
public:
  explicit task_mutex(actor_host& host) : host_{host} {}

  void lock();
  void unlock();

private:
  actor_host& host_;
  std::mutex mutex_;
  std::condition_variable released_;
  bool held_ = false;
};

inline std::uint64_t random_seed(environment& env) {
  std::array<std::uint8_t, sizeof(std::uint64_t)> bytes{};
  env.fill_random(bytes);
  return std::bit_cast<std::uint64_t>(bytes);
}

std::shared_ptr<actor_host> make_threaded_host();

/// The host of the simulated process whose code is calling, or else a new threaded one. A public
/// call that takes a path uses this, so that simulated code never reaches a real file.
std::shared_ptr<actor_host> host_for_caller();

}  // namespace millrace
