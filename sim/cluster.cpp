#include "sim/cluster.hpp"

#include <fmt/format.h>

#include "actors/store_parts.hpp"

namespace millrace::sim {
namespace {

constexpr std::uint64_t max_downtime_ms = 500;

}  // namespace

class cluster::life final : public simulation::process, public std::enable_shared_from_this<life> {
public:
  life(cluster& all, const slot& process)
      : all_{all},
        host_{std::make_shared<node>(all.world_, process.name)},
        restarts_{process.lives},
        failed_operations_{all.world_->failed_operations} {}

  store& open(const json::value& model, options settings) override {
    host_->begin_call();
    if (settings.path.empty()) settings.path = "store.db";
    store opened{open_parts(host_, model, settings)};
    host_->require_alive();
    return stores_.emplace_back(std::move(opened));
  }

  void spawn(std::string name, std::function<void()> work) override {
    run({host_.get(), std::move(name)}, std::move(work), [] {});
  }

  const std::string& name() const override { return host_->name(); }
  int restarts() const override { return restarts_; }

  node& host() const { return *host_; }
  const store* first_store() const { return stores_.empty() ? nullptr : &stores_.front(); }

  void run(event_loop::task what, std::function<void()> work, std::function<void()> done) {
    ++tasks_;
    all_.world_->loop.spawn(std::move(what), [self = shared_from_this(), work = std::move(work),
                                              done = std::move(done)]() mutable {
      try {
        if (self->host_->alive()) work();
      } catch (...) {
        if (self->host_->alive()) self->escaped(std::current_exception());
      }
      work = nullptr;
      done();
      --self->tasks_;
    });
  }

  // The disk is out of its reach from here on, so the destructors can change nothing.
  void end() {
    host_->kill();
    all_.world_->loop.spawn({host_.get(), "unwind"}, [self = shared_from_this()] {
      self->host_->close_stores();
      self->host_->world().loop.wait([&] { return self->tasks_ == 0; });
      while (!self->kept_.empty()) self->kept_.pop_back();
      self->stores_.clear();
    });
  }

private:
  void hold(std::shared_ptr<void> value) override { kept_.push_back(std::move(value)); }

  // A real process would exit, and its supervisor start it again.
  void escaped(const std::exception_ptr& failure) {
    if (!simulation::is_transient(failure) || all_.world_->failed_operations == failed_operations_)
      return all_.tell_.failed("no exception escapes a process", message_of(failure));
    all_.world_->loop.note("exits: " + message_of(failure));
    all_.crash(*host_);
  }

  cluster& all_;
  std::shared_ptr<node> host_;
  int restarts_;
  std::uint64_t failed_operations_;  // When it started.
  std::size_t tasks_ = 0;
  std::deque<store> stores_;
  std::vector<std::shared_ptr<void>> kept_;
};

cluster::cluster(std::shared_ptr<machine> world, callbacks tell)
    : world_{std::move(world)}, tell_{std::move(tell)} {
  world_->processes = this;
}

void cluster::start(std::string name, start_up code) {
  if (stopped_) throw error{errc::closed, "the simulation has stopped; make another"};
  if (name.empty() || std::ranges::find(slots_, name, &slot::name) != slots_.end())
    throw error{errc::bad_option, "give each simulated process a name of its own"};
  boot(slots_.emplace_back(slot{std::move(name), std::move(code)}));
}

void cluster::boot(slot& process) {
  process.current = std::make_shared<life>(*this, process);
  ++process.lives;
  process.current->spawn("main", [this, &process, &self = *process.current] {
    world_->loop.note(self.restarts() == 0 ? "starts" : "starts again");
    process.code(self);
  });
}

void cluster::end(slot& process) {
  if (!process.current) return;
  std::exchange(process.current, nullptr)->end();
  world_->loop.spawn({nullptr, "supervisor"}, [this, &process] {
    auto& loop = world_->loop;
    const std::chrono::milliseconds downtime{1 + world_->delays() % max_downtime_ms};
    if (!loop.wait([this] { return stopped_; }, loop.now() + downtime)) boot(process);
  });
}

void cluster::crash(std::string_view name) {
  const auto found = std::ranges::find(slots_, name, &slot::name);
  if (found == slots_.end())
    throw error{errc::bad_option, fmt::format("no simulated process is named \"{}\"", name)};
  end(*found);
}

void cluster::crash(const task_owner& victim) {
  crash(victim.name());
}

void cluster::cut_power(std::mt19937_64 random) {
  for (auto& process : slots_) end(process);
  world_->files.cut_power(random);
}

bool cluster::all_up() const {
  return std::ranges::all_of(slots_, [](const slot& one) { return one.current != nullptr; });
}

bool cluster::observe(std::function<void(const store&)> look, std::function<void()> done) {
  const auto first = slots_.empty() ? nullptr : slots_.front().current;
  const auto* opened = first ? first->first_store() : nullptr;
  if (opened == nullptr) return false;
  first->run(
      {&first->host(), "check", true}, [look = std::move(look), opened] { look(*opened); },
      std::move(done));
  return true;
}

void cluster::stop() {
  stopped_ = true;
  for (auto& process : slots_) end(process);
}

}  // namespace millrace::sim
