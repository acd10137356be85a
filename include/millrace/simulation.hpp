#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/store.hpp"

namespace millrace {

/// What can go wrong in a simulation. docs/simulation.md describes each.
enum class fault {
  actor_crash,
  process_crash,
  power_cut,
  disk_full,
  io_error,
  clock_jump,
  service_down,
  reply_lost,
  duplicate,
  reorder,
  delay,
  drop_then_redeliver,
  partial_batch_failure,
};

std::vector<fault> all_faults();
/// All but `reorder`, which breaks a promise that a handler may rely on.
std::vector<fault> default_faults();
std::string_view name_of(fault kind);

/// A fault that strikes at its `chance`th opportunity, counted from 1 for each kind.
struct planned_fault {
  fault kind;
  std::uint64_t chance;

  auto operator<=>(const planned_fault&) const = default;
};

/// All that fixes a run, apart from the scenario. What is absent follows from the seed.
struct run_plan {
  std::uint64_t seed = 0;
  std::optional<std::chrono::milliseconds> duration;
  std::optional<std::vector<planned_fault>> faults;

  /// "7", or "7/3000ms/power_cut@12,io_error@3". `parse` throws MR0001.
  std::string to_string() const;
  static run_plan parse(std::string_view text);
};

struct run_options {
  /// How long faults may strike.
  std::chrono::milliseconds duration{3000};
  /// How long after that the `eventually` checks have to come true.
  std::chrono::milliseconds patience = std::chrono::minutes{2};
  /// The kinds that the seed chooses from.
  std::vector<fault> faults = default_faults();
};

struct run_report {
  run_plan plan;       ///< Replays the run. It lists the faults that struck.
  std::string broken;  ///< The first check that failed, or empty.
  std::string detail;
  std::uint64_t trace_hash = 0;
  std::uint64_t steps = 0;
  std::chrono::milliseconds virtual_time{0};
  std::map<fault, std::uint64_t> faults;  ///< How often each kind struck, if it did.
  std::vector<std::string> events;        ///< Starts, commits, faults, service calls and notes.

  bool ok() const { return broken.empty(); }

  /// The seed, the failure, and the events that led to it, for people.
  std::string describe() const;
};

/// Thrown by a fake service, which may or may not have taken effect.
struct service_failure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Runs the production actors, and your code, on this thread and a virtual clock. One seed gives
/// one run. Your code may block, but it may be switched out in any call on a store or on this
/// object, so it must not hold a mutex across one.
class simulation {
public:
  /// Unwinds the code of a process that has crashed. It is no `std::exception`: let it pass.
  struct crashed {};

  /// One life of a simulated process, from its start to its crash.
  class process {
  public:
    /// Opens a store for the life of the process, on the simulated disk. With no path, the file is
    /// store.db.
    virtual store& open(const json::value& model, options settings = {}) = 0;

    /// Runs `work` beside the process's other code, as a thread would.
    virtual void spawn(std::string name, std::function<void()> work) = 0;

    /// Keeps `value`, such as a subscription, for the life of the process.
    template <class T>
    T& keep(T value) {
      const auto kept = std::make_shared<T>(std::move(value));
      hold(kept);
      return *kept;
    }

    virtual const std::string& name() const = 0;
    /// How many lives came before this one.
    virtual int restarts() const = 0;

  protected:
    ~process() = default;
    virtual void hold(std::shared_ptr<void> value) = 0;
  };

  /// `vfs` names a registered SQLite VFS for the stores of `open`.
  explicit simulation(std::uint64_t seed, const char* vfs = nullptr);
  explicit simulation(const run_plan& plan, const char* vfs = nullptr);
  simulation(const simulation&) = delete;
  simulation& operator=(const simulation&) = delete;
  ~simulation();

  // Setting up a run.

  /// Starts a process. `start_up` runs now and after each crash, and the process outlives it.
  void start(std::string name, std::function<void(process&)> start_up) const;

  /// A fake outside service: a function that calls `effect`. It takes time, and can throw
  /// `service_failure`, or crash its caller, before or after the effect.
  template <class Effect>
  auto service(std::string name, Effect effect) const {
    return [this, name = std::move(name),
            effect = std::make_shared<Effect>(std::move(effect))](auto&&... arguments) {
      send_request(name);
      if constexpr (std::is_void_v<decltype((*effect)(arguments...))>) {
        (*effect)(arguments...);
        await_reply(name);
      } else {
        auto reply = (*effect)(arguments...);
        await_reply(name);
        return reply;
      }
    };
  }

  /// Must hold after every step.
  void always(std::string name, std::function<bool()> holds) const;
  /// Must hold after every commit, while the first process is up. It is given that one's store.
  void always(std::string name, std::function<bool(const store&)> holds) const;

  /// Must come true once faults have stopped. These are awaited in order.
  void eventually(std::string name, std::function<bool()> holds) const;
  void eventually(std::string name, std::function<bool(const store&)> holds) const;

  /// Injects faults for a while, awaits the `eventually` checks, and calls `stop`.
  void run(const run_options& settings = {}) const;

  /// Ends every process. Throws MR2013 if a check has failed.
  void stop() const;

  // For simulated code.

  timestamp now() const;
  /// A number below `bound`, which must not be 0.
  std::uint64_t random(std::uint64_t bound) const;
  /// Lets time pass, and others run. A process can crash here, even if `span` is 0.
  void sleep(std::chrono::nanoseconds span) const;
  /// Whether `run` may still inject faults.
  bool faults_active() const;
  /// Fails the run unless `holds`. It does not throw, so nothing can swallow the failure.
  void check(bool holds, std::string_view name, std::string_view detail = {}) const;
  /// Whether a fault, and not only a mistake, can cause this exception.
  static bool is_transient(const std::exception_ptr& failure);
  /// Adds a line to the trace.
  void note(std::string_view text) const;

  // Driving it by hand.

  /// A store in memory or in a real file, which no fault touches. Its actors run whenever its
  /// caller waits.
  store open(const json::value& model, const options& settings = {}) const;

  /// Runs every actor that has work, and every timer that falls due, until `span` has passed.
  void advance(std::chrono::nanoseconds span) const;

  /// Each process that these crash starts again within half a second.
  void crash(std::string_view name) const;
  void cut_power() const;
  void fill_disk(std::chrono::nanoseconds span) const;
  /// Moves the time of day. Timers are unaffected.
  void jump_clock(std::chrono::milliseconds by) const;

  /// The simulated disk's files. These calls meet no faults, and are durable at once. In a process
  /// that has crashed, they throw `crashed`.
  std::optional<std::string> read_file(const std::filesystem::path& file) const;
  void write_file(const std::filesystem::path& file, std::string_view bytes) const;
  void remove_file(const std::filesystem::path& file) const;

  /// A line for each step and event so far.
  const std::vector<std::string>& trace() const;
  run_report report() const;

private:
  void send_request(const std::string& service) const;
  void await_reply(const std::string& service) const;

  class impl;
  std::unique_ptr<impl> impl_;
};

/// Sets a simulation up and calls its `run`. Keep the state of fakes and checks in its locals.
using scenario = std::function<void(simulation&)>;

/// Runs the scenario once. An exception from it is a failure.
run_report simulate(const scenario& test, const run_plan& plan);

/// As `simulate`, but it runs twice, and fails if the two traces differ.
run_report simulate_twice(const scenario& test, const run_plan& plan);

/// Looks for a run that breaks the same check with fewer faults, or else in fewer steps.
run_report shrink(const scenario& test, run_report failed);

}  // namespace millrace
