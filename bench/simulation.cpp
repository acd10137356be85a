// How fast virtual time passes for a small service: a write a second, a view and a consumer.
#include "millrace/simulation.hpp"

#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

void steady_shop(simulation& sim) {
  const options settings{.views = {{"n", {{{"$count", "$.orders[*]"}}}}},
                         .consumers = {{"audit", {}}}};
  const auto orders = make_orders(600);
  std::size_t written = 0;
  sim.start("shop", [&](simulation::process& self) {
    const auto& db = self.open(order_model(), settings);
    self.keep(db.consumer("audit").start([](record_batch&) {}));
    for (; written < orders.size(); ++written) {
      db.collection("orders").put(orders[written]);
      sim.sleep(1s);
    }
  });
  sim.eventually("every order is counted and consumed", [&](const store& db) {
    return db.view("n").rows() == json::array{orders.size()} &&
           db.consumer("audit").status().lag == 0;
  });
  sim.run({.duration = 10min});
}

const cell simulated{"simulation", "", [](const options&) -> json::object {
                       std::chrono::duration<double> passed{};
                       std::uint64_t steps = 0;
                       const auto start = clock::now();
                       for (std::uint64_t seed = 1; seed <= 5; ++seed) {
                         const auto run = simulate(steady_shop, {seed});
                         verify(run.ok(), "this run passes: " + run.describe());
                         passed += run.virtual_time;
                         steps += run.steps;
                       }
                       const auto took = seconds_since(start);
                       return {{"virtual_s_per_s", passed.count() / took},
                               {"steps_per_s", static_cast<double>(steps) / took}};
                     }};

}  // namespace
}  // namespace millrace::bench
