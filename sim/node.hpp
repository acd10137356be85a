#pragma once

#include "actors/consumers/delivery_hook.hpp"
#include "sim/disk.hpp"
#include "sim/event_loop.hpp"
#include "sim/faults.hpp"
#include "sim/signal.hpp"
#include "sim/vfs.hpp"

namespace millrace::sim {

/// The simulated machine: what its processes share. Its stores keep it alive.
struct machine {
  explicit machine(std::uint64_t seed);

  timestamp now() const;
  /// As `now`, and as finely as a file is stamped.
  file_time file_clock() const;
  bool is_disk_full() const { return loop.now() < full_until; }
  void fill_disk(std::chrono::nanoseconds span);
  void jump_clock(std::chrono::milliseconds by);

  event_loop loop;
  disk files;
  signal_registry signals;
  fault_schedule faults;
  std::mt19937_64 ids;
  std::mt19937_64 delays;

  bool tells_real_time = false;  ///< For the emulator. Timers are simulated all the same.
  std::chrono::milliseconds clock_error{0};
  steady_time full_until;
  /// How many operations a fault has failed.
  std::uint64_t failed_operations = 0;

  /// What only the owner of the processes can do.
  struct listener {
    virtual void crash(const task_owner& victim) = 0;
    virtual void cut_power(std::mt19937_64 random) = 0;
    virtual void committed() = 0;

  protected:
    ~listener() = default;
  };
  listener* processes = nullptr;
};

/// The host of one process's stores, and the place where faults reach them.
class node final : public task_owner, public delivery_hook {
public:
  /// A process's, on the simulated disk.
  node(std::shared_ptr<machine> world, std::string name);
  /// The test's own, on the real disk, which no fault touches.
  node(std::shared_ptr<machine> world, const char* base_vfs);

  machine& world() const { return *world_; }
  std::shared_ptr<node> share() { return std::static_pointer_cast<node>(shared_from_this()); }

  timestamp now() override { return world_->now(); }
  void fill_random(std::span<std::uint8_t> bytes) override;
  file_system& files() const override { return *files_; }
  caf::actor_system& system() override { return world_->loop.system(); }
  bool has_threads() const override { return false; }
  steady_time steady_now() override { return world_->loop.now(); }
  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
            const std::function<bool()>& done) override;
  bool wait_for(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                std::chrono::nanoseconds patience, const std::function<bool()>& done) override;
  std::unique_ptr<shared_signal> open_signal(const std::string& database) override {
    return is_process_ ? world_->signals.open(*this, database) : nullptr;
  }
  int checkpoint_pages() const override;
  void detach(std::function<void()> work) override;
  void begin_call() override;
  void on_crash(const std::function<void()>& close) override;
  void end_message() override;
  void committed(const log_chunk* logged) override;
  delivery_faults faults_for(std::string_view consumer) override;
  bool fires(delivery_fault drawn, std::string_view consumer, log_position position) override;

  /// One opportunity for a fault. If it strikes, returns a generator for its particulars.
  std::optional<std::mt19937_64> strikes(fault kind);

  /// Lets up to `most` pass, in which the other tasks run.
  void take_time(std::chrono::nanoseconds most);
  /// A moment at which the process can crash, the power fail or the clock jump.
  void face_hazards(std::string_view doing, std::string_view what);
  /// Throws `simulation::crashed` if the process has.
  void require_alive() const;

  /// Whether this use of the disk fails, as every one does after a crash.
  bool io_fails(std::string_view doing, std::string_view file);
  bool disk_is_full();
  /// Takes the time of a sync, and meets its faults, around `persist`. Returns whether it worked.
  bool sync(std::string_view file, const std::function<void()>& persist);

  /// After a crash: closes every store that the process has opened.
  void close_stores();

private:
  bool exposed() const;
  bool wait_until(std::unique_lock<std::mutex>& lock, steady_time deadline,
                  const std::function<bool()>& done);

  std::shared_ptr<machine> world_;
  bool is_process_;
  sim::vfs vfs_;
  std::unique_ptr<file_system> files_;
  std::vector<std::function<void()>> closers_;
};

}  // namespace millrace::sim
