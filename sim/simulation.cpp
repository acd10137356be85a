#include "millrace/simulation.hpp"

#include <boost/container_hash/hash.hpp>
#include <fmt/format.h>

#include "actors/store_parts.hpp"
#include "sim/cluster.hpp"

namespace millrace {

using namespace std::chrono_literals;

// The checks, and the phases of a run.
class simulation::impl {
public:
  struct property {
    std::string name;
    std::function<bool()> plain;  // One of these two is set.
    std::function<bool(const store&)> of_store;
  };

  impl(const run_plan& wanted, const char* vfs)
      : plan{wanted},
        world{std::make_shared<sim::machine>(wanted.seed)},
        own_host{std::make_shared<sim::node>(world, vfs)},
        processes{world,
                  {[this](auto name, auto why) { fail(name, why); }, [this] { stale_ = true; }}},
        random{sim::random_stream(wanted.seed, 3)} {
    loop.after_step = [this] { check_invariants(); };
  }

  /// The process of the code that is calling, or the test's own host.
  sim::node& caller() const {
    const auto* task = loop.running();
    return task != nullptr && task->owner != nullptr ? static_cast<sim::node&>(*task->owner)
                                                     : *own_host;
  }

  void fail(std::string_view name, std::string_view why) {
    if (failed()) return;
    broken = name.empty() ? "a check" : name;
    detail = why;
    loop.note("BROKEN " + broken);
  }

  bool failed() const { return !broken.empty(); }

  void run(const run_options& settings) {
    if (!plan.duration) plan.duration = settings.duration;
    world->faults.arm(plan.faults.value_or(sim::draw_faults(plan.seed, settings.faults)));
    run_for(*plan.duration);
    world->faults.disarm();
    world->full_until = {};
    if (!failed()) loop.note("faults stop");
    deadline_ = loop.now() + settings.patience;
    loop.wait([&] { return failed() || processes.all_up(); }, deadline_);
    for (std::size_t i = 0; i < goals.size() && !failed(); ++i) await(goals[i]);
  }

  void end_processes() {
    loop.after_step = nullptr;
    world->faults.disarm();
    if (!ended_at) ended_at = loop.elapsed();
    processes.stop();
    try {
      if (loop.wait([&] { return loop.spawned() == 0; }, loop.now() + 1min)) return;
    } catch (const error& busy) {
      return fail("a crashed process unwinds", busy.reason());
    }
    fail("a crashed process unwinds", "its code still waits; let simulation::crashed pass");
  }

  run_plan plan;
  std::shared_ptr<sim::machine> world;
  sim::event_loop& loop = world->loop;
  std::shared_ptr<sim::node> own_host;
  sim::cluster processes;
  std::mt19937_64 random;

  std::deque<property> invariants;
  std::deque<property> goals;
  std::string broken;
  std::string detail;
  std::optional<std::chrono::nanoseconds> ended_at;

private:
  void run_for(std::chrono::nanoseconds span) {
    loop.wait([&] { return failed(); }, loop.now() + span);
  }

  // Nothing if a fault, or a crash, kept the check from finding out.
  std::optional<bool> evaluate(const property& check, const store* opened) {
    try {
      return opened != nullptr ? check.of_store(*opened) : check.plain();
    } catch (...) {
      obstacle_ = message_of(std::current_exception());
      const bool excused = is_transient(std::current_exception()) && world->failed_operations > 0;
      if (caller().alive() && !excused) fail(check.name, obstacle_);
      return std::nullopt;
    }
  }

  void check_invariants(const store* opened) {
    for (const auto& check : invariants)
      if ((opened != nullptr) == bool{check.of_store} && evaluate(check, opened) == false)
        fail(check.name, "");
  }

  void check_invariants() {
    if (invariants.empty() || failed() || std::exchange(checking_, true)) return;
    check_invariants(nullptr);  // It may wait, and so run further steps.
    checking_ = false;
    if (!stale_ || observing_ ||
        std::ranges::all_of(invariants, [](auto& one) { return bool{one.plain}; }))
      return;
    observing_ = processes.observe([this](const store& opened) { check_invariants(&opened); },
                                   [this] { observing_ = false; });
    stale_ = !observing_;
  }

  bool holds_now(const property& goal) {
    if (goal.plain) return evaluate(goal, nullptr).value_or(false);
    struct outcome {
      bool done = false;
      bool holds = false;
    };
    const auto result = std::make_shared<outcome>();  // The check may outlast the deadline.
    obstacle_ = "the first process has no store open";
    const auto look = [this, &goal, result](const store& opened) {
      obstacle_ = "";
      result->holds = evaluate(goal, &opened).value_or(false);
    };
    if (processes.observe(look, [result] { result->done = true; }))
      loop.wait([&] { return failed() || result->done; }, deadline_);
    return result->holds;
  }

  void await(const property& goal) {
    obstacle_ = "";
    for (auto pause = 50ms; !failed() && !holds_now(goal); pause = std::min(2 * pause, 5000ms)) {
      if (loop.now() >= deadline_)
        return fail(goal.name, "it never came true" + (obstacle_.empty() ? "" : ": " + obstacle_));
      run_for(pause);
    }
  }

  bool checking_ = false;
  bool observing_ = false;
  bool stale_ = false;  // Whether a commit has yet to be checked.
  steady_time deadline_;
  std::string obstacle_;
};

simulation::simulation(std::uint64_t seed, const char* vfs) : simulation{run_plan{seed}, vfs} {}

simulation::simulation(const run_plan& plan, const char* vfs)
    : impl_{std::make_unique<impl>(plan, vfs)} {}

simulation::~simulation() {
  if (!impl_->ended_at) impl_->end_processes();
}

void simulation::start(std::string name, std::function<void(process&)> start_up) const {
  impl_->processes.start(std::move(name), std::move(start_up));
}

void simulation::send_request(const std::string& service) const {
  auto& caller = impl_->caller();
  caller.take_time(5ms);
  caller.face_hazards("about to call", service);
  caller.require_alive();
  if (!caller.strikes(fault::service_down)) return note("calls " + service);
  ++impl_->world->failed_operations;
  note("FAULT cannot reach " + service);
  throw service_failure{"cannot reach " + service};
}

void simulation::await_reply(const std::string& service) const {
  auto& caller = impl_->caller();
  caller.take_time(5ms);
  caller.face_hazards("awaiting the reply of", service);
  caller.require_alive();
  if (!caller.strikes(fault::reply_lost)) return;
  ++impl_->world->failed_operations;
  note("FAULT loses the reply of " + service);
  throw service_failure{"no reply from " + service};
}

void simulation::always(std::string name, std::function<bool()> holds) const {
  impl_->invariants.push_back({std::move(name), std::move(holds)});
}

void simulation::always(std::string name, std::function<bool(const store&)> holds) const {
  impl_->invariants.push_back({std::move(name), nullptr, std::move(holds)});
}

void simulation::eventually(std::string name, std::function<bool()> holds) const {
  impl_->goals.push_back({std::move(name), std::move(holds)});
}

void simulation::eventually(std::string name, std::function<bool(const store&)> holds) const {
  impl_->goals.push_back({std::move(name), nullptr, std::move(holds)});
}

void simulation::run(const run_options& settings) const {
  if (impl_->ended_at) throw error{errc::closed, "the simulation has stopped; make another"};
  for (const auto span : {settings.duration, settings.patience})
    if (span < 0ms || span > std::chrono::years{100})
      throw error{errc::bad_option, "a run's duration and patience must be from 0 to 100 years"};
  try {
    impl_->run(settings);
  } catch (const error& busy) {
    impl_->fail("time passes", busy.reason());
  }
  stop();
}

void simulation::stop() const {
  if (!impl_->ended_at) impl_->end_processes();
  if (!impl_->failed()) return;
  const auto failed = report();
  throw error{errc::check_failed, failed.describe() + "replay: " + failed.plan.to_string()};
}

timestamp simulation::now() const {
  return impl_->world->now();
}

std::uint64_t simulation::random(std::uint64_t bound) const {
  if (bound == 0) throw error{errc::bad_option, "no number is below 0; pass a bound of 1 or more"};
  return impl_->random() % bound;
}

void simulation::sleep(std::chrono::nanoseconds span) const {
  auto& caller = impl_->caller();
  caller.require_alive();
  advance(span);
  caller.face_hazards("waking from", "a sleep");
  caller.require_alive();
}

bool simulation::faults_active() const {
  return impl_->world->faults.armed();
}

// What a process sees while it unwinds never happened.
void simulation::check(bool holds, std::string_view name, std::string_view detail) const {
  if (!holds && impl_->caller().alive()) impl_->fail(name, detail);
}

bool simulation::is_transient(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& coded) {
    constexpr std::array codes{errc::database, errc::outcome_unknown, errc::view_behind,
                               errc::queue_timeout, errc::timeout};
    return std::ranges::find(codes, coded.code()) != codes.end();
  } catch (const service_failure&) {
    return true;
  } catch (...) {
    return false;
  }
}

void simulation::note(std::string_view text) const {
  if (impl_->caller().alive()) impl_->loop.note(text);
}

store simulation::open(const json::value& model, const options& settings) const {
  return store{std::make_shared<store_parts>(impl_->own_host, model, settings)};
}

void simulation::advance(std::chrono::nanoseconds span) const {
  impl_->loop.sleep(std::clamp<std::chrono::nanoseconds>(span, 0ns, std::chrono::years{100}));
}

void simulation::crash(std::string_view name) const {
  impl_->processes.crash(name);
  impl_->loop.note(fmt::format("FAULT {} is crashed", name));
}

void simulation::cut_power() const {
  impl_->loop.note("FAULT the power fails");
  impl_->processes.cut_power(std::mt19937_64{impl_->world->delays()});
}

void simulation::fill_disk(std::chrono::nanoseconds span) const {
  impl_->world->fill_disk(span);
}

void simulation::jump_clock(std::chrono::milliseconds by) const {
  impl_->world->jump_clock(by);
}

std::optional<std::string> simulation::read_file(const std::filesystem::path& file) const {
  impl_->caller().require_alive();
  const auto found = impl_->world->files.find(file);
  if (!found) return std::nullopt;
  return std::string{found->bytes()};
}

void simulation::write_file(const std::filesystem::path& file, std::string_view bytes) const {
  impl_->caller().require_alive();
  const auto now = impl_->world->file_clock();
  const auto written = impl_->world->files.find_or_create(file, now);
  written->resize(0, now);
  written->write(0, bytes, now);
  written->sync();
}

void simulation::remove_file(const std::filesystem::path& file) const {
  impl_->caller().require_alive();
  impl_->world->files.remove(file);
}

const std::vector<std::string>& simulation::trace() const {
  return impl_->loop.trace();
}

run_report simulation::report() const {
  const auto& loop = impl_->loop;
  run_report all{.plan = impl_->plan,
                 .broken = impl_->broken,
                 .detail = impl_->detail,
                 .trace_hash = boost::hash_value(loop.trace()),
                 .steps = loop.steps(),
                 .virtual_time = std::chrono::duration_cast<std::chrono::milliseconds>(
                     impl_->ended_at.value_or(loop.elapsed())),
                 .events = loop.events()};
  const auto& struck = impl_->world->faults.struck();
  if (all.plan.duration) all.plan.faults = struck;
  for (const auto& one : struck) ++all.faults[one.kind];
  return all;
}

}  // namespace millrace
