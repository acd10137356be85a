#include "actors/notifier.hpp"

#include <future>

#include "millrace/simulation.hpp"
#include "tests/actors/virtual_host.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

// The calls for any commit, for a foreign commit, and for foreign jobs.
using call_counts = std::array<int, 3>;

// A store's notifier, with a listener for each topic.
struct listening_store : virtual_host {
  listening_store(std::shared_ptr<sim::machine> world, std::string name)
      : virtual_host{std::move(world), std::move(name)} {
    for (const auto wanted : {topic::any_commit, topic::foreign_commit, topic::foreign_jobs})
      listeners.push_back(
          commits.listen(wanted, [&count = calls.at(listeners.size())] { ++count; }));
  }
  listening_store(const listening_store&) = delete;
  listening_store& operator=(const listening_store&) = delete;

  ~listening_store() {
    commits.close();
    group.stop_all();
  }

  call_counts take_calls() { return std::exchange(calls, {}); }

  notifier commits{group, "shop.db"};
  call_counts calls{};
  std::vector<notifier::listener> listeners;
};

struct two_stores {
  two_stores() {
    settle();
    REQUIRE(first.take_calls() == call_counts{1, 1, 1});  // Each listener is called at the start.
    REQUIRE(second.take_calls() == call_counts{1, 1, 1});
  }

  // Far less than the interval of either poll.
  void settle() const { first.advance(10ms); }

  std::shared_ptr<sim::machine> world = std::make_shared<sim::machine>(1);
  listening_store first{world, "first"};
  listening_store second{world, "second"};
};

}  // namespace

TEST_CASE_METHOD(two_stores, "a commit reaches the listeners of the topics that it concerns") {
  first.commits.committed(false);
  settle();
  CHECK(first.take_calls() == call_counts{1, 0, 0});
  CHECK(second.take_calls() == call_counts{1, 1, 0});

  second.commits.committed(true);
  settle();
  CHECK(first.take_calls() == call_counts{1, 1, 1});
  CHECK(second.take_calls() == call_counts{1, 0, 0});
}

TEST_CASE_METHOD(two_stores, "commits that are close together give one call") {
  for (int i = 0; i < 100; ++i) first.commits.committed(i == 50);
  settle();
  CHECK(first.take_calls() == call_counts{1, 0, 0});
  CHECK(second.take_calls() == call_counts{1, 1, 1});
}

TEST_CASE_METHOD(two_stores, "a listener that is dropped is called no more") {
  second.listeners.at(1) = nullptr;
  first.commits.committed(true);
  settle();
  CHECK(second.take_calls() == call_counts{1, 0, 1});
}

TEST_CASE_METHOD(two_stores, "listeners are called every second, in case a signal was lost") {
  first.advance(900ms);
  CHECK(second.take_calls() == call_counts{});
  first.advance(2200ms);
  CHECK(second.take_calls() == call_counts{3, 3, 3});
}

TEST_CASE("the signal beside a real file tells each store of the others' commits") {
  const temp_dir dir;
  write_file(dir / "a.db", "");
  const auto host = make_threaded_host();
  const auto first = host->open_signal(dir / "a.db");
  const auto second = host->open_signal(dir / "a.db");
  REQUIRE((first && second));
  CHECK(exists(dir / "a.db-bell"));

  for (const bool changed_jobs : {false, true, false}) {
    auto waiting = std::async(std::launch::async, [&] { return second->wait(); });
    first->raise(changed_jobs);
    const auto heard = waiting.get();
    CHECK(heard.committed);
    CHECK(heard.changed_jobs == changed_jobs);
  }

  // The first store's own changes to jobs are not reported back to it.
  second->raise(false);
  CHECK_FALSE(first->wait().changed_jobs);

  auto waiting = std::async(std::launch::async, [&] { return first->wait(); });
  first->interrupt();
  CHECK_FALSE(waiting.get().committed);
}

TEST_CASE("a subscription hears of another process's write without waiting for a poll") {
  const simulation sim{GENERATE(1U, 2U, 3U)};
  std::optional<timestamp> written;
  std::optional<timestamp> heard;
  sim.start("reader", [&](simulation::process& self) {
    const auto& db = self.open(shop_model(), {.capture = true});
    self.keep(db.subscribe([&](std::span<const change>) { heard = sim.now(); }));
  });
  sim.advance(1300ms);
  sim.start("writer", [&](simulation::process& self) {
    self.open(shop_model()).collection("notes").insert(1);
    written = sim.now();
  });
  sim.advance(2s);
  sim.stop();
  CHECK(heard.value() - written.value() < 20ms);
}
