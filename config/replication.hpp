#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace millrace {

class config_node;
struct config;

/// The durable consumer that holds the change log for the relay.
inline constexpr std::string_view relay_consumer = "relay";

/// A JetStream stream, and how to reach it. What is empty is not used.
struct stream_address {
  std::vector<std::string> urls;
  std::string stream;
  std::filesystem::path credentials_file;
  std::string token_env;
  std::string user;
  std::string password_env;
  bool tls = false;
  std::filesystem::path ca_file;
  std::filesystem::path certificate_file;
  std::filesystem::path key_file;
};

struct relay_settings : stream_address {
  std::string source;
  std::vector<std::string> from;
  std::optional<std::uint64_t> max_lag_bytes;
  /// These apply only if the relay creates the stream. By default, 3 replicas in a cluster.
  std::optional<int> replicas;
  std::chrono::milliseconds keep = std::chrono::days{7};
};

struct follow_settings : stream_address {
  std::vector<std::string> from;
  std::vector<std::string> sources;  ///< By default, all.
};

void read_relay(config& to, const config_node& node);
void read_follow(config& to, const config_node& node);

/// Adds the relay's consumer to the options, and the follower's mirrors to the model. Throws MR0001
/// if they clash with the rest.
void add_replication(config& to);

/// Every member of "relay" and "follow".
std::vector<std::string> replication_members();

}  // namespace millrace
