#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// UTF-8 text by characters, which are code points.
namespace millrace::relational {

inline bool starts_character(char byte) {
  return (byte & 0xC0) != 0x80;
}

std::int64_t count_characters(std::string_view text);

/// Takes up to `count` characters off the front of `text`.
std::string_view take_characters(std::string_view& text, std::int64_t count = 1);

/// Where `part` starts in `text`, or `npos`. It takes linear time on any input.
std::size_t find_bytes(std::string_view text, std::string_view part);

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// Replaces `out` with a form of `text` that ignores case, character for character. Only an ASCII
/// letter folds to an ASCII letter, so an index can still find a prefix.
void fold_case(std::string_view text, std::string& out);

}  // namespace millrace::relational
