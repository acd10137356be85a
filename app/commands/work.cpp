#include "app/commands/work.hpp"

#include <atomic>
#include <thread>

#include "app/commands/command_runner.hpp"
#include "app/commands/consumers.hpp"
#include "app/commands/jobs.hpp"
#include "app/commands/stop_latch.hpp"
#include "app/relay/link.hpp"

namespace millrace::app {
namespace {

// Ignores MR2010, since opening the store has already warned of each definition that the file has
// replaced.
void unless_replaced(const std::function<void()>& action) {
  try {
    action();
  } catch (const error& failure) {
    if (failure.code() != errc::superseded) throw;
  }
}

// Everything that `work` keeps running. Views need nothing: any writable store advances them.
class background_work {
public:
  background_work(const store& db, const work_options& options, stop_latch& outcome)
      : db_{db}, options_{options}, outcome_{outcome} {}
  background_work(const background_work&) = delete;
  background_work& operator=(const background_work&) = delete;
  ~background_work() { stop(); }

  void start(const config& settings) {
    const auto fail = [this](std::exception_ptr failure) { outcome_.end(std::move(failure)); };
    const auto not_started = [this](const std::exception_ptr& failure) { cannot_start(failure); };
    for (const auto& [name, consumer] : settings.consumers)
      unless_replaced([&] {
        consumers_.push_back(
            db_.consumer(name).start(command_handler(settings, name, stopping_.get_token(),
                                                     cancel_.get_token(), not_started),
                                     {.on_error = fail}));
      });
    db_.jobs().start_upkeep();
    db_.start_expiry();
    for (const auto& [kind, runs] : settings.jobs) {
      kinds_.push_back(kind);
      workers_.push_back(db_.jobs().work(
          kind, job_command_handler(runs.command, stopping_.get_token(), not_started),
          {runs.concurrency, runs.prefetch, options_.grace}));
    }
    if (settings.follow) follower_ = relay::make_follower(db_, settings, options_.warn);
    if (settings.relay) relay_ = relay::make_relay(db_, settings, options_.warn);
    for (auto* link : {follower_.get(), relay_.get()})
      if (link != nullptr && !options_.drain)
        links_.emplace_back([=, this] {
          try {
            link->run(stopping_.get_token());
          } catch (...) {
            fail(std::current_exception());
          }
        });
  }

  // A command may write to the store, and so make more work.
  void drain() const {
    for (std::optional<log_position> drained; drained != db_.position();) {
      drained = db_.position();
      if (follower_) follower_->drain(stopping_.get_token());
      db_.expire();
      for (const auto& view : db_.views())
        if (view.lag > 0) unless_replaced([&] { db_.view(view.name).read(); });
      for (const auto& consumer : consumers_) consumer.drain();
      db_.jobs().drain(kinds_, stopping_.get_token());
      if (relay_) relay_->drain(stopping_.get_token());
    }
  }

  // Throws once the file has been migrated. Nothing here can work after that, so the process should
  // exit and be restarted.
  void watch_model() const {
    for (const auto stop = stopping_.get_token(); !stop.stop_requested();
         pause(std::chrono::seconds{1}, stop))
      try {
        db_.query(true);
      } catch (const error& failure) {
        if (failure.code() == errc::superseded) throw;
      }
  }

  void stop() {
    // The workers come first, or they would claim the jobs that their commands hand back.
    for (const auto& worker : workers_) worker.request_stop();
    stopping_.request_stop();
    const std::jthread timer{[this](const std::stop_token& stopped) {
      pause(options_.grace, stopped);
      cancel_.request_stop();
    }};
    for (const auto& worker : workers_) worker.stop();
    for (const auto& consumer : consumers_) consumer.stop();
    links_.clear();
  }

private:
  // A shortage may pass, so it earns only a warning, and at most one a minute.
  void cannot_start(const std::exception_ptr& failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const error& cause) {
      if (!is_resource_shortage(cause)) return outcome_.end(failure);
      const auto now = std::chrono::steady_clock::now();
      if (auto due = next_warning_.load();
          now >= due && options_.warn &&
          next_warning_.compare_exchange_strong(due, now + std::chrono::minutes{1}))
        options_.warn(std::string{"commands are held up: "} + cause.what());
    }
  }

  const store& db_;
  const work_options& options_;
  stop_latch& outcome_;
  std::atomic<std::chrono::steady_clock::time_point> next_warning_;
  std::stop_source stopping_;
  std::stop_source cancel_;
  std::vector<running_consumer> consumers_;
  std::vector<std::string> kinds_;
  std::vector<job_worker> workers_;
  std::unique_ptr<relay::link> follower_;
  std::unique_ptr<relay::link> relay_;
  std::vector<std::jthread> links_;
};

}  // namespace

void work(const store& db, const config& settings, const work_options& options,
          const std::stop_token& stop) {
  stop_latch outcome;
  background_work running{db, options, outcome};
  running.start(settings);
  const std::jthread monitor{[&] {
    try {
      if (options.drain)
        running.drain();
      else
        running.watch_model();
      outcome.end();
    } catch (...) {
      outcome.end(std::current_exception());
    }
  }};
  const auto failure = outcome.wait(stop);
  running.stop();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace millrace::app
