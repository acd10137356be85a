#include <future>

#include "tests/actors/virtual_host.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

using times = std::vector<std::chrono::nanoseconds>;

struct one_timer : virtual_host {
  one_timer() : virtual_host{std::make_shared<sim::machine>(1), "a"} {}

  void record() { fired.push_back(host->steady_now() - start); }

  steady_time start = host->steady_now();
  times fired;
  timer alarm{group, [this] { record(); }};
};

}  // namespace

TEST_CASE_METHOD(one_timer, "a timer fires once, at its deadline, and can be started again") {
  CHECK_FALSE(alarm.is_pending());
  alarm.start_within(10ms);
  advance(9ms);
  CHECK(alarm.is_pending());
  CHECK(fired.empty());
  advance(91ms);
  CHECK_FALSE(alarm.is_pending());
  alarm.start_within(5ms);
  advance(1s);
  CHECK(fired == times{10ms, 105ms});
}

TEST_CASE_METHOD(one_timer, "a timer keeps the earliest of its deadlines") {
  const bool is_queued_first = GENERATE(false, true);
  for (const auto delay : {30ms, 10ms, 20ms}) {
    alarm.start_within(delay);
    if (is_queued_first) advance(0ms);
  }
  advance(1s);
  CHECK(fired == times{10ms});
}

TEST_CASE_METHOD(one_timer, "a timer whose deadline has passed fires at once") {
  advance(1s);
  alarm.start_by(start);
  advance(1ms);
  CHECK(fired == times{1s});
}

TEST_CASE_METHOD(one_timer, "a cancelled timer does not fire, and takes a later deadline") {
  alarm.start_within(10ms);
  advance(5ms);
  alarm.cancel();
  CHECK_FALSE(alarm.is_pending());
  const bool restarts = GENERATE(false, true);
  if (restarts) alarm.start_within(45ms);
  advance(1s);
  CHECK(fired == (restarts ? times{50ms} : times{}));
}

TEST_CASE_METHOD(one_timer, "a destroyed timer does not fire, and lets go of its action") {
  auto held = std::make_shared<int>();
  const std::weak_ptr watched = held;
  std::optional<timer> doomed{std::in_place, group, [this, held = std::move(held)] { record(); }};
  doomed->start_within(10ms);
  advance(1ms);
  doomed.reset();
  advance(1ms);
  CHECK(watched.expired());
  advance(1s);
  CHECK(fired.empty());
}

TEST_CASE_METHOD(one_timer, "a timer's action can start it again") {
  std::optional<timer> ticker;
  ticker.emplace(group, [&] {
    record();
    if (fired.size() < 3) ticker->start_within(10ms);
  });
  ticker->start_within(10ms);
  advance(1s);
  CHECK(fired == times{10ms, 20ms, 30ms});
}

TEST_CASE_METHOD(one_timer, "an action that throws holds up no other timer") {
  timer failing{group, [] { throw std::runtime_error{"no"}; }};
  timer later{group, [this] { record(); }};
  failing.start_within(10ms);
  alarm.start_within(10ms);
  later.start_within(20ms);
  advance(1s);
  CHECK(fired == times{10ms, 20ms});
}

TEST_CASE_METHOD(one_timer, "no timer fires once its group has stopped") {
  alarm.start_within(10ms);
  group.stop_all();
  advance(1s);
  CHECK(fired.empty());
}

TEST_CASE("on the real clock, an early timer overtakes one that is already waiting") {
  const auto host = make_threaded_host();
  spdlog::logger logger{"test"};
  actor_group group{*host, logger};
  std::promise<steady_time> fired;
  timer late{group, [] {}};
  timer early{group, [&] { fired.set_value(host->steady_now()); }};
  const auto due = host->steady_now() + 2ms;
  late.start_within(1h);
  early.start_by(due);
  CHECK(fired.get_future().get() >= due);
  CHECK(late.is_pending());
  group.stop_all();
}
