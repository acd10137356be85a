#include "config/server.hpp"

#include <charconv>

#include "config/node.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

using std::chrono::milliseconds;

void read_access(grant& to, const config_node& node) {
  const auto level = node.word({"read", "write", "admin"});
  to.access = level == "read"    ? access_level::read
              : level == "write" ? access_level::write
                                 : access_level::admin;
}

void read_profile(grant& to, const config_node& node) {
  try {
    to.profile = parse_profile(node.value());
  } catch (const error& failure) {
    node.refuse("a profile (" + failure.reason() + ")");
  }
}

void read_write_predicates(grant& to, const config_node& node) {
  auto& tests = to.write_predicates.emplace();
  for (const auto& test : node.members()) tests.emplace(test.name(), test.value());
}

// A token's members, which a JWT has too, and then `more`.
template <class Token, class... More>
constexpr auto token_members_and(More... more) {
  return std::to_array<config_member<Token>>({
      {"env", [](Token& to, const config_node& node) { to.env = node.text("a variable's name"); }},
      {"access", [](Token& to, const config_node& node) { read_access(to, node); }},
      {"profile", [](Token& to, const config_node& node) { read_profile(to, node); }},
      {"writePredicates",
       [](Token& to, const config_node& node) { read_write_predicates(to, node); }},
      {"jobs", [](Token& to,
                  const config_node& node) { to.jobs = node.texts("a list of names", "a name"); }},
      {"enqueue",
       [](Token& to, const config_node& node) {
         to.enqueue = node.texts("a list of names", "a name");
       }},
      more...,
  });
}

void read_algorithm(jwt_settings& to, const config_node& node) {
  constexpr std::array known{"HS256", "HS384", "HS512", "RS256", "RS384",
                             "RS512", "ES256", "ES384", "ES512"};
  to.algorithm = node.text("an algorithm's name");
  if (std::count(known.begin(), known.end(), to.algorithm) == 0)
    node.refuse("HS256, RS256 or ES256, or one of those with 384 or 512");
}

using jwt_member = config_member<jwt_settings>;

constexpr auto token_members = token_members_and<token_settings>();
constexpr auto jwt_members = token_members_and<jwt_settings>(
    jwt_member{"algorithm", read_algorithm},
    jwt_member{"keyFile", [](auto& to, auto& node) { to.key_file = node.text("a path"); }},
    jwt_member{"issuer", [](auto& to, auto& node) { to.issuer = node.text("a string"); }},
    jwt_member{"audience", [](auto& to, auto& node) { to.audience = node.text("a string"); }});

void read_tokens(server_settings& to, const config_node& node) {
  for (const auto& token : node.members()) {
    auto& read = to.tokens[token.name()];
    token.read(token_members, read);
    token.require("env");
    const auto narrows = token.value().as_object().size() > 2;
    if (read.access == access_level::admin && narrows)
      token.refuse(R"(only "env" and "access", since nothing restricts an admin)");
  }
}

void read_jwt(server_settings& to, const config_node& node) {
  auto& read = to.jwt.emplace();
  node.read(jwt_members, read);
  if (read.env.empty() == read.key_file.empty())
    node.refuse(R"(an object with either "env" or "keyFile")");
  if (read.access == access_level::admin) node.refuse(R"(given "read" or "write" access)");
}

void read_listen(server_settings& to, const config_node& node) {
  constexpr std::string_view expected = R"(HOST:PORT, such as "127.0.0.1:7070")";
  const auto address = parse_listen_address(node.text(expected));
  if (!address) node.refuse(expected);
  to.listen = *address;
}

void read_hosts(server_settings& to, const config_node& node) {
  constexpr std::string_view expected = R"(a host name with no port, such as "db.example.com")";
  for (const auto& host : node.items("a list of host names")) {
    to.hosts.push_back(ascii_lower(host.text(expected)));
    if (to.hosts.back().find_first_of(":/*") != std::string::npos) host.refuse(expected);
  }
}

void read_origins(server_settings& to, const config_node& node) {
  constexpr std::string_view expected = R"(an origin with no path, such as "https://example.com")";
  for (const auto& origin : node.items("a list of origins")) {
    const auto& text = to.origins.emplace_back(ascii_lower(origin.text(expected)));
    const auto scheme_end = text.find("://");
    if (scheme_end == std::string::npos ||
        text.find_first_of("/*", scheme_end + 3) != std::string::npos)
      origin.refuse(expected);
  }
}

constexpr auto limit_members = std::to_array<config_member<server_limits>>({
    {"bodyBytes", [](auto& to, auto& node) { to.body_bytes = node.count(32 << 20); }},
    {"connections", [](auto& to, auto& node) { to.connections = node.count(); }},
    {"requests", [](auto& to, auto& node) { to.requests = node.count(4096); }},
    {"subscriptions", [](auto& to, auto& node) { to.subscriptions = node.count(); }},
    {"requestsPerCaller", [](auto& to, auto& node) { to.requests_per_caller = node.count(); }},
    {"subscriptionsPerCaller",
     [](auto& to, auto& node) { to.subscriptions_per_caller = node.count(); }},
    {"clientTimeoutMs",
     [](auto& to, auto& node) { to.client_timeout = milliseconds{node.count()}; }},
    {"writeMs", [](auto& to, auto& node) { to.write.time = milliseconds{node.count(3'600'000)}; }},
    {"writeBytes", [](auto& to, auto& node) { to.write.bytes = node.count(); }},
});

constexpr auto server_top_members = std::to_array<config_member<server_settings>>({
    {"listen", read_listen},
    {"tokens", read_tokens},
    {"jwt", read_jwt},
    {"hosts", read_hosts},
    {"origins", read_origins},
    {"idempotencyMs", [](auto& to, auto& node) { to.idempotency = milliseconds{node.count()}; }},
    {"limits", [](auto& to, auto& node) { node.read(limit_members, to.limits); }},
});

}  // namespace

std::optional<listen_address> parse_listen_address(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return std::nullopt;
  auto host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  listen_address address{std::string{host}};
  const auto* end = text.data() + text.size();
  const auto read = std::from_chars(text.data() + colon + 1, end, address.port);
  if (host.empty() || read.ec != std::errc{} || read.ptr != end) return std::nullopt;
  return address;
}

server_settings read_server(const config_node& node, const std::filesystem::path& folder) {
  server_settings settings;
  node.read(server_top_members, settings);
  if (settings.jwt && !settings.jwt->key_file.empty())
    settings.jwt->key_file = folder / settings.jwt->key_file;
  return settings;
}

std::vector<std::string> server_members() {
  std::vector<std::string> all;
  const auto add = [&](const std::string& parent, const auto& members) {
    for (const auto& name : member_names(members)) all.push_back(parent + name);
  };
  add("server.", server_top_members);
  add("server.tokens.NAME.", token_members);
  add("server.jwt.", jwt_members);
  add("server.limits.", limit_members);
  return all;
}

}  // namespace millrace
