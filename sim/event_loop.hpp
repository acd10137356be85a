#pragma once

#include <random>
#include <string>
#include <vector>

#include "actors/actor_host.hpp"

namespace millrace {
class fiber;
}

namespace millrace::sim {

/// A host as the loop sees it: one life of a process, or the test's own stores.
class task_owner : public actor_host {
public:
  explicit task_owner(std::string name) : name_{std::move(name)} {}

  /// Empty for the test's own stores.
  const std::string& name() const { return name_; }
  bool alive() const { return alive_; }
  void kill() { alive_ = false; }

private:
  std::string name_;
  bool alive_ = true;
};

/// Runs actors' messages and blocking tasks one step at a time, each on a fiber, in an order that
/// the seed picks. Time passes only when nothing can run. The test's own thread is no task:
/// whenever it waits, it runs the loop.
class event_loop {
public:
  struct task {
    task_owner* owner = nullptr;
    std::string name;
    /// It only looks on: it runs before the others, takes no time, and meets no fault.
    bool observer = false;
  };

  explicit event_loop(std::uint64_t seed);
  ~event_loop();

  caf::actor_system& system();
  steady_time now() const;
  std::chrono::nanoseconds elapsed() const { return now() - start_; }

  /// Starts `work`, which must not throw.
  void spawn(task what, std::function<void()> work);
  /// How many of those have yet to end.
  std::size_t spawned() const { return spawned_; }

  /// The task that is calling, or null for the test's own thread.
  const task* running() const;

  /// Waits until `done`, or else until `deadline` has come. Returns whether it is done. The test's
  /// own thread gets MR2006 if tasks keep each other busy so that time cannot pass.
  bool wait(const std::function<bool()>& done, steady_time deadline = steady_time::max());

  /// Lets the others run for `span`, or gives them one turn if it is 0. A crash cuts it short.
  void sleep(std::chrono::nanoseconds span);

  /// Called between steps, on the test's own thread.
  std::function<void()> after_step;

  /// Adds an event to the trace, in the name of the running task's process.
  void note(std::string_view text);
  /// Makes the trace depend on `bytes`.
  void digest(std::string_view bytes);

  const std::vector<std::string>& trace() const { return trace_; }
  const std::vector<std::string>& events() const { return events_; }
  std::uint64_t steps() const { return steps_; }

private:
  struct actors;
  struct runner;

  bool run_until(const std::function<bool()>& done, steady_time deadline);
  bool step();
  std::unique_ptr<runner> take_next();
  std::unique_ptr<runner> take_waiting(std::size_t index);
  std::unique_ptr<runner> take_actor(std::size_t index);
  std::unique_ptr<runner> make_runner(task what, std::function<void()> work);
  bool pass_time(steady_time limit);

  std::mt19937_64 random_;
  std::unique_ptr<actors> actors_;
  steady_time start_;

  std::vector<std::unique_ptr<runner>> waiting_;
  std::vector<std::unique_ptr<fiber>> idle_;
  runner* running_ = nullptr;
  std::size_t spawned_ = 0;

  std::vector<std::string> trace_;
  std::vector<std::string> events_;
  std::uint64_t steps_ = 0;
  std::size_t digest_ = 0;  // Of the step in progress.
};

}  // namespace millrace::sim
