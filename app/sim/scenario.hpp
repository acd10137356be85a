#pragma once

#include "app/commands/output.hpp"
#include "millrace/simulation.hpp"

namespace millrace::app {

struct sim_request {
  run_plan first;
  std::uint64_t runs = 1;  ///< Each has the seed after the last.
  bool twice = false;
  bool events = false;
};

/// Runs Millrace's own workloads, and writes `{"seed", "ok", "trace", "virtualMs", "faults"}` for
/// each run. If any fails, shrinks the first, describes it to `tell` by lines, and throws MR2013.
void run_simulations(const sim_request& request, output& out,
                     const std::function<void(std::string_view)>& tell);

}  // namespace millrace::app
