#include "engine/schema/uri.hpp"

#include <filesystem>

#include <boost/algorithm/hex.hpp>
#include <re2/re2.h>

namespace millrace::schema {
namespace {

/// Each part but the fragment keeps its delimiter, so that an absent one is empty.
struct uri_parts {
  std::string scheme, authority, path, query, fragment;
};

uri_parts split(std::string_view text) {
  static const RE2 parts{R"((?s)([^:/?#]+:)?(//[^/?#]*)?([^?#]*)(\?[^#]*)?#?(.*))"};
  uri_parts uri;
  RE2::FullMatch(text, parts, &uri.scheme, &uri.authority, &uri.path, &uri.query, &uri.fragment);
  return uri;
}

std::string percent_decoded(re2::StringPiece text) {
  static const RE2 escape{"(?s)(.*?)%([[:xdigit:]]{2})"};
  std::string decoded;
  for (std::string plain, digits; RE2::Consume(&text, escape, &plain, &digits);)
    decoded += plain + boost::algorithm::unhex(digits);
  return decoded.append(text.data(), text.size());
}

}  // namespace

resolved_uri resolve_uri(std::string_view base, std::string_view reference) {
  const auto from = split(base);
  auto to = split(reference);
  if (to.scheme.empty() && to.authority.empty()) {
    to.authority = from.authority;
    if (to.path.empty()) {
      to.path = from.path;
      if (to.query.empty()) to.query = from.query;
    } else if (!to.path.starts_with('/')) {
      const bool bare_host = !from.authority.empty() && from.path.empty();
      to.path.insert(0, bare_host ? "/" : from.path.substr(0, from.path.rfind('/') + 1));
    }
  }
  if (to.scheme.empty()) to.scheme = from.scheme;
  const auto path = std::filesystem::path{to.path}.lexically_normal().generic_string();
  return {to.scheme + to.authority + path + to.query, percent_decoded(to.fragment)};
}

}  // namespace millrace::schema
