#pragma once

#include <string>
#include <string_view>

namespace millrace::schema {

struct resolved_uri {
  std::string resource;  ///< Absolute, without the fragment.
  std::string fragment;  ///< Percent-decoded.
};

/// Resolves `reference` against the absolute URI `base`, as RFC 3986 section 5 does.
resolved_uri resolve_uri(std::string_view base, std::string_view reference);

}  // namespace millrace::schema
