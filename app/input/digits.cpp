#include "app/input/digits.hpp"

#include <limits>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "millrace/error.hpp"

namespace millrace::app {
namespace {

std::string significant_digits(std::string_view number) {
  std::string digits{number.substr(0, number.find_first_of("eE"))};
  std::erase(digits, '.');
  digits.erase(0, digits.find_first_not_of("-0"));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits;
}

}  // namespace

stored_digits digits_when_stored(std::string_view number) {
  if (number.size() <= std::numeric_limits<double>::digits10 &&
      number.find_first_of("eE") == std::string_view::npos)
    return stored_digits::same;
  const auto stored = parse_number(number);
  if (!stored) return stored_digits::lost;
  const auto written = significant_digits(number);
  if (written == significant_digits(to_json(*stored))) return stored_digits::same;
  const auto in_full =
      fmt::format("{:.{}e}", static_cast<double>(exact_value(*stored)), written.size() - 1);
  return written == significant_digits(in_full) ? stored_digits::respelled : stored_digits::lost;
}

void digit_check::check(std::string_view number) {
  if (may_round_) return;
  const auto outcome = digits_when_stored(number);
  if (outcome == stored_digits::same || (outcome == stored_digits::respelled && note_)) return;
  const auto stored = to_json(parse_number(number).value());
  if (outcome == stored_digits::lost)
    throw error{errc::bad_input,
                fmt::format("{:.40} has more digits than a number can hold, and would become {}; "
                            "make it a string, or pass --round",
                            number, stored)};
  note_ = fmt::format("numbers such as {:.40} are stored as doubles, and that one prints as {}",
                      number, stored);
}

}  // namespace millrace::app
