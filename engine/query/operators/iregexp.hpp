#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace millrace::query {

/// Compiling cannot be interrupted, and this keeps it short.
inline constexpr std::size_t max_pattern_bytes = 4096;

/// An RFC 9485 pattern in RE2's syntax, or nothing if it is not one. `^` and `$` are anchors, as
/// they are in the RFC's own mappings. RE2 is left to refuse a range that runs backwards.
std::optional<std::string> iregexp_to_re2(std::string_view pattern);

}  // namespace millrace::query
