#include "app/server/admission.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include "app/server/assets.hpp"
#include "app/server/redaction.hpp"
#include "config/files.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::server {
namespace {

// A larger body counts against a quota, and is parsed and validated on the pool.
constexpr std::size_t quick_body_bytes = 16 << 10;

struct known_route : route {
  std::vector<std::string> segments;
  std::vector<std::string> parameters;

  bool fits(const std::vector<std::string>& given) const {
    return std::ranges::equal(segments, given, [](const auto& wanted, const auto& segment) {
      return wanted.starts_with('{') || wanted == segment;
    });
  }
};

// The server does not start with a description that is out of date.
void require_described(const std::vector<known_route>& routes, const json::value& document) {
  std::vector<std::string> served;
  std::vector<std::string> described;
  served.reserve(routes.size());
  for (const auto& one : routes)
    served.push_back(ascii_lower(one.method) + ' ' + std::string{one.path});
  for (const auto& path : document.at("paths").as_object())
    for (const auto& method : path.value().as_object())
      if (method.key() != "parameters")
        described.push_back(std::string{method.key()} + ' ' + std::string{path.key()});
  if (!std::ranges::is_permutation(served, described))
    throw std::logic_error{"openapi.json does not list exactly the routes"};
}

std::vector<std::string> url_parameters(const route& one, const json::value& document) {
  std::vector<std::string> names;
  const auto& operation = document.at("paths").at(one.path).at(ascii_lower(one.method));
  if (const auto* listed = operation.as_object().if_contains("parameters"))
    for (const auto& entry : listed->as_array()) {
      const auto* link = entry.as_object().if_contains("$ref");
      const auto& parameter =
          link != nullptr ? document.at_pointer(link->as_string().subview(1)) : entry;
      if (parameter.at("in") == "query") names.emplace_back(parameter.at("name").as_string());
    }
  return names;
}

std::vector<known_route> all_routes() {
  std::vector<known_route> all;
  for (const auto group :
       {data_routes(), query_routes(), stream_routes(), job_routes(), status_routes()})
    for (const auto& one : group) all.push_back({one, parse_target(one.path).segments});
  const auto document = parse_json(find_asset("openapi.json")->text);
  require_described(all, document);
  for (auto& one : all) one.parameters = url_parameters(one, document);
  return all;
}

// Guards against DNS rebinding. That needs a host name, so any IP address is accepted.
bool is_own_host(const std::string& authority, const server_settings& settings) {
  const auto with_port = parse_listen_address(authority);
  const auto address = with_port ? with_port : parse_listen_address(authority + ":80");
  if (!address) return false;
  const auto& host = address->host;
  in6_addr parsed{};
  return host == "localhost" || inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &parsed) == 1 ||
         host == ascii_lower(settings.listen.host) || std::ranges::count(settings.hosts, host) > 0;
}

std::string quoted_header(std::string_view value) {
  return excerpt(json::value(valid_utf8(value)));
}

// Returns the origin if it is another site's, which is then among those listed.
std::optional<std::string> check_source(const call& asked) {
  const auto& settings = asked.server->settings;
  const auto host = ascii_lower(asked.header("host").value_or(""));
  if (!is_own_host(host, settings))
    throw error{errc::forbidden,
                fmt::format("the host {} is not in server.hosts", quoted_header(host))};
  const auto given = asked.header("origin");
  if (!given) return std::nullopt;
  auto origin = ascii_lower(*given);
  if (origin == "http://" + host || origin == "https://" + host) return std::nullopt;
  if (std::ranges::count(settings.origins, origin) > 0) return origin;
  throw error{errc::forbidden,
              fmt::format("the origin {} is not in server.origins", quoted_header(origin))};
}

// A stream may give its token in the URL, since a browser's EventSource cannot set a header.
std::string_view token_of(const call& asked) {
  constexpr std::string_view scheme = "bearer ";
  if (const auto header = asked.header("authorization");
      header && ascii_lower(header->substr(0, scheme.size())) == scheme)
    return header->substr(scheme.size());
  if (const auto token = asked.parameter("access_token");
      token && asked.method == "GET" && asked.accepts_events())
    return *token;
  throw error{errc::unauthorized, "send a token, as `Authorization: Bearer TOKEN`"};
}

void require_json(const call& asked) {
  if (!asked.has_body) return;
  const auto header = asked.header("content-type").value_or("");
  const auto type = ascii_lower(header.substr(0, header.find_first_of("; ")));
  if (type != "application/json" && type != "application/json-patch+json")
    throw refusal{415, {errc::bad_input, "send JSON, with `Content-Type: application/json`"}};
}

// A filter that a route does not have would otherwise pick everything.
void require_known_parameters(const call& asked, const known_route& route) {
  for (const auto& [name, value] : asked.parameters)
    if (name != "access_token" && std::ranges::count(route.parameters, name) == 0)
      throw error{errc::bad_input,
                  fmt::format("this route has no parameter {}{}", quoted_header(name),
                              did_you_mean(valid_utf8(name), route.parameters))};
}

response preflight() {
  return {204,
          {{"Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE"},
           {"Access-Control-Allow-Headers",
            "Authorization, Content-Type, Idempotency-Key, If-Match, If-None-Match, Last-Event-ID"},
           {"Access-Control-Max-Age", "600"}}};
}

response response_to(const std::exception_ptr& failure, const caller* who) {
  try {
    std::rethrow_exception(failure);
  } catch (const refusal& refused) {
    auto reply = error_response(refused.why);
    reply.status = refused.status;
    return reply;
  } catch (...) {
    return error_response(redacted(as_error(failure), who));
  }
}

// One request, from its head to its response.
struct exchange {
  call asked;
  std::optional<std::string> foreign_origin;
  quota::ticket share;
  std::vector<quota::ticket> body_shares;

  // A body counts against the quota as it arrives, so announcing a large one takes nothing from
  // other callers.
  std::optional<response> on_body_read(std::size_t bytes) try {
    while (bytes > (1 + body_shares.size()) * quick_body_bytes)
      body_shares.push_back(asked.server->bodies->take(*asked.who, quick_body_bytes));
    return std::nullopt;
  } catch (const refusal&) {
    return fail(std::current_exception());
  }

  response fail(const std::exception_ptr& failure) {
    auto reply = response_to(failure, asked.who.get());
    if (reply.status >= 500) asked.server->health->invalidate();
    return finish(std::move(reply));
  }

  response finish(response reply) {
    share.reset();
    body_shares.clear();
    ++asked.server->responses.at(static_cast<std::size_t>(reply.status));
    // Any status but 200 would stop an EventSource for good.
    if ((reply.status == 429 || reply.status == 503) && asked.method == "GET" &&
        asked.accepts_events()) {
      const auto why = parse_json(reply.body);
      reply = event_response();
      reply.body = "retry: 5000\n\n" + event_text("failure", why);
    }
    auto& headers = reply.headers;
    headers.emplace_back("Cache-Control", "no-store");
    headers.emplace_back("X-Content-Type-Options", "nosniff");
    if (!foreign_origin) return reply;
    headers.emplace_back("Access-Control-Allow-Origin", *foreign_origin);
    headers.emplace_back("Access-Control-Expose-Headers",
                         "ETag, Location, Millrace-Position, Retry-After");
    headers.emplace_back("Vary", "Origin");
    return reply;
  }
};

void run(const route& chosen, const std::shared_ptr<exchange>& current, const responder& respond) {
  try {
    auto result = chosen.handle(current->asked);
    if (auto* now = std::get_if<response>(&result))
      return respond(current->finish(std::move(*now)));
    if (chosen.pace == pace::waits) current->share.reset();
    (void)std::get<future<response>>(result).when_ready([current, respond](future<response> done) {
      try {
        respond(current->finish(done.get()));
      } catch (...) {
        respond(current->fail(std::current_exception()));
      }
    });
  } catch (...) {
    respond(current->fail(std::current_exception()));
  }
}

admission admit(const route& chosen, const std::shared_ptr<exchange>& current) {
  const auto start = [chosen, current](std::string body, responder respond) {
    auto& asked = current->asked;
    asked.body = std::move(body);
    drop_byte_order_mark(asked.body);  // A client may send a file as it was saved.
    if (!asked.who) return run(chosen, current, respond);
    if (chosen.pace == pace::quick && asked.body.size() <= quick_body_bytes)
      return run(chosen, current, respond);
    asked.server->turns->post(asked.who->id(), [chosen, current, respond = std::move(respond)] {
      run(chosen, current, respond);
    });
  };
  const auto refuse = [current](const refusal& why) {
    return current->fail(std::make_exception_ptr(why));
  };
  return {start, std::bind_front(&exchange::on_body_read, current), refuse,
          chosen.pace == pace::waits};
}

class request_checker {
public:
  request_checker(std::shared_ptr<service> server, const keyring& keys)
      : server_{std::move(server)}, keys_{keys} {}

  std::variant<response, admission> operator()(request head,
                                               const std::optional<refusal>& refused) const {
    const auto current = std::make_shared<exchange>();
    static_cast<request&>(current->asked) = std::move(head);
    current->asked.server = server_;
    try {
      // What could not be parsed may have no host to check.
      if (!refused || current->asked.header("host"))
        current->foreign_origin = check_source(current->asked);
      if (refused) throw refusal{*refused};
      auto verdict = choose(current->asked);
      if (auto* reply = std::get_if<response>(&verdict)) return current->finish(std::move(*reply));
      if (current->asked.who) current->share = server_->requests->take(*current->asked.who);
      return admit(*std::get<const route*>(verdict), current);
    } catch (...) {
      return current->fail(std::current_exception());
    }
  }

private:
  std::variant<response, const route*> choose(call& asked) const {
    if (asked.method == "OPTIONS") return preflight();
    auto target = parse_target(asked.target);
    const auto& segments = target.segments;
    asked.parameters = std::move(target.parameters);
    const auto method = asked.method == "HEAD" ? "GET" : std::string_view{asked.method};

    const auto found = std::ranges::find_if(routes_, [&](const known_route& one) {
      return one.method == method && one.fits(segments);
    });
    if (found == routes_.end() && method == "GET" && segments.size() <= 1)
      if (const auto* file = find_asset(segments.empty() ? "index.html" : segments[0]))
        return asset_response(*file);
    if (found != routes_.end() && !found->needs) {
      if (asked.has_body) throw error{errc::bad_input, "this route takes no body"};
      return &*found;
    }

    asked.who = keys_.identify(token_of(asked));
    if (found == routes_.end()) return unrouted(segments);
    asked.who->require(*found->needs);
    require_json(asked);
    require_known_parameters(asked, *found);
    for (std::size_t i = 0; i < segments.size(); ++i)
      if (found->segments[i].starts_with('{')) asked.names.push_back(segments[i]);
    return &*found;
  }

  response unrouted(const std::vector<std::string>& segments) const {
    std::string allowed;
    for (const auto& one : routes_)
      if (one.fits(segments)) allowed.append(allowed.empty() ? "" : ", ").append(one.method);
    auto reply = error_response({errc::bad_input, allowed.empty()
                                                      ? "there is no such route; see /openapi.json"
                                                      : "this route takes only " + allowed});
    reply.status = allowed.empty() ? 404 : 405;
    if (!allowed.empty()) reply.headers.emplace_back("Allow", allowed);
    return reply;
  }

  std::shared_ptr<service> server_;
  const keyring& keys_;
  std::vector<known_route> routes_ = all_routes();
};

}  // namespace

request_handler make_request_handler(std::shared_ptr<service> server, const keyring& keys) {
  return request_checker{std::move(server), keys};
}

}  // namespace millrace::server
