#include "engine/json/number.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "engine/json/exact_sum.hpp"

namespace millrace {
namespace {

template <class Number>
std::optional<Number> read_whole_text(std::string_view text) {
  Number number{};
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

template <class... Format>
void append_chars(std::string& out, Format... format) {
  std::array<char, 48> text;
  out.append(text.data(), std::to_chars(text.begin(), text.end(), format...).ptr);
}

void append_double(std::string& out, double value) {
  const auto size = std::abs(value);
  if (size >= 1e-6 && size < 1e21) return append_chars(out, value, std::chars_format::fixed);
  append_chars(out, value, std::chars_format::scientific);
  const auto exponent = out.rfind('e') + 2;
  if (out[exponent] == '0') out.erase(exponent, 1);
}

std::optional<json::value> as_integer(long double value) {
  if (std::isnan(value) || value < -0x1p63L || value >= 0x1p64L) return std::nullopt;
  auto integer = value < 0x1p63L ? json::value(static_cast<std::int64_t>(value))
                                 : json::value(static_cast<std::uint64_t>(value));
  if (exact_value(integer) != value) return std::nullopt;
  return integer;
}

}  // namespace

json::value canonical_number(double value) {
  if (value != std::trunc(value)) return value;
  return as_integer(value).value_or(value);
}

std::optional<std::int64_t> to_int64(const json::value& value) {
  if (value.is_int64()) return value.get_int64();
  if (!value.is_number()) return std::nullopt;
  const auto integer = as_integer(exact_value(value));
  return integer && integer->is_int64() ? std::optional{integer->get_int64()} : std::nullopt;
}

json::value add_numbers(const json::value& a, const json::value& b) {
  exact_sum sum;
  sum.add(a);
  sum.add(b);
  return sum.total();
}

decimal_digits shortest_decimal(double number) {
  std::array<char, 32> buffer{};
  const std::string_view text{
      buffer.data(),
      std::to_chars(buffer.begin(), buffer.end(), std::abs(number), std::chars_format::scientific)
          .ptr};
  const auto mark = text.find('e');
  decimal_digits found{};
  std::from_chars(&text[text[mark + 1] == '+' ? mark + 2 : mark + 1], text.data() + text.size(),
                  found.exponent);
  for (const char next : text.substr(0, mark))
    if (next != '.') found.digits = found.digits * 10 + (next - '0');
  if (mark > 1) found.exponent -= static_cast<int>(mark) - 2;
  if (number < 0) found.digits = -found.digits;
  return found;
}

std::optional<json::value> parse_number(std::string_view text) {
  if (const auto integer = read_whole_text<std::int64_t>(text)) return json::value(*integer);
  if (const auto large = read_whole_text<std::uint64_t>(text)) return json::value(*large);
  if (const auto real = read_whole_text<double>(text)) return canonical_number(*real);
  return std::nullopt;
}

void append_number(std::string& out, const json::value& number) {
  if (number.is_int64()) return append_chars(out, number.get_int64());
  if (number.is_uint64()) return append_chars(out, number.get_uint64());
  const auto canonical = canonical_number(number.get_double());
  if (canonical.is_double()) return append_double(out, canonical.get_double());
  append_number(out, canonical);
}

}  // namespace millrace
