#include <fmt/format.h>

#include "actors/actor_group.hpp"
#include "millrace/simulation.hpp"

namespace millrace {
namespace {

constexpr std::size_t events_shown = 40;
constexpr std::string_view repeatable = "a seed gives one run";

// Shrinking ends at whichever comes first.
constexpr int max_attempts = 400;
constexpr std::uint64_t max_steps = 2'000'000;
constexpr std::uint64_t early_chances = 48;

run_report run_in(simulation& sim, const scenario& test) {
  try {
    test(sim);
    sim.check(sim.report().steps > 0, "the scenario runs", "call run() at its end");
    sim.stop();
  } catch (...) {
    sim.check(false, "the scenario throws nothing", message_of(std::current_exception()));
  }
  return sim.report();
}

std::string first_difference(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return fmt::format(
      "line {} of the trace was \"{}\", and then \"{}\". Look for a real clock, unseeded "
      "randomness, an order by address, or state that outlives the scenario",
      in_a - a.begin() + 1, in_a != a.end() ? *in_a : "", in_b != b.end() ? *in_b : "");
}

class shrinker {
public:
  shrinker(const scenario& test, run_report failed) : test_{test}, best_{std::move(failed)} {}

  run_report finish() && {
    while (drop_faults() || try_one_early_fault() || hasten_faults() || shorten()) {
    }
    return std::move(best_);
  }

private:
  using fault_list = std::vector<planned_fault>;

  fault_list faults() const { return *best_.plan.faults; }

  bool drop_faults() {
    const auto all = faults();
    for (auto size = all.size(); size > 0; size /= 2)
      for (auto first = all.begin(); all.end() - first >= std::ptrdiff_t(size);
           first += std::ptrdiff_t(size)) {
        fault_list rest{all.begin(), first};
        rest.insert(rest.end(), first + std::ptrdiff_t(size), all.end());
        if (improves(std::move(rest))) return true;
      }
    return false;
  }

  // Dropping a fault shifts the later ones, so the last may still be enough, at another moment.
  bool try_one_early_fault() {
    if (faults().empty() || std::exchange(tried_early_, true)) return false;
    for (std::uint64_t chance = 1; chance <= early_chances; ++chance)
      if (improves({{faults().back().kind, chance}})) return true;
    return false;
  }

  bool hasten_faults() {
    for (std::size_t i = 0; i < faults().size(); ++i)
      for (auto by = faults()[i].chance / 2; by > 0; by /= 2) {
        auto sooner = faults();
        sooner[i].chance -= by;
        if (improves(std::move(sooner))) return true;
      }
    return false;
  }

  bool shorten() { return improves(faults(), *best_.plan.duration / 2); }

  bool improves(fault_list plan, std::optional<std::chrono::milliseconds> duration = {}) {
    if (++attempts_ > max_attempts || steps_ > max_steps) return false;
    auto run = simulate(
        test_, {best_.plan.seed, duration.value_or(*best_.plan.duration), std::move(plan)});
    steps_ += run.steps;
    const auto size = [](const run_report& one) {
      return std::pair{one.plan.faults->size(), one.steps};
    };
    if (run.broken != best_.broken || !run.plan.faults || size(run) >= size(best_)) return false;
    best_ = std::move(run);
    return true;
  }

  const scenario& test_;
  run_report best_;
  int attempts_ = 0;
  std::uint64_t steps_ = 0;
  bool tried_early_ = false;
};

}  // namespace

run_report simulate(const scenario& test, const run_plan& plan) {
  simulation sim{plan};
  return run_in(sim, test);
}

run_report simulate_twice(const scenario& test, const run_plan& plan) {
  simulation first{plan};
  auto report = run_in(first, test);
  simulation second{plan};
  const auto again = run_in(second, test);
  if (again.trace_hash == report.trace_hash) return report;
  report.broken = repeatable;
  report.detail = first_difference(first.trace(), second.trace());
  return report;
}

run_report shrink(const scenario& test, run_report failed) {
  if (failed.ok() || failed.broken == repeatable || !failed.plan.faults) return failed;
  return shrinker{test, std::move(failed)}.finish();
}

std::string run_report::describe() const {
  auto text = fmt::format("seed {} {}{}\n", plan.seed, ok() ? "passed" : "broke: ", broken);
  if (!detail.empty()) text += detail + "\n";
  std::uint64_t struck = 0;
  for (const auto& [kind, count] : faults) struck += count;
  text += fmt::format("{} fault{}, {} steps\n", struck, struck == 1 ? "" : "s", steps);
  // Of the early events, only the faults are shown.
  const auto first_shown = events.size() - std::min(events.size(), events_shown);
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (i >= first_shown || events[i].find(" FAULT ") != std::string::npos)
      text += events[i] + "\n";
    else if (!text.ends_with("    ...\n"))
      text += "    ...\n";
  }
  return text;
}

}  // namespace millrace
