#include "app/sim/scenario.hpp"

#include <sstream>

#include <fmt/format.h>

#include "app/sim/storage/scenarios.hpp"
#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

// A seed leaves some out, since one feature's traffic can hide another's bug.
constexpr std::array optional_workloads{view_workload, live_workload,     subscriber_workload,
                                        job_workload,  consumer_workload, backup_workload};

constexpr std::array storage_scenarios{exercise_turns, exercise_checkpoints, exercise_migration,
                                       exercise_recovery};

void vary_settings(rig& shared) {
  auto& settings = shared.settings;
  if (shared.one_in(8)) settings.journal_mode = journal_mode::rollback;
  if (shared.one_in(3)) settings.retention.bytes = shared.sim.random(2000);
  if (shared.one_in(4)) settings.cache_bytes = 16 << 10;  // So that a transaction spills early.
  shared.run.duration = 600ms;
  shared.run.patience = 30s;
}

void exercise_store(simulation& sim) {
  rig shared{sim};
  vary_settings(shared);
  const auto up = std::make_shared<int>();  // Each process that has started up holds a copy.
  const long process_count = shared.one_in(3) ? 1 : 2;
  sim.eventually("every process starts", [&] { return up.use_count() == 1 + process_count; });

  std::vector<std::unique_ptr<workload>> workloads;
  workloads.push_back(write_workload(shared));
  for (const auto make : optional_workloads)
    if (!shared.one_in(3)) workloads.push_back(make(shared));
  const json::value model = shared.model();

  for (long index = 0; index < process_count; ++index)
    sim.start(index == 0 ? rig::first_process : "west", [&, index](simulation::process& self) {
      if (index > 0 && self.restarts() == 0 && shared.one_in(2)) shared.pause(300ms);
      auto settings = shared.settings;
      for (const auto& one : workloads) one->configure(settings);
      const auto& db = self.open(model, std::move(settings));
      for (const auto& one : workloads) one->start(self, db);
      self.keep(up);
    });

  sim.eventually("the file is sound", [&](const store& db) {
    shared.past.check_reads();
    // A gap moves the position to the clock's count of microseconds.
    sim.check(db.position() < 1'000'000, "no fault passes for a restore");
    for (const auto& problem : db.check().problems) sim.check(false, "the file is sound", problem);
    return true;
  });
  sim.run(shared.run);
}

void exercise_one_scenario(simulation& sim) {
  if (sim.random(3) > 0) return exercise_store(sim);
  storage_scenarios.at(sim.random(storage_scenarios.size()))(sim);
}

json::object to_object(const run_report& run, bool with_events) {
  json::object faults;
  for (const auto kind : all_faults())
    faults[name_of(kind)] = run.faults.contains(kind) ? run.faults.at(kind) : 0;
  json::object line{{"seed", run.plan.seed},
                    {"ok", run.ok()},
                    {"trace", fmt::format("{:016x}", run.trace_hash)},
                    {"virtualMs", run.virtual_time.count()},
                    {"faults", std::move(faults)}};
  if (!run.ok()) line["broken"] = run.broken;
  if (with_events) line["events"] = json::array(run.events.begin(), run.events.end());
  return line;
}

}  // namespace

void run_simulations(const sim_request& request, output& out,
                     const std::function<void(std::string_view)>& tell) {
  std::optional<run_report> first_failed;
  std::uint64_t failures = 0;
  for (auto plan = request.first; plan.seed - request.first.seed < request.runs; ++plan.seed) {
    auto run = (request.twice ? simulate_twice : simulate)(exercise_one_scenario, plan);
    out.write(to_object(run, request.events));
    out.flush();
    if (!run.ok() && ++failures == 1) first_failed = std::move(run);
  }
  if (!first_failed) return;
  const auto shown =
      request.first.faults ? *first_failed : shrink(exercise_one_scenario, *first_failed);
  std::istringstream lines{shown.describe()};
  for (std::string line; std::getline(lines, line);) tell(line);
  throw error{
      errc::check_failed,
      fmt::format("{} of {} runs failed; replay the first with: millrace sim --seed {}{}", failures,
                  request.runs, shown.plan.to_string(), request.twice ? " --twice" : "")};
}

}  // namespace millrace::app
