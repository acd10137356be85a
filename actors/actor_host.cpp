#include "actors/actor_host.hpp"

#include <optional>
#include <system_error>
#include <thread>

#include <sched.h>
#include <sys/random.h>

#include "actors/caf.hpp"
#include "engine/posix_file_system.hpp"

namespace millrace {
namespace {

// A container or `taskset` may allow fewer than the machine has.
std::size_t usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? static_cast<std::size_t>(CPU_COUNT(&allowed))
             : std::thread::hardware_concurrency();
}

class threaded_host final : public actor_host {
public:
  // Only CAF's own actors are left by now, and ThreadSanitizer cannot see how it ends them.
  ~threaded_host() override {
    tell_sanitizer(__tsan_ignore_thread_begin);
    system_.reset();
    tell_sanitizer(__tsan_ignore_thread_end);
  }

  timestamp now() override {
    return std::chrono::time_point_cast<timestamp::duration>(std::chrono::system_clock::now());
  }

  void fill_random(std::span<std::uint8_t> bytes) override {
    if (getentropy(bytes.data(), bytes.size()) != 0)
      throw std::system_error{errno, std::generic_category(), "getentropy"};
  }

  file_system& files() const override { return *files_; }
  caf::actor_system& system() override { return *system_; }
  bool has_threads() const override { return true; }
  std::size_t cores() const override { return usable_cores(); }
  steady_time steady_now() override { return std::chrono::steady_clock::now(); }

  std::unique_ptr<shared_signal> open_signal(const std::string& database) override {
    return open_mapped_signal(database);
  }

  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
            const std::function<bool()>& done) override {
    signal.wait(lock, done);
  }

  bool wait_for(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                std::chrono::nanoseconds patience, const std::function<bool()>& done) override {
    return signal.wait_for(lock, patience, done);
  }

private:
  // Work stealing, the default, polls while idle and is four times slower to answer.
  static caf::actor_system_config& configured(caf::actor_system_config& config) {
    config.set("scheduler.policy", caf::atom("sharing"));
    config.set("scheduler.max-threads", usable_cores());
    config.set("scheduler.max-throughput", 16);
    return config;
  }

  std::unique_ptr<file_system> files_ = make_posix_file_system();
  caf::actor_system_config config_;
  std::optional<caf::actor_system> system_{std::in_place, configured(config_)};
};

}  // namespace

void actor_host::detach(std::function<void()> work) {
  std::thread{std::move(work)}.detach();
}

void task_mutex::lock() {
  std::unique_lock lock{mutex_};
  host_.wait(lock, released_, [&] { return !held_; });
  held_ = true;
}

void task_mutex::unlock() {
  const std::lock_guard lock{mutex_};
  held_ = false;
  released_.notify_one();
}

std::shared_ptr<actor_host> make_threaded_host() {
  return std::make_shared<threaded_host>();
}

std::shared_ptr<actor_host> host_for_caller() {
  auto* const simulated = environment::of_simulated_caller();
  if (simulated == nullptr) return make_threaded_host();
  auto host = std::dynamic_pointer_cast<actor_host>(simulated->shared_from_this());
  host->begin_call();
  return host;
}

}  // namespace millrace
