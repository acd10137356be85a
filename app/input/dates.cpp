#include "app/input/dates.hpp"

#include <array>
#include <chrono>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/text.hpp"

namespace millrace::app {
namespace {

bool is_word(const std::string& part) {
  return part.front() > '9';
}

// From 1, or 0 if `part` is neither a number nor the start of a month's English name.
unsigned month_number(const std::string& part) {
  constexpr std::array<std::string_view, 12> names{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
  if (!is_word(part)) return std::stoul(part);
  for (unsigned i = 0; i < names.size(); ++i)
    if (names[i].starts_with(ascii_lower(part))) return i + 1;
  return 0;
}

// Reads the date that starts `text`, and leaves what follows it in `time`.
std::optional<std::string> read_start(std::string_view text, date_order order, std::string& time) {
  static const RE2 form{
      R"((\d{4}|\d\d?|[A-Za-z]{3,9})[-/., ]+(\d\d?|[A-Za-z]{3,9})[-/., ]+(\d{4}|\d\d?)(?:,?[Tt ](.+))?)"};
  std::string year;
  std::string month;
  std::string day;
  if (!RE2::FullMatch(text, form, &year, &month, &day, &time)) return std::nullopt;
  if (day.size() == 4) {
    std::swap(year, day);
    if (is_word(day) || (order == date_order::month_first && !is_word(month)))
      std::swap(day, month);
  }
  if (year.size() != 4 || is_word(year) || day.size() > 2) return std::nullopt;
  const auto month_of_year = month_number(month);
  const auto day_of_month = std::stoi(day);
  if (month_of_year > 12 ||
      !(std::chrono::year{std::stoi(year)} / std::chrono::month{month_of_year} / day_of_month).ok())
    return std::nullopt;
  return fmt::format("{}-{:02}-{:02}", year, month_of_year, day_of_month);
}

std::string_view time_format_of(std::string_view text) {
  static const RE2 form{R"((\d{4}-\d\d-\d\d)(?:T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?)"
                        R"((?:Z|[-+](?:[01]\d|2[0-3]):[0-5]\d))?)"};
  std::string date;
  if (!RE2::FullMatch(text, form, &date) || !read_date(date, date_order::day_first)) return "";
  return date == text ? "date" : "date-time";
}

}  // namespace

std::optional<std::string> read_date(std::string_view text, date_order order) {
  static const RE2 midnight{R"(0?0:00(?::00(?:\.0+)?)?)"};
  std::string time;
  const auto date = read_start(text, order, time);
  return time.empty() || RE2::FullMatch(time, midnight) ? date : std::nullopt;
}

std::optional<std::string> read_date_time(std::string_view text, date_order order) {
  static const RE2 form{
      R"((\d\d?:\d\d)(:\d\d(?:\.\d+)?)? ?(?:[Zz]|UTC|GMT|([-+]\d\d)(?::?(\d\d))?))"};
  std::string time;
  std::string clock;
  std::string seconds;
  std::string offset;
  std::string minutes;
  const auto date = read_start(text, order, time);
  if (!date || !RE2::FullMatch(time, form, &clock, &seconds, &offset, &minutes))
    return std::nullopt;
  return fmt::format("{}T{:0>5}{}{}", *date, clock, seconds.empty() ? ":00" : seconds,
                     offset.empty() ? "Z" : fmt::format("{}:{:0>2}", offset, minutes));
}

void time_survey::add_string(std::string_view text) {
  if (all_lack_offset_.value_or(true))
    all_lack_offset_ = read_date_time(fmt::format("{}Z", text), date_order::day_first).has_value();
  if (is_ruled_out()) return;
  const auto found = time_format_of(text);
  format_ = format_.value_or(found) == found ? found : "";
}

void time_survey::add_cell(std::string_view text) {
  if (is_ruled_out()) return add_string(text);
  constexpr std::size_t date_size = 10;
  const auto time = read_date_time(text, date_order::day_first);
  add_string(time && time->starts_with(text.substr(0, date_size)) ? *time : text);
}

void time_survey::explain(std::string_view name, std::vector<std::string>& notes) const {
  if (all_lack_offset_.value_or(false))
    notes.push_back(fmt::format(
        "the column \"{0}\" is text, because its times have no offset; to compare them as times in "
        "UTC, write \"{0}\"::timestamptz",
        name));
}

}  // namespace millrace::app
