#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "millrace/apply_options.hpp"

namespace millrace {

class config_node;

struct listen_address {
  std::string host = "127.0.0.1";
  std::uint16_t port = 7070;
};

/// Reads "HOST:PORT", where an IPv6 host is in brackets.
std::optional<listen_address> parse_listen_address(std::string_view text);

enum class access_level { read, write, admin };

/// What the bearer of a token may do.
struct grant {
  access_level access = access_level::read;
  millrace::profile profile;
  std::optional<std::map<std::string, json::value>> write_predicates;
  std::optional<std::vector<std::string>> jobs;     ///< Kinds that it may see, enqueue and work.
  std::optional<std::vector<std::string>> enqueue;  ///< Kinds that it may only enqueue.
};

struct token_settings : grant {
  std::string env;  ///< The variable that holds the secret.
};

struct jwt_settings : token_settings {
  std::string algorithm = "HS256";
  std::filesystem::path key_file;
  std::optional<std::string> issuer;
  std::optional<std::string> audience;
};

struct server_limits {
  std::size_t body_bytes = std::size_t{4} << 20;
  std::size_t connections = 16'384;
  std::size_t requests = 1024;
  std::size_t subscriptions = 100'000;
  std::size_t requests_per_caller = 256;
  std::size_t subscriptions_per_caller = 256;
  std::chrono::milliseconds client_timeout{60'000};
  transaction_limits write;
};

struct server_settings {
  listen_address listen;
  std::map<std::string, token_settings> tokens;
  std::optional<jwt_settings> jwt;
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
  std::chrono::milliseconds idempotency = std::chrono::hours{24};
  server_limits limits;
};

/// Reads the config's "server". Paths start from `folder`.
server_settings read_server(const config_node& node, const std::filesystem::path& folder);

/// Every member under it, such as "server.tokens.NAME.env".
std::vector<std::string> server_members();

}  // namespace millrace
