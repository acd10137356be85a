#include "sim/event_loop.hpp"

#include <boost/container_hash/hash.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <fmt/format.h>

#include "actors/caf.hpp"
#include "millrace/error.hpp"
#include "sim/fiber.hpp"

namespace millrace::sim {
namespace {

constexpr std::uint64_t max_steps_in_an_instant = 1'000'000;

task_owner* owner_of(caf::resumable* job) {
  auto* member = dynamic_cast<membership*>(job);
  return member != nullptr ? static_cast<task_owner*>(&member->member_of.host()) : nullptr;
}

bool is_dead(const task_owner* owner) {
  return owner != nullptr && !owner->alive();
}

}  // namespace

struct event_loop::actors {
  static caf::actor_system_config& configured(caf::actor_system_config& config) {
    config.set("scheduler.policy", caf::atom("testing"));
    return config;
  }

  caf::actor_system_config config;
  caf::actor_system system{configured(config)};
  caf::scheduler::test_coordinator& coordinator =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.scheduler());
};

struct event_loop::runner {
  task what;
  std::unique_ptr<fiber> stack;
  const std::function<bool()>* done = nullptr;  // Null until it first waits.
  steady_time deadline = steady_time::max();
};

event_loop::event_loop(std::uint64_t seed)
    : random_{seed}, actors_{std::make_unique<actors>()}, start_{now()} {
  actors_->coordinator.run();  // CAF's own actors.
}

event_loop::~event_loop() = default;

caf::actor_system& event_loop::system() {
  return actors_->system;
}

steady_time event_loop::now() const {
  return actors_->coordinator.clock().current_time;
}

const event_loop::task* event_loop::running() const {
  return running_ != nullptr ? &running_->what : nullptr;
}

void event_loop::spawn(task what, std::function<void()> work) {
  ++spawned_;
  waiting_.push_back(make_runner(std::move(what), [this, work = std::move(work)]() mutable {
    std::exchange(work, nullptr)();  // Releasing what it holds is part of the task, and may wait.
    --spawned_;
  }));
}

bool event_loop::wait(const std::function<bool()>& done, steady_time deadline) {
  if (running_ == nullptr) return run_until(done, deadline);
  running_->done = &done;
  running_->deadline = deadline;
  running_->stack->suspend();
  return done();
}

void event_loop::sleep(std::chrono::nanoseconds span) {
  const auto* owner = running_ != nullptr ? running_->what.owner : nullptr;
  wait([owner] { return is_dead(owner); }, now() + span);
}

bool event_loop::run_until(const std::function<bool()>& done, steady_time deadline) {
  for (std::uint64_t busy = 0; !done();) {
    if (++busy > max_steps_in_an_instant)
      throw error{errc::would_deadlock, "the simulation is busy for ever; let the loop sleep"};
    if (step()) continue;
    if (!pass_time(deadline)) return false;
    busy = 0;
  }
  return true;
}

bool event_loop::step() {
  auto next = take_next();
  if (!next) return false;
  const auto& [owner, name, observer] = next->what;
  const auto line = trace_.size();
  const bool in_process = owner != nullptr && !owner->name().empty();
  trace_.push_back(fmt::format("{} {}{}{}", elapsed() / std::chrono::microseconds{1},
                               in_process ? std::string_view{owner->name()} : "",
                               in_process ? "/" : "", name));
  ++steps_;
  digest_ = 0;
  running_ = next.get();
  auto* const outer = environment::set_simulated_caller(in_process ? owner : nullptr);
  next->stack->resume();
  environment::set_simulated_caller(outer);
  running_ = nullptr;
  if (digest_ != 0) trace_[line] += fmt::format(" wrote {:016x}", digest_);

  if (next->stack->idle())
    idle_.push_back(std::move(next->stack));
  else
    waiting_.push_back(std::move(next));
  if (after_step) after_step();
  return true;
}

// A crashed process unwinds before anything else runs, so nothing that it does comes late.
std::unique_ptr<event_loop::runner> event_loop::take_next() {
  const auto& jobs = actors_->coordinator.jobs;
  for (std::size_t i = 0; i < jobs.size(); ++i)
    if (is_dead(owner_of(jobs[i]))) return take_actor(i);
  std::vector<std::size_t> ready;
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    const auto& one = *waiting_[i];
    if (one.done != nullptr && one.deadline > now() && !(*one.done)()) continue;
    if (is_dead(one.what.owner)) return take_waiting(i);
    ready.push_back(i);
  }
  for (const auto i : ready)
    if (waiting_[i]->what.observer) return take_waiting(i);
  if (jobs.empty() && ready.empty()) return nullptr;
  const auto pick = random_() % (jobs.size() + ready.size());
  return pick < jobs.size() ? take_actor(pick) : take_waiting(ready[pick - jobs.size()]);
}

std::unique_ptr<event_loop::runner> event_loop::take_waiting(std::size_t index) {
  auto next = std::move(waiting_[index]);
  waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(index));
  return next;
}

std::unique_ptr<event_loop::runner> event_loop::take_actor(std::size_t index) {
  auto& coordinator = actors_->coordinator;
  std::swap(coordinator.jobs.front(), coordinator.jobs[index]);
  auto& next = coordinator.next_job<caf::scheduled_actor>();
  return make_runner({owner_of(&next), fmt::format("{}#{}", next.name(), next.id())},
                     [&coordinator] { coordinator.try_run_once(); });
}

std::unique_ptr<event_loop::runner> event_loop::make_runner(task what, std::function<void()> work) {
  if (idle_.empty()) idle_.push_back(std::make_unique<fiber>());
  auto made = std::make_unique<runner>(runner{std::move(what), std::move(idle_.back())});
  idle_.pop_back();
  made->stack->assign(std::move(work));
  return made;
}

// Moves to the next timer or deadline. Returns false if there is none by `limit`.
bool event_loop::pass_time(steady_time limit) {
  auto& clock = actors_->coordinator.clock();
  auto next = clock.schedule().empty() ? steady_time::max() : clock.schedule().begin()->first;
  for (const auto& one : waiting_) next = std::min(next, one->deadline);
  if (std::min(next, limit) == steady_time::max()) return false;
  clock.current_time = std::max(now(), std::min(next, limit));
  if (next > limit) return false;
  clock.advance_time({});
  return true;
}

void event_loop::note(std::string_view text) {
  const auto* owner = running_ != nullptr ? running_->what.owner : nullptr;
  const auto micros = elapsed() / std::chrono::microseconds{1};
  events_.push_back(fmt::format("{:4}.{:06} {:10} {}", micros / 1'000'000, micros % 1'000'000,
                                owner != nullptr ? std::string_view{owner->name()} : "", text));
  trace_.push_back(events_.back());
}

void event_loop::digest(std::string_view bytes) {
  boost::hash_combine(digest_, std::hash<std::string_view>{}(bytes));
}

}  // namespace millrace::sim
