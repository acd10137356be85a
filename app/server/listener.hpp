#pragma once

#include "app/server/http.hpp"
#include "config/server.hpp"

namespace millrace::server {

/// Speaks HTTP/1.1 on one thread, and bounds what clients can make it hold.
class listener {
public:
  /// Binds at once. Throws MR2004 if it cannot.
  listener(const listen_address& address, const server_limits& limits);
  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  ~listener();

  /// Such as "http://127.0.0.1:7070".
  std::string url() const;

  offloader pool() const;

  /// Callable from any thread.
  std::size_t connections() const;

  /// Serves on this thread until `stop`. Then it ends the streams, and gives the requests in
  /// progress `grace` to be answered.
  void run(request_handler admit, const std::stop_token& stop, std::chrono::milliseconds grace);

  struct state;

private:
  std::unique_ptr<state> state_;
};

}  // namespace millrace::server
