#include "sim/node.hpp"

#include <fmt/format.h>

#include "engine/on_exit.hpp"
#include "engine/posix_file_system.hpp"
#include "engine/storage/log_format.hpp"
#include "sim/file_system.hpp"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_changes_noted = 4;

// From 1 ms up to 2^`most_power` ms, with short spans as likely as long ones.
std::chrono::milliseconds random_span(std::mt19937_64& random, int most_power) {
  const auto most = std::uint64_t{1} << (random() % (most_power + 1));
  return std::chrono::milliseconds{1 + random() % most};
}

std::string summary_of(const log_chunk& logged) {
  auto text = fmt::format("commits up to position {}:", logged.last);
  std::size_t noted = 0;
  for (record_reader reader{logged}; const auto* record = reader.next();) {
    if (noted++ == max_changes_noted) return text + " ...";
    const char sign = record->old_image.empty() ? '+' : record->new_image.empty() ? '-' : '~';
    text += fmt::format(" {}{}/{}", sign, record->collection, record->key);
  }
  return text;
}

}  // namespace

machine::machine(std::uint64_t seed)
    : loop{seed}, faults{seed}, ids{random_stream(seed, 1)}, delays{random_stream(seed, 2)} {}

timestamp machine::now() const {
  if (tells_real_time)
    return std::chrono::floor<timestamp::duration>(std::chrono::system_clock::now());
  return std::chrono::sys_days{std::chrono::year{2020} / 1 / 1} + clock_error +
         std::chrono::duration_cast<timestamp::duration>(loop.elapsed());
}

file_time machine::file_clock() const {
  return now() + loop.elapsed() % timestamp::duration{1};
}

void machine::fill_disk(std::chrono::nanoseconds span) {
  loop.note(fmt::format("FAULT the disk is full for {} ms", span / 1ms));
  full_until = loop.now() + span;
}

void machine::jump_clock(std::chrono::milliseconds by) {
  loop.note(fmt::format("FAULT the clock jumps by {:+} ms", by.count()));
  clock_error += by;
}

node::node(std::shared_ptr<machine> world, std::string name)
    : task_owner{std::move(name)},
      world_{std::move(world)},
      is_process_{true},
      vfs_{*this},
      files_{make_simulated_file_system(*this, vfs_.name())} {}

node::node(std::shared_ptr<machine> world, const char* base_vfs)
    : task_owner{""},
      world_{std::move(world)},
      is_process_{false},
      vfs_{*this, base_vfs},
      files_{make_posix_file_system(vfs_.name())} {}

void node::fill_random(std::span<std::uint8_t> bytes) {
  for (auto& byte : bytes) byte = static_cast<std::uint8_t>(world_->ids());
}

void node::wait(std::unique_lock<std::mutex>& lock, std::condition_variable& /*signal*/,
                const std::function<bool()>& done) {
  const auto& loop = world_->loop;
  if (!wait_until(lock, loop.running() != nullptr ? steady_time::max() : loop.now() + 24h, done))
    throw error{errc::would_deadlock, "the simulation cannot end this wait"};
}

bool node::wait_for(std::unique_lock<std::mutex>& lock, std::condition_variable& /*signal*/,
                    std::chrono::nanoseconds patience, const std::function<bool()>& done) {
  return wait_until(lock, steady_now() + patience, done);
}

// With one thread, `done` needs no lock.
bool node::wait_until(std::unique_lock<std::mutex>& lock, steady_time deadline,
                      const std::function<bool()>& done) {
  if (done()) return true;
  lock.unlock();
  const on_exit relock{[&] { lock.lock(); }};
  return world_->loop.wait(done, deadline);
}

// A process writes little in a run, and must still meet the checkpointer many times.
int node::checkpoint_pages() const {
  return is_process_ ? 64 : actor_host::checkpoint_pages();
}

void node::detach(std::function<void()> work) {
  world_->loop.spawn({this, "thread"},
                     [self = shared_from_this(), work = std::move(work)] { work(); });
}

void node::begin_call() {
  require_alive();
  take_time(is_process_ ? 50us : 0us);
  face_hazards("calling", "the store");
  require_alive();
}

void node::on_crash(const std::function<void()>& close) {
  closers_.push_back(close);
}

void node::close_stores() {
  for (const auto& close : std::exchange(closers_, {})) close();
}

void node::end_message() {
  if (!strikes(fault::actor_crash)) return;
  ++world_->failed_operations;
  world_->loop.note(fmt::format("FAULT the actor {} crashes", world_->loop.running()->name));
  throw std::runtime_error{"a simulated crash"};
}

void node::committed(const log_chunk* logged) {
  if (!is_process_ || !alive()) return;
  if (logged != nullptr) world_->loop.note(summary_of(*logged));
  world_->processes->committed();
}

// Every fault is drawn for every record, and the schedule says which of those strike.
delivery_faults node::faults_for(std::string_view /*consumer*/) {
  if (!is_process_ || !world_->faults.armed()) return {};
  return {.duplicate = 1,
          .reorder = true,
          .delay = {1ms, 200ms},
          .drop_then_redeliver = 1,
          .partial_batch_failure = 1};
}

bool node::fires(delivery_fault drawn, std::string_view consumer, log_position position) {
  constexpr std::array kinds{fault::duplicate, fault::reorder, fault::delay,
                             fault::drop_then_redeliver, fault::partial_batch_failure};
  const auto kind = kinds.at(static_cast<std::size_t>(drawn));
  if (!strikes(kind)) return false;
  world_->loop.note(
      fmt::format("FAULT {} at position {} of {}", name_of(kind), position, consumer));
  return true;
}

// The test's own thread and its checks may use a process's store, and are left in peace.
bool node::exposed() const {
  const auto* task = world_->loop.running();
  return alive() && task != nullptr && !task->observer;
}

std::optional<std::mt19937_64> node::strikes(fault kind) {
  if (!is_process_ || !exposed()) return std::nullopt;
  return world_->faults.strikes(kind);
}

void node::take_time(std::chrono::nanoseconds most) {
  if (exposed()) world_->loop.sleep(most - world_->delays() % (most / 1us + 1) * 1us);
}

void node::face_hazards(std::string_view doing, std::string_view what) {
  if (auto random = strikes(fault::clock_jump)) {
    const auto by = random_span(*random, 27);
    world_->jump_clock((*random)() % 2 == 0 ? by : -by);
  }
  if (strikes(fault::process_crash)) {
    world_->loop.note(fmt::format("FAULT crashes, {} {}", doing, what));
    world_->processes->crash(*this);
  }
  if (const auto random = strikes(fault::power_cut)) {
    world_->loop.note(fmt::format("FAULT the power fails, {} {}", doing, what));
    world_->processes->cut_power(*random);
  }
}

void node::require_alive() const {
  if (!alive()) throw simulation::crashed{};
}

bool node::io_fails(std::string_view doing, std::string_view file) {
  if (!strikes(fault::io_error)) return !alive();
  ++world_->failed_operations;
  world_->loop.note(fmt::format("FAULT an I/O error, {} {}", doing, file));
  return true;
}

bool node::disk_is_full() {
  if (auto random = strikes(fault::disk_full)) world_->fill_disk(random_span(*random, 10));
  if (!world_->is_disk_full()) return false;
  ++world_->failed_operations;
  return true;
}

bool node::sync(std::string_view file, const std::function<void()>& persist) {
  take_time(2ms);
  face_hazards("about to sync", file);
  if (io_fails("syncing", file)) return false;
  persist();
  face_hazards("just after syncing", file);
  return alive();
}

}  // namespace millrace::sim
