#include "engine/query/functions/unicode.hpp"

#include <algorithm>
#include <cstring>

#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "engine/text.hpp"

namespace millrace::relational {
namespace {

bool is_ascii(std::string_view text) {
  char seen = 0;
  for (const char byte : text) seen = static_cast<char>(seen | byte);
  return (seen & 0x80) == 0;
}

icu::UnicodeString decoded(std::string_view text) {
  return icu::UnicodeString::fromUTF8(text);
}

std::string encoded(const icu::UnicodeString& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

}  // namespace

std::int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, starts_character);
}

std::string_view take_characters(std::string_view& text, std::int64_t count) {
  std::size_t end = 0;
  for (; end < text.size(); ++end)
    if (starts_character(text[end]) && count-- <= 0) break;
  const auto taken = text.substr(0, end);
  text.remove_prefix(end);
  return taken;
}

std::size_t find_bytes(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (text.empty()) return std::string_view::npos;  // It may have no address.
  const auto* found =
      static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  return found == nullptr ? std::string_view::npos : static_cast<std::size_t>(found - text.data());
}

std::string lower_case(std::string_view text) {
  return is_ascii(text) ? ascii_lower(text)
                        : encoded(decoded(text).toLower(icu::Locale::getRoot()));
}

std::string upper_case(std::string_view text) {
  return encoded(decoded(text).toUpper(icu::Locale::getRoot()));
}

void fold_case(std::string_view text, std::string& out) {
  if (is_ascii(text)) {
    out.resize(text.size());
    std::ranges::transform(text, out.data(), [](char byte) {
      return static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte | ('a' ^ 'A') : byte);
    });
    return;
  }
  constexpr UChar32 past_ascii = 0x80;
  const auto given = decoded(text);
  icu::UnicodeString folded;
  for (std::int32_t i = 0; i < given.length(); i = given.moveIndex32(i, 1)) {
    const auto next = given.char32At(i);
    const auto plain = u_foldCase(next, U_FOLD_CASE_DEFAULT);
    folded.append(next >= past_ascii && plain < past_ascii ? next : plain);
  }
  out = encoded(folded);
}

}  // namespace millrace::relational
