#include <set>

#include "millrace/catch2.hpp"
#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t order_count = 12;

// Two processes run one consumer, which leaves a note for each order but the poisoned one.
void take_notes(simulation& sim) {
  const options settings{
      .consumers = {
          {"audit", {.from = {"orders"}, .shard_count = 2, .batch_size = 3, .lease = 1s}}}};
  const auto handler = [&](record_batch& batch) {
    sim.sleep(std::chrono::milliseconds{sim.random(20)});
    for (const auto& record : batch) {
      if (record.key == "7") throw std::runtime_error{"poison"};
      batch.stage(record, op::insert{"notes", record.key});
    }
  };
  std::size_t written = 0;
  sim.start("shop", [&](simulation::process& self) {
    const auto& db = self.open(shop_model(), settings);
    self.keep(db.consumer("audit").start(handler));
    for (; written < order_count; ++written) {
      db.collection("orders").put(order(std::to_string(written)));
      sim.sleep(std::chrono::milliseconds{sim.random(3) * 50});
    }
  });
  sim.start("worker", [&](simulation::process& self) {
    self.keep(self.open(shop_model(), settings).consumer("audit").start(handler));
  });
  sim.eventually("every order is settled", [&](const store& db) {
    return written == order_count && db.consumer("audit").status().lag == 0;
  });
  sim.eventually("each has one note, or is the one dead letter", [](const store& db) {
    std::multiset<std::string> keys;
    for (const auto& note : db.collection("notes").all()) keys.insert(to_json(note));
    const auto dead = db.consumer("audit").dead_letters();
    return keys.size() == order_count - 1 && std::ranges::adjacent_find(keys) == keys.end() &&
           dead.size() == 1 && dead[0].record.key == "7";
  });
  sim.run({.duration = 1s});
}

TEST_CASE("staged writes happen exactly once through crashes, power cuts and a failing disk") {
  const auto struck = sweep(take_notes, 25);
  CHECK((struck.contains(fault::process_crash) && struck.contains(fault::actor_crash)));
}

}  // namespace
}  // namespace millrace::test
