#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include <spdlog/fwd.h>

#include "actors/actor_host.hpp"

namespace millrace {

using actor_id = std::uint64_t;

/// What the exception says of itself.
std::string message_of(const std::exception_ptr& failure);

/// An actor that may block, and that works through a queue kept elsewhere.
struct server {
  actor_id id = 0;
  std::function<void()> wake;  ///< Makes it serve once.
};

/// The actors of one store, so that closing it can end them all.
class actor_group {
public:
  actor_group(actor_host& host, spdlog::logger& logger) : host_{host}, logger_{logger} {}

  actor_host& host() const { return host_; }

  /// Whether the caller is running in one of them, as every handler and continuation is.
  bool runs_caller() const { return acting_.is_set(); }

  /// If `serve` throws, it is called again, to go on with what is left.
  server spawn_server(const char* name, std::function<void()> serve);

  /// Asks one actor to end, if it has not.
  void stop(actor_id id);
  /// Ends every actor, and waits until they have.
  void stop_all();

  // For the actors themselves.
  const task_flag& acting() const { return acting_; }
  void joined(actor_id id, std::function<void()> stop);
  void left(actor_id id);
  void crashed(const char* name, const std::exception_ptr& cause);

private:
  actor_host& host_;
  spdlog::logger& logger_;
  task_flag acting_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<actor_id, std::function<void()>> members_;
  bool stopping_ = false;
};

}  // namespace millrace
