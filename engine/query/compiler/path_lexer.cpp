#include "engine/query/compiler/path_lexer.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/format.h>
#include <utf8proc.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

}  // namespace

bool path_lexer::take(std::string_view token) {
  if (!rest_.starts_with(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

bool path_lexer::take_spaced(std::string_view token) {
  const auto before = rest_;
  skip_blanks();
  if (take(token)) return true;
  rest_ = before;
  return false;
}

void path_lexer::expect(std::string_view token) {
  skip_blanks();
  if (!take(token)) refuse(token);
}

void path_lexer::skip_blanks() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n\r"), rest_.size()));
}

std::string_view path_lexer::word(bool beyond_ascii) {
  if (rest_.empty() || is_digit(rest_.front())) return {};
  const auto end = std::ranges::find_if_not(rest_, [&](char c) {
    return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           (beyond_ascii && (c & 0x80) != 0);
  });
  const std::string_view taken{rest_.begin(), end};
  rest_.remove_prefix(taken.size());
  return taken;
}

std::optional<std::int64_t> path_lexer::integer() {
  if (rest_.empty() || (rest_.front() != '-' && !is_digit(rest_.front()))) return std::nullopt;
  constexpr auto safe = (std::int64_t{1} << 53) - 1;
  std::int64_t value = 0;
  const auto [end, failure] = std::from_chars(rest_.begin(), rest_.end(), value);
  const std::string_view written{rest_.begin(), end};
  if (failure != std::errc{} || value < -safe || value > safe || written != std::to_string(value))
    refuse("a whole number below 2^53 with no leading zero");
  rest_.remove_prefix(written.size());
  return value;
}

std::optional<std::string> path_lexer::quoted() {
  if (!rest_.starts_with('"') && !rest_.starts_with('\'')) return std::nullopt;
  const auto quote = rest_.substr(0, 1);
  take(quote);
  std::string text;
  while (!take(quote)) {
    if (rest_.empty() || static_cast<unsigned char>(rest_.front()) < 0x20)
      refuse("a closing quote, or an escape for a control character");
    if (take("\\")) {
      unescape(text, quote.front());
    } else {
      text += rest_.front();
      rest_.remove_prefix(1);
    }
  }
  return text;
}

void path_lexer::unescape(std::string& out, char quote) {
  if (take("u")) {
    auto code_point = hex_unit();
    if (code_point >= 0xD800 && code_point <= 0xDFFF) {
      const auto low = code_point < 0xDC00 && take("\\u") ? hex_unit() : 0;
      if (low < 0xDC00 || low > 0xDFFF) refuse("a whole surrogate pair");
      code_point = 0x10000 + ((code_point - 0xD800) << 10) + (low - 0xDC00);
    }
    std::array<utf8proc_uint8_t, 4> bytes{};
    out.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code_point, bytes.data()));
    return;
  }
  const auto known =
      rest_.empty() ? std::string::npos : (std::string{"bfnrt/\\"} + quote).find(rest_[0]);
  if (known == std::string::npos) refuse("a JSON escape");
  out += known < 5 ? "\b\f\n\r\t"[known] : rest_.front();
  rest_.remove_prefix(1);
}

std::int32_t path_lexer::hex_unit() {
  const auto digits = rest_.substr(0, 4);
  std::uint16_t unit = 0;
  if (digits.size() < 4 ||
      std::from_chars(digits.begin(), digits.end(), unit, 16).ptr != digits.end())
    refuse("four hexadecimal digits");
  rest_.remove_prefix(4);
  return unit;
}

std::optional<json::value> path_lexer::constant() {
  if (const auto text = quoted()) return json::value(*text);
  if (take("true")) return json::value(true);
  if (take("false")) return json::value(false);
  if (take("null")) return json::value(nullptr);
  const auto written = rest_.substr(0, json_number_length(rest_));
  if (written.empty()) return std::nullopt;
  auto number = parse_number(written);
  if (!number) refuse("a number that a double holds");
  take(written);
  return number;
}

void path_lexer::refuse(std::string_view wanted) const {
  fail(errc::query_bad_path,
       fmt::format(
           "{} is not a path: character {} should be {}; for text that starts with $, write $$",
           excerpt(json::value(text_)), code_points(since(text_)) + 1, wanted),
       at_);
}

}  // namespace millrace::query
