#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "millrace/error.hpp"

// HTTP as plain data, so that only the listener needs Beast.
namespace millrace::server {

using fields = std::vector<std::pair<std::string, std::string>>;

/// The first value of that name.
std::optional<std::string_view> find_field(const fields& all, std::string_view name);

struct request {
  std::string method;
  std::string target;
  fields headers;  ///< With their names in lower case.
  std::string body;
  bool has_body = false;
  /// Stopped once a client that is waiting has gone, or the server is draining.
  std::stop_token abandoned;
  /// The same, except that a drain gives it the grace period first.
  std::stop_token closed;

  std::optional<std::string_view> header(std::string_view name) const {
    return find_field(headers, name);
  }
};

/// A body that is asked for piece by piece, each once the client has taken the one before. So a
/// slow client holds one piece, and delays nobody.
class event_stream {
public:
  /// Takes the next piece, on any thread. An empty optional ends the stream.
  using sink = std::function<void(std::optional<std::string>)>;

  virtual ~event_stream() = default;
  virtual void next(sink deliver) = 0;
};

struct response {
  int status = 200;
  fields headers;
  std::string body;
  std::shared_ptr<event_stream> events;  ///< What follows the body.
  /// When to end the events.
  std::optional<std::chrono::system_clock::time_point> until;
};

/// Takes a request's one response, on any thread.
using responder = std::function<void(response)>;

/// Runs a task that may block.
using offloader = std::function<void(std::function<void()>)>;

/// Why the listener will not read a request.
struct refusal {
  int status;
  error why;
};

/// What to do with a request whose head has been accepted.
struct admission {
  std::function<void(std::string body, responder)> run;
  /// Called with how much of the body has been read. A response from it refuses the rest.
  std::function<std::optional<response>(std::size_t bytes)> on_body_read;
  std::function<response(const refusal&)> refuse;
  bool waits = false;  ///< Whether the answer may be so long in coming that the client leaves.
};

/// Sees each request before its body is read. It runs on the listener's thread, and must not block.
using request_handler =
    std::function<std::variant<response, admission>(request, const std::optional<refusal>&)>;

struct parsed_target {
  std::vector<std::string> segments;
  fields parameters;
};

/// Splits and decodes a request's target. Throws MR2004 unless it is well-formed UTF-8.
parsed_target parse_target(std::string_view target);
std::string percent_encode(std::string_view text);

response json_response(const json::value& body, int status = 200);

/// `{"error": {...}}`, with the status that the code calls for.
response error_response(const error& failure);

/// What was thrown, as an error with a code.
error as_error(const std::exception_ptr& failure);

/// The head of a stream of server-sent events, and one event.
response event_response();
std::string event_text(std::string_view name, const json::value& data,
                       std::optional<std::uint64_t> id = std::nullopt);

}  // namespace millrace::server
