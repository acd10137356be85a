#include "bench/harness.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <iostream>
#include <set>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace millrace::bench {
namespace {

struct variant {
  std::string workload;
  std::string name;
  cell::measure run;
};

std::vector<variant>& variants() {
  static std::vector<variant> all;
  return all;
}

double micros_since(clock::time_point start) {
  return std::chrono::duration<double, std::micro>{clock::now() - start}.count();
}

double quantile(std::vector<double> samples, double share) {
  const auto rank = static_cast<std::size_t>(static_cast<double>(samples.size()) * share);
  std::ranges::sort(samples);
  return samples.at(rank);
}

// Hands out call numbers to any number of callers, and keeps each call's latency.
class timed_loop {
public:
  explicit timed_loop(const loop_limits& limits) : limits_{limits}, micros_(limits.count) {}

  std::optional<std::size_t> next(clock::time_point now) {
    if (now - start_ >= limits_.time) return std::nullopt;
    const auto call = started_++;
    return call < limits_.count ? std::optional{call} : std::nullopt;
  }

  clock::time_point finished(std::size_t call, clock::time_point began) {
    const auto now = clock::now();
    micros_[call] = std::chrono::duration<double, std::micro>{now - began}.count();
    return now;
  }

  json::object figures() {
    micros_.resize(std::min<std::size_t>(started_, limits_.count));
    if (limits_.settle) limits_.settle(micros_.size());
    const auto per_second = static_cast<double>(micros_.size()) * 1e6 / micros_since(start_);
    return {{"n", micros_.size()},
            {"ops_per_s", per_second},
            {"p50_us", quantile(micros_, 0.5)},
            {"p99_us", quantile(micros_, 0.99)}};
  }

private:
  const loop_limits& limits_;
  std::vector<double> micros_;
  std::atomic<std::size_t> started_ = 0;
  clock::time_point start_ = clock::now();
};

future<void> caller(timed_loop& loop,
                    const std::function<future<json::value>(std::size_t)>& request) {
  for (auto now = clock::now(); const auto call = loop.next(now);) {
    co_await request(*call);
    now = loop.finished(*call, now);
  }
}

void print_figures(const variant& chosen, const std::filesystem::path& folder) {
  const bool full = chosen.name == "full";
  const auto figures = chosen.run(
      {.path = folder / "bench.db", .durability = full ? durability::full : durability::normal});
  json::object line{{"workload", chosen.workload}};
  if (!chosen.name.empty()) line["variant"] = chosen.name;
  for (const auto& [name, figure] : figures)
    line[name] =
        figure.is_double() ? json::value(std::round(figure.get_double() * 100) / 100) : figure;
  line.emplace("durability", full ? "full" : "normal");
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  line["peak_rss_mb"] = usage.ru_maxrss / 1024;
  std::cout << to_json(line) << '\n' << std::flush;
}

// A process for each, so that one variant's memory and caches do not count for the next.
bool run_apart(const variant& chosen) {
  auto folder = (std::filesystem::temp_directory_path() / "millrace-bench-XXXXXX").string();
  verify(mkdtemp(folder.data()) != nullptr, "a temporary folder can be made");
  const auto child = fork();
  if (child == 0) {
    print_figures(chosen, folder);
    _exit(0);
  }
  int status = 1;
  waitpid(child, &status, 0);
  std::filesystem::remove_all(folder);
  return status == 0;
}

}  // namespace

cell::cell(std::string workload, std::string variant, measure run) {
  variants().push_back({std::move(workload), std::move(variant), std::move(run)});
}

void verify(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "millrace-bench: it is not true that " << what << '\n';
  _exit(1);
}

json::object time_loop(const loop_limits& limits, const std::function<void(std::size_t)>& action) {
  timed_loop loop{limits};
  for (auto now = clock::now(); const auto call = loop.next(now);) {
    action(*call);
    now = loop.finished(*call, now);
  }
  return loop.figures();
}

json::object time_callers(const loop_limits& limits,
                          const std::function<future<json::value>(std::size_t)>& request) {
  timed_loop loop{limits};
  std::vector<future<void>> callers;
  while (callers.size() < 64) callers.push_back(caller(loop, request));
  for (auto& one : callers) one.get();
  return loop.figures();
}

double median_ms(const std::function<void()>& action, const std::function<void()>& check) {
  action();
  check();
  std::vector<double> micros;
  for (const auto start = clock::now(); micros.size() < 5 || micros_since(start) < 700'000;) {
    const auto began = clock::now();
    action();
    micros.push_back(micros_since(began));
    check();
  }
  return quantile(micros, 0.5) / 1000;
}

}  // namespace millrace::bench

int main(int argc, char** argv) {
  using namespace millrace::bench;
  std::set<std::string> known;
  for (const auto& one : variants()) known.insert(one.workload);
  std::vector<std::string> wanted{argv + 1, argv + argc};
  if (wanted.empty()) wanted.assign(known.begin(), known.end());
  const auto is_known = [&](const std::string& name) {
    return known.contains(name.substr(0, name.find(':')));
  };
  if (!std::ranges::all_of(wanted, is_known)) {
    std::cerr << "usage: millrace-bench [WORKLOAD[:VARIANT]...]\nworkloads:";
    for (const auto& name : known) std::cerr << ' ' << name;
    std::cerr << '\n';
    return 2;
  }
  for (const auto& workload : wanted)
    for (const auto& one : variants())
      if ((workload == one.workload || workload == one.workload + ':' + one.name) &&
          !run_apart(one))
        return 1;
}
