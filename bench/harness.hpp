#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "millrace/millrace.hpp"

namespace millrace::bench {

using clock = std::chrono::steady_clock;

/// Measures one variant on a fresh file, in a process of its own, and returns its figures. Define
/// one at namespace scope to add it to `millrace-bench`.
struct cell {
  using measure = std::function<json::object(options)>;

  /// A variant named "full" runs at that durability. The others run at "normal", as the peers do.
  cell(std::string workload, std::string variant, measure run);
};

/// Ends the benchmark unless a result is right.
void verify(bool holds, std::string_view what);

struct loop_limits {
  std::size_t count;
  std::chrono::milliseconds time{2000};
  /// Runs last, within the timing: it waits for whatever has yet to receive the writes.
  std::function<void(std::size_t done)> settle;
};

/// Calls `action(0)`, `action(1)`, … up to either limit. Gives `n`, `ops_per_s`, `p50_us`,
/// `p99_us`.
json::object time_loop(const loop_limits& limits, const std::function<void(std::size_t)>& action);

/// As `time_loop`, from 64 callers that each await one request before making the next.
json::object time_callers(const loop_limits& limits,
                          const std::function<future<json::value>(std::size_t)>& request);

/// The median milliseconds of `action` after one call to warm up. `check` runs outside the timing.
double median_ms(const std::function<void()>& action, const std::function<void()>& check);

inline double seconds_since(clock::time_point start) {
  return std::chrono::duration<double>{clock::now() - start}.count();
}

inline json::object rate_since(clock::time_point start, std::size_t count) {
  return {{"n", count}, {"ops_per_s", static_cast<double>(count) / seconds_since(start)}};
}

inline std::size_t count_of(const json::object& figures) {
  return figures.at("n").to_number<std::size_t>();
}

}  // namespace millrace::bench
