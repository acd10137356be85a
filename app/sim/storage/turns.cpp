#include "app/sim/storage/ledger.hpp"
#include "app/sim/storage/scenarios.hpp"

namespace millrace::app {

void exercise_turns(simulation& sim) {
  using namespace std::chrono_literals;
  constexpr std::int64_t entry_budget = 60;
  constexpr int max_overtaken = 2;  // A writer that has only just asked may not be in line yet.

  ledger entries{sim};
  // While a process waits for the lock: how many transactions the other has begun meanwhile.
  std::array<std::weak_ptr<int>, 2> overtaken;
  const auto write = [&](const store& db, std::size_t me) {
    auto waiting = std::make_shared<int>(0);
    overtaken.at(me) = waiting;
    entries.append(db, 1, [&] {
      waiting.reset();
      if (const auto times = overtaken.at(1 - me).lock())
        sim.check(++*times <= max_overtaken, "processes take turns to write");
      sim.sleep(3ms);
    });
  };

  for (const std::size_t me : {0, 1})
    sim.start(me == 0 ? "east" : "west", [&, me](simulation::process& self) {
      const auto& db = self.open(ledger::model(), ledger::settings());
      entries.check(db);
      while (entries.sent() < entry_budget) write(db, me);
    });
  sim.eventually("every entry is sent", [&] { return entries.sent() == entry_budget; });
  entries.check_at_end();
  sim.run({.duration = 1s, .patience = 30s});
}

}  // namespace millrace::app
