#include "app/server/routes.hpp"

#include <charconv>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::server {

std::int64_t whole_number(std::string_view text, std::string_view what) {
  std::int64_t number = -1;
  if (std::from_chars(text.begin(), text.end(), number).ptr != text.end() || number < 0)
    members::refuse(what, "a whole number");
  return number;
}

bool call::accepts_events() const {
  return header("accept").value_or("").find("text/event-stream") != std::string_view::npos;
}

std::optional<std::string_view> call::parameter(std::string_view name) const {
  return find_field(parameters, name);
}

std::optional<std::int64_t> call::number(std::string_view name) const {
  const auto text = parameter(name);
  return text ? std::optional{whole_number(*text, name)} : std::nullopt;
}

std::size_t call::page_size() const {
  const auto limit = number("limit").value_or(1000);
  if (limit < 1 || limit > 10'000) members::refuse("limit", "from 1 to 10000");
  return static_cast<std::size_t>(limit);
}

json::value call::json_body() const {
  return body.empty() ? json::value(json::object{}) : parse_json(body);
}

members::members(json::value source, const std::vector<std::string>& known) {
  if (!source.is_object())
    throw error{errc::bad_input, "the request must be an object, not " + excerpt(source)};
  object_ = std::move(source.get_object());
  for (const auto& member : object_)
    if (std::ranges::count(known, std::string_view{member.key()}) == 0)
      throw error{errc::bad_input, "the request has no member " +
                                       excerpt(json::value(member.key())) +
                                       did_you_mean(member.key(), known)};
}

std::optional<std::string> members::text(std::string_view name) const {
  const auto* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse(name, "a string");
  return std::string{value->get_string()};
}

std::optional<std::int64_t> members::number(std::string_view name) const {
  const auto* value = find(name);
  if (value == nullptr) return std::nullopt;
  const auto whole = to_int64(*value);
  if (!whole || *whole < 0) refuse(name, "a whole number");
  return whole;
}

std::optional<bool> members::flag(std::string_view name) const {
  const auto* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_bool()) refuse(name, "true or false");
  return value->get_bool();
}

json::object members::object(std::string_view name) const {
  const auto* value = find(name);
  if (value == nullptr) return {};
  if (!value->is_object()) refuse(name, "an object");
  return value->get_object();
}

void members::refuse(std::string_view name, std::string_view expected) {
  throw error{errc::bad_input, fmt::format("\"{}\" must be {}", name, expected)};
}

}  // namespace millrace::server
