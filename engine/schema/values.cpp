#include "engine/schema/values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"

namespace millrace::schema {
namespace {

void append_text(std::string& out, std::string_view text) {
  fmt::format_to(std::back_inserter(out), "\"{}:{}", text.size(), text);
}

/// Appends bytes that are the same exactly for equal values.
void append_identity(std::string& out, const json::value& value) {
  if (const auto* text = value.if_string()) {
    append_text(out, *text);
  } else if (const auto* items = value.if_array()) {
    out += '[';
    for (const auto& item : *items) append_identity(out, item);
  } else if (const auto* members = value.if_object()) {
    std::map<std::string_view, const json::value*> sorted;
    for (const auto& member : *members) sorted.emplace(member.key(), &member.value());
    out += '{';
    for (const auto& [name, member] : sorted) {
      append_text(out, name);
      append_identity(out, *member);
    }
  } else {
    out += excerpt(value);  // This never cuts a scalar short, and unlike `to_json` it allows a NaN.
  }
  out += ';';
}

std::string identity(const json::value& value) {
  std::string out;
  append_identity(out, value);
  return out;
}

}  // namespace

value_set::value_set(const json::array& values) {
  for (const auto& value : values) insert(value);
}

bool value_set::insert(const json::value& value) {
  return value.is_string() ? strings_.emplace(std::string_view{value.get_string()}).second
                           : others_.insert(identity(value)).second;
}

bool value_set::contains(const json::value& value) const {
  return value.is_string() ? strings_.contains(std::string_view{value.get_string()})
                           : others_.contains(identity(value));
}

std::optional<std::size_t> first_repeat(const json::array& items) {
  value_set seen;
  for (std::size_t i = 0; i < items.size(); ++i)
    if (!seen.insert(items[i])) return i;
  return std::nullopt;
}

decimal::decimal(const json::value& number) {
  const auto size = std::abs(exact_value(number));
  if (size == std::trunc(size) && size <= UINT64_MAX) {
    digits_ = static_cast<std::uint64_t>(size);
    for (; digits_ != 0 && digits_ % 10 == 0; digits_ /= 10) ++exponent_;
    return;
  }
  std::array<char, 32> text{};  // The shortest digits, as in "1.999e+01".
  std::to_chars(text.begin(), text.end(), static_cast<double>(size), std::chars_format::scientific);
  const char* next = text.data();
  for (exponent_ = 1; *next != 'e'; ++next) {
    if (*next == '.') continue;
    digits_ = digits_ * 10 + (*next - '0');
    --exponent_;
  }
  exponent_ += std::stoi(next + 1);
}

bool decimal::is_multiple_of(const decimal& divisor) const {
  if (digits_ == 0) return true;
  if (exponent_ < divisor.exponent_) return false;
  __uint128_t remainder = digits_ % divisor.digits_;
  for (int i = divisor.exponent_; i < exponent_ && remainder != 0; ++i)
    remainder = remainder * 10 % divisor.digits_;
  return remainder == 0;
}

}  // namespace millrace::schema
