#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

inline void drop_byte_order_mark(std::string& text) {
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
}

/// The bytes in the UTF-8 character that starts `text`, or 0 if it is malformed.
std::size_t utf8_width(std::string_view text);

/// `text` with each malformed byte replaced by U+FFFD, for quoting bad input in a message.
std::string valid_utf8(std::string_view text);

/// Whether `name` matches `[A-Za-z_][A-Za-z0-9_]*`.
bool is_identifier(std::string_view name);

/// Whether `name` matches `[A-Za-z0-9_-]{1,100}`.
bool is_plain_name(std::string_view name);

/// `text` with its ASCII letters in lower case, which is how SQLite compares names.
std::string ascii_lower(std::string_view text);

/// The end of a message about an unknown name: `; did you mean "total"?`, or nothing if there are
/// no candidates.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace millrace
