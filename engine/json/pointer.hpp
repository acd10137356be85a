#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/json.hpp"

// RFC 6901 JSON Pointers, as lists of unescaped tokens.
namespace millrace {

using pointer = std::vector<std::string>;

/// Returns nothing if `text` is not a pointer.
std::optional<pointer> parse_pointer(std::string_view text);

/// The pointer text for the member `token` of the value at `parent`.
std::string child_pointer(std::string_view parent, std::string_view token);

/// The array position that `token` spells: digits, with no leading zero.
std::optional<std::size_t> array_index(std::string_view token);

/// The value at `path`, or null if there is none.
const json::value* resolve(const json::value& root, std::span<const std::string> path);
json::value* resolve(json::value& root, std::span<const std::string> path);

}  // namespace millrace
