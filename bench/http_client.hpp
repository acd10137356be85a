#pragma once

#include <span>

#include "bench/child.hpp"

// The real server, over real connections on loopback.
namespace millrace::bench {

/// Writes a `millrace.json` for the workload's file and durability, with any further `members`.
std::filesystem::path write_config(const options& settings, json::object members);

store open_config(const std::filesystem::path& file);

/// The program beside this one, with that configuration.
std::vector<std::string> program_with(const std::filesystem::path& config,
                                      std::vector<std::string> words);

class server : public child {
public:
  explicit server(const std::filesystem::path& config);

  int connect() const;

  /// Stops it, and returns its peak memory in MB.
  std::size_t stop() const;
};

std::string get(std::string_view path);
std::string post(std::string_view path, const json::value& body);
void send_all(int client, std::string_view text);

/// Any number of connections on one thread. Each hands what it has read so far to its reader.
class clients {
public:
  using reader = std::function<void(int client, std::string& unread)>;

  clients();
  void add(int client, reader on_read);
  void run_until(const std::function<bool()>& done);

private:
  int poller_;
  std::vector<std::pair<reader, std::string>> all_;
};

/// Sends `count` requests over 64 connections, each awaiting one answer before its next request.
/// Every answer must have `status`.
void send_from_64(const server& target, clients& loop, std::size_t count,
                  const std::function<std::string(std::size_t)>& request, int status = 200);

}  // namespace millrace::bench
