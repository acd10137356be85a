#pragma once

#include <cerrno>
#include <cstdlib>
#include <iomanip>

#include <catch2/catch.hpp>

#include "millrace/millrace.hpp"
#include "millrace/simulation.hpp"

namespace millrace {

/// Runs the scenario twice for each seed from 1 to `seeds`, and returns how often each fault
/// struck. The first seed that fails is shrunk, and fails the Catch2 test. In the environment,
/// MILLRACE_SEEDS overrides `seeds`, and MILLRACE_REPLAY runs that one plan instead.
inline std::map<fault, std::uint64_t> sweep(const scenario& test, std::uint64_t seeds = 100) {
  const char* replay = std::getenv("MILLRACE_REPLAY");
  if (const char* count = std::getenv("MILLRACE_SEEDS")) seeds = run_plan::parse(count).seed;
  std::map<fault, std::uint64_t> struck;
  for (std::uint64_t seed = 1; seed <= (replay != nullptr ? 1 : seeds); ++seed) {
    auto run = simulate_twice(test, replay != nullptr ? run_plan::parse(replay) : run_plan{seed});
    for (const auto& [kind, count] : run.faults) struck[kind] += count;
    if (run.ok()) continue;
    if (replay == nullptr) run = shrink(test, std::move(run));
    std::string name;  // Catch2 gives these characters a meaning in its arguments.
    for (const char next : Catch::getResultCapture().getCurrentTestName())
      name += std::string(std::string_view{",[]"}.find(next) == name.npos ? 0 : 1, '\\') + next;
    FAIL(run.describe() << "replay: MILLRACE_REPLAY=" << run.plan.to_string() << ' '
                        << program_invocation_name << ' ' << std::quoted(name));
  }
  SUCCEED("every seed passed");
  return struck;
}

}  // namespace millrace
