#include "jobs/cron.hpp"

#include <map>
#include <sstream>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::jobs {
namespace {

using cctz::civil_day;

// 29 February on a given weekday can be 40 years away.
constexpr int search_years = 41;
constexpr int longest_jump_minutes = 3 * 60;
constexpr int sunday = 0;
constexpr int saturday = 6;

[[noreturn]] void refuse(std::string reason) {
  throw error{errc::bad_option, std::move(reason), {.doc_path = "/cron"}};
}

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  boost::split(items, list, boost::is_any_of(","));
  return items;
}

struct field {
  std::string_view name;
  int least;
  int most;
  int cycle;  ///< How many distinct values it has. Sunday is both 0 and 7.
  std::string_view other_forms = {};
  std::vector<std::string_view> words = {};  ///< The names of the values, from `least` on.

  cron::values parse_list(const std::string& list) const {
    cron::values all;
    for (const auto& item : items_of(list)) all |= parse(item);
    return all;
  }

  // Parses a value, a range or `*`, with or without a step. A range such as 22-2 wraps around.
  cron::values parse(const std::string& item) const {
    static const RE2 range{R"((?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,9}))?)"};
    std::string from, to, step;
    if (!RE2::FullMatch(item, range, &from, &to, &step)) refuse_item(item);
    const int first = from.empty() ? least : value_of(from);
    const int last = !to.empty() ? value_of(to) : from.empty() || !step.empty() ? most : first;
    const int stride = step.empty() ? 1 : std::stoi(step);
    if (stride < 1 || stride > cycle)
      refuse(fmt::format(
          "the step of {} must be from 1 to {}, since it counts only within the {} field; for "
          "a longer interval, use everyMs",
          excerpt(json::value(item)), cycle, name));
    cron::values all;
    for (int value = first; value <= (last < first ? last + cycle : last); value += stride)
      all.set(wrapped(value));
    return all;
  }

  int wrapped(int value) const { return least + (value - least) % cycle; }

  int value_of(const std::string& text) const {
    for (std::size_t i = 0; i < words.size(); ++i)
      if (text.size() >= 3 && words[i].starts_with(text)) return least + static_cast<int>(i);
    const int value = text.find_first_not_of("0123456789") == text.npos ? std::stoi(text) : -1;
    if (value < least || value > most) refuse_item(text);
    return value;
  }

  [[noreturn]] void refuse_item(std::string_view item) const {
    const auto shown = excerpt(json::value(item));
    if (item == "h" || item.starts_with("h(") || item.find('~') != item.npos)
      refuse(fmt::format("{} asks for a random {}, but a schedule's times are fixed: pick one",
                         shown, name));
    refuse(fmt::format("{} is no {}: use *, values from {} to {}, {}lists, ranges and steps", shown,
                       name, least, most, other_forms));
  }
};

int weekday_of(civil_day day) {
  return (static_cast<int>(cctz::get_weekday(day)) + 1) % 7;  // cctz counts from Monday.
}

civil_day last_of_month(civil_day day) {
  return civil_day{cctz::civil_month{day} + 1} - 1;
}

// The nearest day from Monday to Friday in the same month.
civil_day nearest_workday(civil_day day) {
  if (weekday_of(day) == saturday) return day.day() == 1 ? day + 2 : day - 1;
  if (weekday_of(day) == sunday) return day == last_of_month(day) ? day - 2 : day + 1;
  return day;
}

cron::day_test parse_date(const std::string& item) {
  static const field date{"day of the month", 1, 31, 31, "L, L-3, 15W, LW, "};
  static const RE2 one_day{R"((?:(\d{1,2})|l(?:-(\d{1,2}))?)(w?))"};
  std::string number, before_last, workday;
  if (!RE2::FullMatch(item, one_day, &number, &before_last, &workday))
    return [days = date.parse(item)](civil_day day) { return days.test(day.day()); };
  const int fixed = number.empty() ? 0 : date.value_of(number);
  const int offset = before_last.empty() ? 0 : std::stoi(before_last);
  if (offset >= date.most) date.refuse_item(item);
  return [fixed, offset, moves = !workday.empty()](civil_day day) {
    const auto named = fixed > 0 ? day + (fixed - day.day()) : last_of_month(day) - offset;
    return named.month() == day.month() && day == (moves ? nearest_workday(named) : named);
  };
}

cron::day_test parse_weekday(const std::string& item) {
  static const field weekday{
      "weekday",
      0,
      7,
      7,
      "names, FRIL for a month's last Friday, FRI#2 for its second, ",
      {"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}};
  static const RE2 once_a_month{R"((\w{1,9})(?:l|#([1-5])))"};
  std::string name, nth;
  if (!RE2::FullMatch(item, once_a_month, &name, &nth))
    return [days = weekday.parse(item)](civil_day day) { return days.test(weekday_of(day)); };
  const int wanted = weekday.wrapped(weekday.value_of(name));
  if (nth.empty())
    return [=](civil_day day) { return weekday_of(day) == wanted && last_of_month(day) - day < 7; };
  return [wanted, week = std::stoi(nth)](civil_day day) {
    return weekday_of(day) == wanted && (day.day() + 6) / 7 == week;
  };
}

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream words{ascii_lower(text)};
  return {std::istream_iterator<std::string>{words}, {}};
}

std::vector<std::string> expand_shorthand(const std::vector<std::string>& words) {
  static const std::map<std::string_view, std::string_view> shorthands{
      {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
      {"@weekly", "0 0 * * 0"},  {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"}};
  if (words.size() == 1 && shorthands.contains(words[0])) return words_of(shorthands.at(words[0]));
  if (words[0] == "@reboot")
    refuse("@reboot names no time, and a schedule outlives its processes; enqueue a job at start");
  refuse(
      "a shorthand is one of @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually; "
      "for an interval, use everyMs");
}

std::vector<std::string> fields_of(std::string_view text) {
  auto fields = words_of(text);
  if (!fields.empty() && fields[0].starts_with('@')) return expand_shorthand(fields);
  if (!fields.empty() && fields[0].find("tz=") != std::string::npos)
    refuse("cron takes no time zone; name it in timezone");
  // More fields are refused: programs disagree on what a sixth means, and Quartz, which has one,
  // numbers weekdays differently.
  if (fields.size() != 5)
    refuse(
        fmt::format("cron takes five fields: minute, hour, day of the month, month and weekday{}",
                    fields.size() < 5 ? ""
                                      : "; leave out any seconds, year or command, and write "
                                        "weekdays by name, since 1 is Monday here"));
  for (auto& one : fields)
    if (one.starts_with('/')) one.insert(0, "*");
  for (const int day : {2, 4})
    if (fields[day] == "?") fields[day] = "*";
  return fields;
}

}  // namespace

cron::cron(std::string_view text) {
  static const field month{"month",
                           1,
                           12,
                           12,
                           "names, ",
                           {"january", "february", "march", "april", "may", "june", "july",
                            "august", "september", "october", "november", "december"}};
  const auto fields = fields_of(text);
  minutes_ = field{"minute", 0, 59, 60}.parse_list(fields[0]);
  hours_ = field{"hour", 0, 23, 24}.parse_list(fields[1]);
  std::ranges::transform(items_of(fields[2]), std::back_inserter(dates_), parse_date);
  months_ = month.parse_list(fields[3]);
  std::ranges::transform(items_of(fields[4]), std::back_inserter(weekdays_), parse_weekday);
  fixed_time_ = !fields[0].starts_with('*') && !fields[1].starts_with('*');
  either_day_ = !fields[2].starts_with('*') && !fields[4].starts_with('*');
  if (!first_match(cctz::civil_minute{})) refuse("no month of this schedule has that day");
}

bool cron::matches(civil_day day) const {
  if (!months_[day.month()]) return false;
  const auto passes = [day](const day_test& test) { return test(day); };
  const bool date = std::ranges::any_of(dates_, passes);
  const bool weekday = std::ranges::any_of(weekdays_, passes);
  return either_day_ ? date || weekday : date && weekday;
}

std::optional<cctz::civil_minute> cron::first_match(cctz::civil_minute from) const {
  for (auto at = from; at.year() <= from.year() + search_years;) {
    if (!matches(civil_day{at}))
      at = civil_day{at} + 1;
    else if (!hours_[at.hour()])
      at = cctz::civil_hour{at} + 1;
    else if (!minutes_[at.minute()])
      ++at;
    else
      return at;
  }
  return std::nullopt;
}

// Around a daylight-saving jump, an earlier local time can be a later instant. So the search starts
// a few hours before `after`.
timestamp cron::next(timestamp after, const cctz::time_zone& zone) const {
  using lookup = cctz::time_zone::civil_lookup;
  auto best = timestamp::max();
  const auto consider = [&](timestamp tick) {
    if (tick > after) best = std::min(best, tick);
  };
  const cctz::civil_minute start{cctz::convert(floor<std::chrono::seconds>(after), zone)};
  for (auto match = first_match(start - longest_jump_minutes);
       match && match->year() <= start.year() + search_years; match = first_match(*match + 1)) {
    const auto found = zone.lookup(*match);
    if (timestamp{std::min(found.pre, found.trans)} > best) break;
    if (found.kind != lookup::SKIPPED) consider(found.pre);
    if (found.kind == lookup::SKIPPED && fixed_time_) consider(found.trans);
    if (found.kind == lookup::REPEATED && !fixed_time_) consider(found.post);
  }
  if (best == timestamp::max()) refuse("the clock skips every time of this schedule");
  return best;
}

}  // namespace millrace::jobs
