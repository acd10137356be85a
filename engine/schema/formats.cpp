#include "engine/schema/formats.hpp"

#include <algorithm>
#include <array>
#include <string>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/time/moment.hpp"

namespace millrace::schema {
namespace {

bool is_date(std::string_view text) {
  const auto parsed = query::parse_moment(text);
  return parsed && !parsed->time;
}

bool is_time(std::string_view text) {
  const auto parsed = query::parse_moment(text);
  return parsed && !parsed->date;
}

// Queries also take a space in place of the T, and JSON Schema does not.
bool is_date_time(std::string_view text) {
  const auto parsed = query::parse_moment(text);
  return parsed && parsed->date && parsed->time && text.find(' ') == std::string_view::npos;
}

bool is_uuid(std::string_view text) {
  static const RE2 shape{"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"};
  return RE2::FullMatch(text, shape);
}

/// Checks the address between the last brackets of `text`, after its `prefix` bytes.
bool has_address(int family, std::string_view text, std::size_t prefix = 0) {
  const auto start = text.rfind('[') + 1 + prefix;
  const std::string address{text.substr(start, text.rfind(']') - start)};
  in6_addr parsed{};
  return inet_pton(family, address.c_str(), &parsed) == 1;
}

/// A mailbox of RFC 5321.
bool is_email(std::string_view text) {
  static const RE2 shape{fmt::format(
      R"re(({0}(\.{0})*|"([ !#-\[\]-~]|\\[ -~])*")@({1}(\.{1})*|\[([\d.]+|[Ii][Pp][Vv]6:[[:xdigit:]:.]+)\]))re",
      R"([\w!#$%&'*+/=?^`{|}~-]+)", "[[:alnum:]]([[:alnum:]-]*[[:alnum:]])?")};
  if (!RE2::FullMatch(text, shape)) return false;
  if (!text.ends_with(']')) return true;
  const auto domain = text.substr(text.rfind('@'));
  const auto colon = domain.find(':');
  return colon == std::string_view::npos ? has_address(AF_INET, domain)
                                         : has_address(AF_INET6, domain, colon - 1);
}

/// A URI of RFC 3986, which has a scheme.
bool is_uri(std::string_view text) {
  const auto character = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[[:xdigit:]]{{2}}))", more);
  };
  static const RE2 shape{fmt::format(
      R"([[:alpha:]][[:alnum:]+.-]*:(//({user}*@)?({literal}|{host}*)(:\d*)?(/{path}*)?)"
      R"(|/?({segment}{path}*)?)(\?{query}*)?(#{query}*)?)",
      fmt::arg("user", character(":")), fmt::arg("host", character("")),
      fmt::arg("literal", R"(\[([[:xdigit:]:.]+|[Vv][[:xdigit:]]+\.[\w.~!$&'()*+,;=:-]+)\])"),
      fmt::arg("segment", character(":@")), fmt::arg("path", character(":@/")),
      fmt::arg("query", character(":@/?")))};
  if (!RE2::FullMatch(text, shape)) return false;
  const auto bracket = text.find('[');
  return bracket == std::string_view::npos || text[bracket + 1] == 'v' ||
         text[bracket + 1] == 'V' || has_address(AF_INET6, text);
}

constexpr std::array<string_format, 6> formats{{
    {"date", "a date such as 2030-01-31", is_date},
    {"time", "a time such as 09:30:00Z", is_time},
    {"date-time", "a date and time such as 2030-01-31T09:30:00Z", is_date_time},
    {"email", "an email address", is_email},
    {"uuid", "a UUID", is_uuid},
    {"uri", "a URI with a scheme", is_uri},
}};

}  // namespace

const string_format* find_format(std::string_view name) {
  const auto* found = std::ranges::find(formats, name, &string_format::name);
  return found != formats.end() ? found : nullptr;
}

}  // namespace millrace::schema
