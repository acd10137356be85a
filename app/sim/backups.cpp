#include <fmt/format.h>

#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

// Backs the store up amid the other workloads' traffic. The copy is judged as any other read is.
class online_backup final : public workload {
public:
  explicit online_backup(rig& shared) : rig_{shared} {}

  void start(simulation::process& self, const store& db) override {
    if (self.name() != rig::first_process) return;
    self.spawn("backup", [this, &db, path = fmt::format("backup-{}.db", self.restarts())] {
      rig_.pause(600ms);
      if (rig_.sim.faults_active()) rig::attempt([&] { back_up(db, path); });
    });
  }

private:
  void back_up(const store& db, const std::string& path) {
    const auto reading = rig_.past.begin_read();
    db.backup(path);
    const auto copy = store::open(rig_.model(), {.path = path, .read_only = true});
    rig_.past.saw(reading, "reading a backup", copy.collection("accounts").all().to_array(),
                  [](const accounts& state) { return json::array(state.begin(), state.end()); });
  }

  rig& rig_;
};

}  // namespace

std::unique_ptr<workload> backup_workload(rig& shared) {
  return std::make_unique<online_backup>(shared);
}

}  // namespace millrace::app
