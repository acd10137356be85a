#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include <spdlog/fwd.h>

#include "actors/scheduler.hpp"

namespace millrace {

using actor_id = std::uint64_t;

/// The exception's `what`, or a stand-in if it has none.
std::string message_of(const std::exception_ptr& failure);

/// An actor that may block, and that works through a queue kept elsewhere.
struct queue_worker {
  actor_id id = 0;
  std::function<void()> wake;  ///< Makes it serve once.
};

/// The actors of one store, so that closing it can end them all, and what each of them needs: the
/// host, the timers and the logger.
class actor_group {
public:
  actor_group(actor_host& host, spdlog::logger& logger) : host_{host}, logger_{logger} {}

  actor_host& host() const { return host_; }
  const scheduler& timers() const { return timers_; }
  spdlog::logger& logger() const { return logger_; }

  /// Set for a task that closing the store would wait for: an actor, a handler, or a call that is
  /// running a user's code.
  const task_flag& inside_store() const { return inside_store_; }

  /// If `serve` throws, it is called again, to go on with what is left.
  queue_worker spawn_worker(const char* name, std::function<void()> serve);

  /// Asks one actor to end, if it has not.
  void stop(actor_id id);
  /// Ends every actor, and waits until they have.
  void stop_all();

  // For the actors themselves.
  void joined(actor_id id, std::function<void()> stop);
  void left(actor_id id);
  void crashed(const char* name, const std::exception_ptr& cause);

private:
  actor_host& host_;
  spdlog::logger& logger_;
  task_flag inside_store_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<actor_id, std::function<void()>> members_;
  bool stopping_ = false;
  scheduler timers_{*this};  // Last, since it joins the group.
};

}  // namespace millrace
