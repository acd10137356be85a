#include "engine/text.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <utf8proc.h>

namespace millrace {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    auto diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const auto replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::size_t utf8_width(std::string_view text) {
  utf8proc_int32_t code_point = 0;
  const auto width = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                      std::ssize(text), &code_point);
  return width < 0 ? 0 : static_cast<std::size_t>(width);
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const auto width = utf8_width(text);
    valid += width == 0 ? "\uFFFD" : text.substr(0, width);
    text.remove_prefix(std::max<std::size_t>(width, 1));
  }
  return valid;
}

bool is_identifier(std::string_view name) {
  const auto starts = [](char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !name.empty() && starts(name.front()) &&
         std::ranges::all_of(name, [&](char c) { return starts(c) || (c >= '0' && c <= '9'); });
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 100 && std::ranges::all_of(name, [](char c) {
    return c == '-' || is_identifier(std::string{'_', c});
  });
}

std::string ascii_lower(std::string_view text) {
  std::string lower{text};
  for (char& c : lower)
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  return lower;
}

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return {};
  constexpr std::size_t compared = 64;  // The distance is quadratic, and names come from users.
  const auto wanted = ascii_lower(name.substr(0, compared));
  const auto nearest = std::ranges::min_element(candidates, {}, [&](std::string_view candidate) {
    return edit_distance(wanted, ascii_lower(candidate.substr(0, compared)));
  });
  return "; did you mean \"" + *nearest + "\"?";
}

}  // namespace millrace
