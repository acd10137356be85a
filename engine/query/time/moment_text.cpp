#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/time/moment.hpp"

namespace millrace::query {
namespace {

using namespace std::chrono;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

// Takes text of the given shape, in which 0 is any digit, and returns its digits as one number.
std::optional<int> take(std::string_view& text, std::string_view shape) {
  if (text.size() < shape.size()) return std::nullopt;
  int digits = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == '0' ? !is_digit(text[i]) : text[i] != shape[i]) return std::nullopt;
    if (shape[i] == '0') digits = digits * 10 + (text[i] - '0');
  }
  text.remove_prefix(shape.size());
  return digits;
}

std::optional<minutes> take_hours_and_minutes(std::string_view& text) {
  const auto digits = take(text, "00:00");
  if (!digits || *digits / 100 > 23 || *digits % 100 > 59) return std::nullopt;
  return hours{*digits / 100} + minutes{*digits % 100};
}

std::optional<nanoseconds> take_fraction(std::string_view& text) {
  if (!take(text, ".")) return 0ns;
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  auto fraction = 0ns;
  for (nanoseconds place = 100ms; const auto digit = take(text, "0"); place /= 10)
    fraction += *digit * place;
  return fraction;
}

std::optional<minutes> take_offset(std::string_view& text) {
  if (take(text, "Z") || take(text, "z")) return 0min;
  const bool west = take(text, "-").has_value();
  if (!west && !take(text, "+")) return std::nullopt;
  const auto size = take_hours_and_minutes(text);
  return size && west ? -*size : size;
}

std::optional<moment> with_time(moment value, std::string_view text) {
  const auto minute = take_hours_and_minutes(text);
  const auto second = take(text, ":00");
  const auto fraction = take_fraction(text);
  const auto offset = take_offset(text);
  if (!minute || !second || *second > 60 || !fraction || !offset || !text.empty())
    return std::nullopt;
  value.leap_second = *second == 60;
  if (value.leap_second && (*minute - *offset + 1min) % days{1} != 0min) return std::nullopt;
  value.time = *minute + seconds{std::min(*second, 59)} + *fraction;
  value.offset = *offset;
  return value;
}

double amount_of(std::string digits) {
  std::ranges::replace(digits, ',', '.');
  double amount = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), amount);
  return amount;
}

}  // namespace

std::optional<moment> parse_moment(std::string_view text) {
  const auto digits = take(text, "0000-00-00");
  if (!digits) return with_time({}, text);
  const auto date = year{*digits / 10000} / (*digits / 100 % 100) / (*digits % 100);
  if (!date.ok()) return std::nullopt;
  if (text.empty()) return moment{date};
  if (!take(text, "T") && !take(text, "t") && !take(text, " ")) return std::nullopt;
  return with_time({date}, text);
}

std::optional<period> parse_period(std::string_view text) {
  static const RE2 grammar{
      fmt::format("(-?)P(?:{0}W|(?:{0}Y)?(?:{0}M)?(?:{0}D)?(?:T(?:{0}H)?(?:{0}M)?(?:{0}S)?)?)",
                  R"((\d{1,32}(?:[.,]\d{1,32})?))")};
  std::array<std::string, 8> parts;
  auto& [sign, w, y, mo, d, h, mi, s] = parts;
  if (text.ends_with('P') || text.ends_with('T') ||
      !RE2::FullMatch(text, grammar, &sign, &w, &y, &mo, &d, &h, &mi, &s))
    return std::nullopt;
  const double direction = sign.empty() ? 1 : -1;
  return period{
      direction * (amount_of(y) * 12 + amount_of(mo)),
      direction * (amount_of(w) * 7 + amount_of(d)),
      direction * (amount_of(h) * 3'600'000 + amount_of(mi) * 60'000 + amount_of(s) * 1000)};
}

std::string format_offset(minutes offset, std::string_view separator) {
  if (offset == 0min) return "Z";
  const auto size = abs(offset).count();
  return fmt::format("{}{:02}{}{:02}", offset < 0min ? '-' : '+', size / 60, separator, size % 60);
}

std::string format_moment(const moment& value) {
  std::string text;
  if (value.date)
    text = fmt::format("{:04}-{:02}-{:02}", year_of(value), month_of(value), day_of(value));
  if (!value.time) return text;
  const auto clock = value.clock();
  text += fmt::format("{}{:02}:{:02}:{:02}.{:09}", value.date ? "T" : "", clock.hours().count(),
                      clock.minutes().count(), value.whole_seconds(), clock.subseconds().count());
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text + format_offset(value.offset, ":");
}

}  // namespace millrace::query
