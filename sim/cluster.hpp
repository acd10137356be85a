#pragma once

#include <deque>

#include "sim/node.hpp"

namespace millrace::sim {

/// A simulation's processes. It starts them, crashes them, and starts them again.
class cluster final : public machine::listener {
public:
  using start_up = std::function<void(simulation::process&)>;

  struct callbacks {
    std::function<void(std::string_view check, std::string_view detail)> failed;
    std::function<void()> committed;
  };

  cluster(std::shared_ptr<machine> world, callbacks tell);

  void start(std::string name, start_up code);
  /// Throws MR0001 for an unknown name.
  void crash(std::string_view name);
  void crash(const task_owner& victim) override;
  void cut_power(std::mt19937_64 random) override;
  void committed() override { tell_.committed(); }

  bool all_up() const;

  /// Runs `look` as an observer in the first process, with its first store. Returns false, and does
  /// nothing, if there is no such store now. `done` follows, even after a crash.
  bool observe(std::function<void(const store&)> look, std::function<void()> done);

  /// Crashes every process for good. They unwind as the loop runs.
  void stop();

private:
  class life;  // NOLINT(cppcoreguidelines-virtual-class-destructor): it is final.
  struct slot {
    std::string name;
    start_up code;
    int lives = 0;
    std::shared_ptr<life> current;  ///< Null while it is down.
  };

  void boot(slot& process);
  void end(slot& process);

  std::shared_ptr<machine> world_;
  callbacks tell_;
  std::deque<slot> slots_;
  bool stopped_ = false;
};

}  // namespace millrace::sim
