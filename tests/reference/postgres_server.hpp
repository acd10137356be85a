#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <sys/types.h>

namespace millrace::reference {

struct server_options {
  /// Both "C" and "C.UTF-8" sort by code point. The second also knows the case of every letter.
  std::string locale = "C";
  /// Each is NAME=VALUE.
  std::vector<std::string> settings;
};

/// A new PostgreSQL in a temporary folder, which listens only on a Unix socket there. Its zone is
/// UTC. It stops with this object, or with the thread that made it.
class postgres_server {
public:
  /// Whether `./dev` has installed the programs.
  static bool is_installed();

  /// Returns once the server takes connections. Throws its log if it does not start.
  explicit postgres_server(const server_options& options);
  postgres_server(const postgres_server&) = delete;
  postgres_server& operator=(const postgres_server&) = delete;
  ~postgres_server();

  /// For libpq.
  std::string address() const;

private:
  void start(const server_options& options);
  pid_t spawn(std::vector<std::string> command) const;
  [[noreturn]] void fail() const;
  void stop();

  std::filesystem::path folder_;
  pid_t id_ = 0;
};

}  // namespace millrace::reference
