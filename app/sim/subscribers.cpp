#include <algorithm>

#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

bool has_code(const std::exception_ptr& failure, errc code) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& coded) {
    return coded.code() == code;
  }
}

// Follows the log from whichever process is free to, each time from where the last left off. It
// may stall for as long as faults last, which must hold up no writer.
class subscriber final : public workload {
public:
  explicit subscriber(rig& shared) : rig_{shared}, sim_{shared.sim}, stalls_{shared.one_in(4)} {
    sim_.eventually("a subscriber catches up", [this](const store& db) { return caught_up(db); });
  }

  void start(simulation::process& self, const store& db) override {
    self.spawn("follower", [this, &db] {
      for (;; sim_.sleep(100ms))
        if (following_.expired()) rig::attempt([&] { follow(db); });
    });
  }

private:
  void follow(const store& db) {
    const auto turn = std::make_shared<int>();
    following_ = turn;
    std::exception_ptr ended;
    try {
      const auto feed =
          db.subscribe([this](std::span<const change> batch) { receive(batch); },
                       {.after = reached_,
                        .from = history::sources(),
                        .batch_size = 1 + sim_.random(20),
                        .on_error = [&](auto failure) { ended = std::move(failure); }});
      while (!ended) sim_.sleep(100ms);
    } catch (const error&) {
      ended = std::current_exception();
    }
    if (!has_code(ended, errc::log_trimmed)) std::rethrow_exception(ended);
    // The clock can jump by more than the retention's age.
    sim_.check(rig_.settings.retention.bytes != log_retention{}.bytes ||
                   sim_.report().faults.contains(fault::clock_jump),
               "the log keeps its retention");
    reached_ = db.position();
    runs_.emplace_back();
  }

  void receive(std::span<const change> batch) {
    do rig_.pause(stalls_ ? 200ms : 5ms);
    while (stalls_ && sim_.faults_active());
    for (const auto& one : batch) {
      rig_.past.saw(one);
      runs_.back().push_back(one);
      reached_ = one.position;
    }
  }

  bool is_behind(const store& db) const {
    try {
      return !db.changes({.after = reached_, .from = history::sources()}).changes.empty();
    } catch (const error& failure) {
      if (failure.code() != errc::log_trimmed) throw;
      return true;
    }
  }

  bool caught_up(const store& db) const {
    if (is_behind(db)) return false;
    const auto& all = rig_.past.changes();
    for (const auto& run : runs_) {
      const auto found = std::ranges::search(all, run, same_change);
      sim_.check(
          found.size() == run.size() && (&run != runs_.data() || found.begin() == all.begin()),
          "a subscriber gets each change once, or an error");
    }
    return true;
  }

  rig& rig_;
  const simulation& sim_;
  bool stalls_;
  std::weak_ptr<int> following_;
  log_position reached_ = 0;
  std::vector<std::vector<change>> runs_{1};  // A new one starts after each MR2009.
};

}  // namespace

std::unique_ptr<workload> subscriber_workload(rig& shared) {
  return std::make_unique<subscriber>(shared);
}

}  // namespace millrace::app
