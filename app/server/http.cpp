#include "app/server/http.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include <fmt/format.h>

#include "engine/text.hpp"

namespace millrace::server {
namespace {

[[noreturn]] void refuse_target() {
  throw error{errc::bad_input, "the URL must be a path in percent-encoded UTF-8"};
}

std::string percent_decode(std::string_view text, char plus) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += text[i] == '+' ? plus : text[i];
      continue;
    }
    unsigned char byte = 0;
    const auto* digits = text.data() + i + 1;
    if (i + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2)
      refuse_target();
    plain += static_cast<char>(byte);
    i += 2;
  }
  if (valid_utf8(plain) != plain) refuse_target();
  return plain;
}

int status_of(const error& failure) {
  switch (failure.code()) {
    case errc::unauthorized: return 401;
    case errc::forbidden:
    case errc::profile_refused: return 403;
    case errc::unknown_collection:
    case errc::no_such_document:
    case errc::no_such_job: return 404;
    case errc::key_exists:
    case errc::patch_test_failed:
    case errc::lease_lost:
    case errc::wrong_job_state: return 409;
    case errc::log_trimmed: return 410;
    case errc::version_conflict: return 412;
    case errc::limit_exceeded: return 413;
    case errc::overloaded: return 429;
    case errc::invalid_document:
    case errc::patch_no_target:
    case errc::patch_bad_index:
    case errc::patch_removes_root:
    case errc::too_many_rows:
    case errc::timeout:
    case errc::expired: return 422;
    case errc::corrupt_log:
    case errc::outcome_unknown:
    case errc::superseded:
    case errc::would_deadlock: return 500;
    case errc::queue_timeout:
    case errc::too_many_live_queries:
    case errc::view_behind:
    case errc::cancelled:
    case errc::closed: return 503;
    case errc::database: {
      const auto& cause = failure.details().cause;
      if (cause.starts_with("SQLITE_CONSTRAINT")) return 409;
      if (cause.starts_with("SQLITE_BUSY")) return 503;
      return cause.starts_with("SQLITE_FULL") ? 507 : 500;
    }
    default: return failure.id().starts_with("JQ2") ? 422 : 400;
  }
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

}  // namespace

std::optional<std::string_view> find_field(const fields& all, std::string_view name) {
  for (const auto& [key, value] : all)
    if (key == name) return value;
  return std::nullopt;
}

parsed_target parse_target(std::string_view target) {
  if (!target.starts_with('/')) refuse_target();
  const auto mark = std::min(target.find('?'), target.size());
  parsed_target parsed;
  for (const auto segment : split(target.substr(1, mark - 1), '/'))
    parsed.segments.push_back(percent_decode(segment, '+'));
  for (const auto pair : split(target.substr(std::min(mark + 1, target.size())), '&')) {
    const auto equals = std::min(pair.find('='), pair.size());
    parsed.parameters.emplace_back(
        percent_decode(pair.substr(0, equals), ' '),
        percent_decode(pair.substr(std::min(equals + 1, pair.size())), ' '));
  }
  return parsed;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text)
    if (byte < 128 && (std::isalnum(byte) != 0 || byte == '-' || byte == '_' || byte == '.'))
      encoded += static_cast<char>(byte);
    else
      encoded += fmt::format("%{:02X}", byte);
  return encoded;
}

response json_response(const json::value& body, int status) {
  return {status, {{"Content-Type", "application/json"}}, to_json(body) + '\n'};
}

response error_response(const error& failure) {
  auto answer = json_response(json::object{{"error", failure.to_object()}}, status_of(failure));
  if (answer.status == 401) answer.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (answer.status == 429 || answer.status == 503) answer.headers.emplace_back("Retry-After", "1");
  return answer;
}

error as_error(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& known) {
    return known;
  } catch (const std::bad_alloc&) {
    return {errc::database, "the server ran out of memory; ask for less at once, or give it more"};
  } catch (const std::exception& other) {
    return {errc::database, "the server failed: " + valid_utf8(other.what())};
  }
}

response event_response() {
  return {
      200, {{"Content-Type", "text/event-stream"}, {"X-Accel-Buffering", "no"}}, "retry: 1000\n\n"};
}

std::string event_text(std::string_view name, const json::value& data,
                       std::optional<std::uint64_t> id) {
  return fmt::format("event: {}\n{}data: {}\n\n", name, id ? fmt::format("id: {}\n", *id) : "",
                     to_json(data));
}

}  // namespace millrace::server
