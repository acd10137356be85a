#include "actors/simulation.hpp"

#include <random>

#include <caf/scheduler/test_coordinator.hpp>
#include <fmt/format.h>

#include "actors/caf.hpp"
#include "actors/runtime.hpp"

namespace millrace {

class simulation::stepping_host final : public host {
public:
  stepping_host(std::uint64_t seed, const char* vfs) : random_{seed}, vfs_{vfs} { run_ready(); }

  timestamp now() override {
    return std::chrono::sys_days{std::chrono::year{2020} / 1 / 1} +
           std::chrono::duration_cast<timestamp::duration>(steady_now() - start_);
  }

  void fill_random(std::span<std::uint8_t> bytes) override {
    for (auto& byte : bytes) byte = static_cast<std::uint8_t>(random_());
  }

  const char* vfs() const override { return vfs_; }
  caf::actor_system& system() override { return system_; }
  bool has_threads() const override { return false; }
  steady_time steady_now() override { return coordinator_.clock().now(); }

  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable&,
            const std::function<bool()>& done) override {
    const auto give_up = steady_now() + std::chrono::hours{24};
    while (!done()) {
      lock.unlock();
      const bool progressed = step() || fire_timer(give_up);
      lock.lock();
      if (!progressed) throw error{errc::would_deadlock, "the simulation cannot end this wait"};
    }
  }

  void advance(std::chrono::nanoseconds span) {
    const auto end = steady_now() + span;
    do run_ready();
    while (fire_timer(end));
    coordinator_.clock().current_time = std::max(end, steady_now());
  }

  const std::vector<std::string>& trace() const { return trace_; }

private:
  static caf::actor_system_config& configured(caf::actor_system_config& config) {
    config.set("scheduler.policy", caf::atom("testing"));
    return config;
  }

  void run_ready() {
    while (step()) {
    }
  }

  bool step() {
    auto& ready = coordinator_.jobs;
    if (ready.empty()) return false;
    std::swap(ready.front(), ready[random_() % ready.size()]);
    const auto& next = coordinator_.next_job<caf::scheduled_actor>();
    trace_.push_back(fmt::format("{} {}#{}", (steady_now() - start_) / std::chrono::microseconds{1},
                                 next.name(), next.id()));
    return coordinator_.try_run_once();
  }

  bool fire_timer(steady_time limit) {
    const auto& timers = coordinator_.clock().schedule();
    return !timers.empty() && timers.begin()->first <= limit && coordinator_.trigger_timeout();
  }

  std::mt19937_64 random_;
  const char* vfs_;
  std::vector<std::string> trace_;
  caf::actor_system_config config_;
  caf::actor_system system_{configured(config_)};
  caf::scheduler::test_coordinator& coordinator_ =
      dynamic_cast<caf::scheduler::test_coordinator&>(system_.scheduler());
  steady_time start_ = coordinator_.clock().now();
};

simulation::simulation(std::uint64_t seed, const char* vfs)
    : host_{std::make_shared<stepping_host>(seed, vfs)} {}

store simulation::open(const json::value& model, const options& settings) const {
  return store{std::make_shared<runtime>(host_, model, settings)};
}

void simulation::advance(std::chrono::nanoseconds span) const {
  host_->advance(span);
}

const std::vector<std::string>& simulation::trace() const {
  return host_->trace();
}

}  // namespace millrace
