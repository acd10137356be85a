#include <millrace/catch2.hpp>

using namespace millrace;

// A consumer charges each order's card. With `keyed`, it sends a key by which the bank knows a
// repeat.
scenario billing(bool keyed) {
  return [keyed](simulation& sim) {
    std::map<std::string, int> charges;  // The bank's own books, which no crash touches.
    const auto charge = sim.service("the bank", [&](const std::string& order, bool has_key) {
      if (!has_key || !charges.contains(order)) ++charges[order];
      sim.check(charges[order] == 1, "nobody pays twice", order);
    });

    sim.start("shop", [&](simulation::process& self) {  // This runs again after each crash.
      const auto model = parse_json(R"({"$model": "0.1", "collections": {
          "orders": {"key": "/id", "schema": {"type": "object"}}}})");
      const auto& db = self.open(model, {.consumers = {{"billing", {.max_retries = {}}}}});
      self.keep(db.consumer("billing").start([&](record_batch& batch) {
        for (const auto& order : batch) charge(to_json(order.key), keyed);
      }));
      for (const auto* id : {"a", "b", "c"}) db.collection("orders").put({{"id", id}});
    });

    sim.eventually("every order is paid", [&] { return charges.size() == 3; });
    sim.run();
  };
}

TEST_CASE("each order is charged once, whatever goes wrong") {
  sweep(billing(true), 25);
}

TEST_CASE("without the key, one fault is enough to charge twice") {
  run_report run;
  for (std::uint64_t seed = 1; run.ok() && seed <= 25; ++seed)
    run = simulate(billing(false), {seed});
  run = shrink(billing(false), run);
  INFO(run.describe());
  REQUIRE(run.broken == "nobody pays twice");
  CHECK(run.plan.faults->size() == 1);
}
