#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <string>

#include "app/cli/arguments.hpp"

// The values that arguments spell. Each throws `bad_argument` for other text.
namespace millrace::app {

/// An empty name is usually a shell variable that was not set.
inline std::filesystem::path file_name(const std::string& text) {
  if (text.empty()) throw bad_argument{"a file name"};
  return text;
}

/// Always decimal, since a sequence number starts with zeros.
inline std::uint64_t whole_number(std::string_view text, std::int64_t least) {
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc{} || end != text.end() || number < least)
    throw bad_argument{"a whole number from " + std::to_string(least)};
  return number;
}

}  // namespace millrace::app
