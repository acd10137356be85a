#pragma once

#include "app/sim/history.hpp"

// To add a workload, derive from `workload` in a file of its own, and list it in scenario.cpp.
// Draw at most one random number in an expression: C++ leaves the order of most operands open.
namespace millrace::app {

/// What a run's workloads share. Their constructors may change all of it.
struct rig {
  /// The one process that every run has.
  static constexpr const char* first_process = "east";

  const simulation& sim;
  history past{sim};
  json::object collections;
  options settings;
  run_options run;

  json::value model() const {
    return json::object{{"$model", "0.1"}, {"collections", collections}};
  }

  bool one_in(std::uint64_t odds) const { return sim.random(odds) == 0; }

  /// Sleeps for up to `most`.
  void pause(std::chrono::milliseconds most) const {
    sim.sleep(std::chrono::milliseconds{sim.random(most.count() + 1)});
  }

  /// Calls `action`. Returns false if it fails as a fault could make it.
  static bool attempt(const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const error&) {
      if (!simulation::is_transient(std::current_exception())) throw;
      return false;
    }
  }
};

/// Exercises one feature. Its constructor adds its `eventually` checks, which are awaited once the
/// history has settled. It outlives every process, so its members survive crashes.
class workload {
public:
  virtual ~workload() = default;

  /// Comes before each open, for settings that change in the course of a run.
  virtual void configure(options& /*settings*/) {}

  /// Starts its tasks in one life of one process.
  virtual void start(simulation::process& self, const store& db) = 0;
};

/// Transactions, and reads of collections. It comes first, and settles the history.
std::unique_ptr<workload> write_workload(rig& shared);
std::unique_ptr<workload> view_workload(rig& shared);
std::unique_ptr<workload> live_workload(rig& shared);
std::unique_ptr<workload> subscriber_workload(rig& shared);
std::unique_ptr<workload> job_workload(rig& shared);
std::unique_ptr<workload> consumer_workload(rig& shared);
std::unique_ptr<workload> backup_workload(rig& shared);

}  // namespace millrace::app
