#include <fmt/format.h>

#include "app/sim/storage/ledger.hpp"
#include "app/sim/storage/scenarios.hpp"

namespace millrace::app {

void exercise_checkpoints(simulation& sim) {
  using namespace std::chrono_literals;
  constexpr std::int64_t entries_under_faults = 60;
  constexpr int entries_afterwards = 60;  // They would make a WAL of about 2 MiB.
  // A simulated writer stops to empty the WAL at 1 MiB, which one commit can overshoot.
  constexpr std::size_t max_wal_bytes = (1024 + 200) << 10;

  ledger entries{sim};
  bool is_done = false;
  sim.start("east", [&](simulation::process& self) {
    const auto& db = self.open(ledger::model(), ledger::settings());
    entries.check(db);
    while (sim.faults_active() && entries.sent() < entries_under_faults) {
      entries.append(db);
      // In a pause the background copies all of the WAL, and the next commit writes over it.
      if (sim.random(2) == 0) sim.sleep(10ms);
      if (sim.random(20) == 0) sim.cut_power();
    }
    while (sim.faults_active()) sim.sleep(100ms);

    for (int i = 0; i < entries_afterwards; ++i) entries.append(db);
    const auto wal_bytes = sim.read_file("ledger.db-wal").value_or("").size();
    sim.check(wal_bytes <= max_wal_bytes, "the WAL stays bounded",
              fmt::format("it has {} bytes", wal_bytes));
    is_done = true;
  });
  sim.eventually("every entry is sent", [&] { return is_done; });
  entries.check_at_end();
  sim.run({.duration = 1500ms, .patience = 30s});
}

}  // namespace millrace::app
