#include "app/input/numeral.hpp"

#include <algorithm>

namespace millrace::app {
namespace {

// Removes and returns the digits that start `text`.
std::string_view take_digits(std::string_view& text) {
  const std::string_view digits{
      text.begin(), std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; })};
  text.remove_prefix(digits.size());
  return digits;
}

// Removes and returns whichever of `choices` starts `text`.
std::string_view take(std::string_view& text, std::initializer_list<std::string_view> choices) {
  for (const auto choice : choices) {
    if (!text.starts_with(choice)) continue;
    const auto taken = text.substr(0, choice.size());
    text.remove_prefix(taken.size());
    return taken;
  }
  return {};
}

// Appends the groups that follow a separator. Each has three digits, except in India's 12,34,567.
bool take_groups(std::string_view& text, std::string_view separator, std::string& whole) {
  if (whole.empty() || whole.size() > 3 || whole.front() == '0') return false;
  for (;;) {
    const auto group = take_digits(text);
    whole += group;
    if (take(text, {separator}).empty()) return group.size() == 3;
    if (group.size() != 3 && (group.size() != 2 || separator != ",")) return false;
  }
}

}  // namespace

std::optional<numeral> read_numeral(std::string_view text, char decimal_mark) {
  numeral number;
  const auto sign = take(text, {"+", "-", "\u2212"});
  std::string whole{take_digits(text)};
  number.separator =
      take(text, {decimal_mark == '.' ? "," : ".", " ", "\u00A0", "\u2009", "\u202F", "'", "’"});
  if (!number.separator.empty() && !take_groups(text, number.separator, whole)) return std::nullopt;

  const bool has_mark = !take(text, {{&decimal_mark, 1}}).empty();
  number.fraction = take_digits(text);
  number.exponent = text;
  if (!take(text, {"e", "E"}).empty()) {
    number.resembles_code = take(text, {"+", "-"}).empty() && !has_mark;
    if (take_digits(text).empty()) return std::nullopt;
  }
  if (!text.empty() || (whole.empty() && number.fraction.empty())) return std::nullopt;
  number.resembles_code |=
      sign == "+" || (whole.size() > 1 && whole[0] == '0') || (has_mark && number.fraction.empty());

  whole.erase(0, whole.find_first_not_of('0'));
  const auto decimals = number.fraction.substr(0, number.fraction.find_last_not_of('0') + 1);
  number.json.append(sign.empty() || sign == "+" ? "" : "-")
      .append(whole.empty() ? "0" : whole)
      .append(decimals.empty() ? "" : ".")
      .append(decimals)
      .append(number.exponent);
  return number;
}

bool is_year(std::string_view text) {
  const auto digits = take_digits(text);
  return text.empty() && digits.size() == 4 && digits >= "1500" && digits <= "2200";
}

}  // namespace millrace::app
