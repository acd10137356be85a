#include "jobs/schedule.hpp"

#include <sstream>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/writer.hpp"
#include "engine/query/time/zone.hpp"
#include "engine/text.hpp"
#include "jobs/kinds.hpp"

namespace millrace::jobs {
namespace {

using namespace std::chrono_literals;

// 29 February on a given weekday can be 40 years away.
constexpr int search_years = 41;
constexpr int longest_jump_minutes = 3 * 60;

[[noreturn]] void refuse(std::string_view member, std::string reason) {
  throw error{errc::bad_option, std::move(reason), {.doc_path = fmt::format("/{}", member)}};
}

struct field {
  std::string_view name;
  int least;
  int most;
  std::string_view words = {};  ///< Three letters for each value from `least` on.

  std::bitset<60> parse(const std::string& text) const {
    static const RE2 range{R"((?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9]\d?))?)"};
    std::bitset<60> values;
    std::vector<std::string> parts;
    for (const auto& part : boost::split(parts, text, boost::is_any_of(","))) {
      std::string from, to, step;
      if (!RE2::FullMatch(part, range, &from, &to, &step)) misread(part);
      const int first = from.empty() ? least : value_of(from);
      const int last = !to.empty() ? value_of(to) : from.empty() || !step.empty() ? most : first;
      const int stride = step.empty() ? 1 : std::stoi(step);
      if (first > last || stride > most) misread(part);
      for (int value = first; value <= last; value += stride) values.set(value);
    }
    return values;
  }

  int value_of(const std::string& text) const {
    for (std::size_t at = 0; at < words.size(); at += 4)
      if (words.substr(at, 3) == text) return least + static_cast<int>(at / 4);
    const int value = text.find_first_not_of("0123456789") == text.npos ? std::stoi(text) : -1;
    if (value < least || value > most) misread(text);
    return value;
  }

  [[noreturn]] void misread(std::string_view part) const {
    refuse("cron", fmt::format("{} is no {}: use *, values from {} to {}, rising ranges and steps",
                               excerpt(json::value(part)), name, least, most));
  }
};

std::vector<std::string> fields_of(std::string_view text) {
  static const std::map<std::string_view, std::string_view> shorthands{{"@hourly", "0 * * * *"},
                                                                       {"@daily", "0 0 * * *"},
                                                                       {"@weekly", "0 0 * * 0"},
                                                                       {"@monthly", "0 0 1 * *"},
                                                                       {"@yearly", "0 0 1 1 *"}};
  std::istringstream words{ascii_lower(shorthands.contains(text) ? shorthands.at(text) : text)};
  std::vector<std::string> fields{std::istream_iterator<std::string>{words}, {}};
  if (fields.size() != 5)
    refuse("cron", "cron takes five fields: minute, hour, day of the month, month and weekday");
  return fields;
}

}  // namespace

cron::cron(std::string_view text) {
  const auto fields = fields_of(text);
  minutes_ = field{"minute", 0, 59}.parse(fields[0]);
  hours_ = field{"hour", 0, 23}.parse(fields[1]);
  days_ = field{"day of the month", 1, 31}.parse(fields[2]);
  months_ =
      field{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"}.parse(fields[3]);
  weekdays_ = field{"weekday", 0, 7, "sun mon tue wed thu fri sat"}.parse(fields[4]);
  if (weekdays_[0]) weekdays_.set(7);
  fixed_time_ = !fields[0].starts_with('*') && !fields[1].starts_with('*');
  either_day_ = !fields[2].starts_with('*') && !fields[4].starts_with('*');
  if (!first_match(cctz::civil_minute{})) refuse("cron", "no month of this schedule has that day");
}

bool cron::matches(cctz::civil_day day) const {
  const bool date = days_[day.day()];
  const bool weekday = weekdays_[static_cast<int>(cctz::get_weekday(day)) + 1];  // From Monday.
  return months_[day.month()] && (either_day_ ? date || weekday : date && weekday);
}

std::optional<cctz::civil_minute> cron::first_match(cctz::civil_minute from) const {
  for (auto at = from; at.year() <= from.year() + search_years;) {
    if (!matches(cctz::civil_day{at}))
      at = cctz::civil_day{at} + 1;
    else if (!hours_[at.hour()])
      at = cctz::civil_hour{at} + 1;
    else if (!minutes_[at.minute()])
      ++at;
    else
      return at;
  }
  return std::nullopt;
}

// Readings of the clock and instants rise together except around a jump, so it starts early.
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
  if (best == timestamp::max()) refuse("cron", "the clock skips every time of this schedule");
  return best;
}

schedule::schedule(job_schedule defined) : defined_{std::move(defined)} {
  if (defined_.cron.empty() != defined_.every.has_value())
    refuse("cron", "a schedule takes either a cron expression or an interval");
  if (defined_.every && !is_span(*defined_.every, 10ms))
    refuse("everyMs", "an interval must be from 10 ms to 100 years");
  if (defined_.payload) to_document_json(*defined_.payload);
  const auto zone = query::find_zone(defined_.timezone);
  if (!zone)
    refuse("timezone", excerpt(json::value(defined_.timezone)) +
                           " is no time zone here; use an IANA name such as Europe/Paris");
  zone_ = *zone;
  if (!defined_.every) cron_.emplace(defined_.cron);
}

std::string schedule::encode() const {
  json::object out{
      {"cron", defined_.cron}, {"timezone", defined_.timezone}, {"catchUp", defined_.catch_up}};
  if (defined_.every) out["everyMs"] = defined_.every->count();
  if (defined_.payload) out["payload"] = *defined_.payload;
  return to_json(out);
}

schedule schedule::decode(std::string_view text) {
  const auto stored = parse_json(text).as_object();
  job_schedule defined{.cron = std::string{stored.at("cron").as_string()},
                       .timezone = std::string{stored.at("timezone").as_string()},
                       .catch_up = stored.at("catchUp").as_bool()};
  if (const auto* every = stored.if_contains("everyMs"))
    defined.every = milliseconds{every->as_int64()};
  if (const auto* payload = stored.if_contains("payload")) defined.payload = *payload;
  return schedule{std::move(defined)};
}

timestamp schedule::next(timestamp after) const {
  if (cron_) return cron_->next(after, zone_);
  const auto every = *defined_.every;
  return after - (after.time_since_epoch() % every + every) % every + every;
}

}  // namespace millrace::jobs
