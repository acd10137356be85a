#pragma once

#include <cstdint>
#include <string_view>

#include "millrace/json.hpp"

namespace millrace {

struct text_position {
  std::uint64_t line = 1;
  std::uint64_t column = 1;
};

enum class repeated_members { keep_last, refuse };

/// As `parse_json`, for `text` that starts at `origin` in a longer one. An error gives its place in
/// the longer text, leaving the line out if it is `origin`'s.
json::value parse_json_at(std::string_view text, text_position origin,
                          repeated_members repeats = repeated_members::keep_last);

}  // namespace millrace
