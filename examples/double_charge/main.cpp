// The simulator finds a handler that charges a card twice, and passes it once it is idempotent.
#include <iostream>
#include <set>

#include <millrace/millrace.hpp>
#include <millrace/simulation.hpp>

using namespace millrace;
using namespace std::chrono_literals;

namespace {

constexpr int order_count = 5;
constexpr std::uint64_t seeds = 50;

void run_shop(simulation& sim, bool sends_key) {
  // A payment provider. Like a real one, it ignores a request whose key it has seen.
  std::map<int, int> charges;
  std::set<std::string> seen;
  const auto charge = sim.service("bank", [&](int order, const std::string& key) {
    if (key.empty() || seen.insert(key).second) ++charges[order];
  });

  sim.start("shop", [&](simulation::process& self) {
    const auto& db = self.open(parse_json(R"({"$model": "0.1", "collections": {
                                                "orders": {"key": "/id", "schema": {}}}})"),
                               {.jobs = {{"charge", {{.max_attempts = 20, .lease = 1s}}}}});
    self.keep(db.jobs().work<int>("charge", [&](job& current, int order) {
      charge(order, sends_key ? current.idempotency_key() : "");
    }));
    for (int order = 1; order <= order_count; ++order)
      db.transaction([&] {
        if (db.collection("orders").insert_if_absent({{"id", order}}))
          db.jobs().enqueue("charge", order);
      });
  });

  sim.always("no card is charged twice", [&] {
    return std::ranges::all_of(charges, [](const auto& order) { return order.second == 1; });
  });
  sim.eventually("every job is done", [](const store& db) {
    return db.jobs().list({.state = job_state::done}).size() == order_count;
  });
  sim.eventually("every order is charged", [&] { return charges.size() == order_count; });
  sim.run({.faults = {fault::process_crash}});
}

std::optional<run_report> first_failure(const scenario& test) {
  for (std::uint64_t seed = 1; seed <= seeds; ++seed)
    if (auto run = simulate(test, {seed}); !run.ok()) return shrink(test, std::move(run));
  return std::nullopt;
}

}  // namespace

int main() {
  const auto careless = first_failure([](simulation& sim) { run_shop(sim, false); });
  std::cout << "Without the idempotency key:\n"
            << (careless ? careless->describe() : "every seed passes\n");
  const auto careful = first_failure([](simulation& sim) { run_shop(sim, true); });
  std::cout << "\nWith it: " << (careful ? careful->describe() : "every seed passes\n");
  return careless && careless->broken == "no card is charged twice" && !careful ? 0 : 1;
}
