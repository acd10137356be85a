#include "engine/json/pointer.hpp"

#include <charconv>
#include <utility>

namespace millrace {

std::optional<pointer> parse_pointer(std::string_view text) {
  if (!text.empty() && text.front() != '/') return std::nullopt;
  pointer tokens;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '/') {
      tokens.emplace_back();
    } else if (text[i] != '~') {
      tokens.back() += text[i];
    } else {
      const auto escape = text.substr(++i, 1);
      if (escape != "0" && escape != "1") return std::nullopt;
      tokens.back() += escape == "0" ? '~' : '/';
    }
  }
  return tokens;
}

std::string child_pointer(std::string_view parent, std::string_view token) {
  auto text = std::string{parent} + '/';
  for (const char c : token) {
    if (c == '~' || c == '/')
      text += c == '~' ? "~0" : "~1";
    else
      text += c;
  }
  return text;
}

std::optional<std::size_t> array_index(std::string_view token) {
  std::size_t index = 0;
  const auto [end, failure] = std::from_chars(token.begin(), token.end(), index);
  if (failure != std::errc{} || end != token.end()) return std::nullopt;
  if (token.size() > 1 && token.front() == '0') return std::nullopt;
  return index;
}

const json::value* resolve(const json::value& root, std::span<const std::string> path) {
  const auto* value = &root;
  for (const auto& token : path) {
    if (const auto* members = value->if_object()) {
      value = members->if_contains(token);
    } else {
      const auto index = array_index(token);
      value = index && value->is_array() ? value->get_array().if_contains(*index) : nullptr;
    }
    if (value == nullptr) break;
  }
  return value;
}

json::value* resolve(json::value& root, std::span<const std::string> path) {
  return const_cast<json::value*>(resolve(std::as_const(root), path));
}

}  // namespace millrace
