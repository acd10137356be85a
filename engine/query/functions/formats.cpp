// to_char, to_date and to_timestamp, with PostgreSQL's templates.
#include <array>
#include <charconv>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/functions/function.hpp"
#include "engine/query/functions/unicode.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

constexpr auto month_names =
    std::to_array<std::string_view>({"January", "February", "March", "April", "May", "June", "July",
                                     "August", "September", "October", "November", "December"});
constexpr auto day_names = std::to_array<std::string_view>(
    {"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"});

// A field of a template, or else text that stands for itself.
struct template_part {
  std::string text;
  std::string field;  // In lower case.
  bool is_padded = true;
  bool is_ordinal = false;
};

std::vector<template_part> parse_template(std::string_view written) {
  static const RE2 field{
      R"((?i:(fm)?(hh24|hh12|hh|mi|sssss?|ss|ms|us|ff[1-6]|am|pm|yyyy|yyy|yy|y|iyyy|iyy|iy|iw|iddd|id|i|)"
      R"(month|mon|mm|day|dy|ddd|dd|d|ww|w|q|j|cc|rm|tzh|tzm|tz|of|ad|bc)(th)?))"};
  static const RE2 literal{R"re((?s)"((?:[^"\\]|\\.)*)"?|\\?(.))re"};
  std::vector<template_part> parts;
  for (re2::StringPiece rest{written}; !rest.empty();) {
    auto& next = parts.emplace_back();
    std::string before;
    std::string after;
    if (RE2::Consume(&rest, field, &before, &next.text, &after))
      next = {next.text, ascii_lower(next.text), before.empty(), !after.empty()};
    else if (RE2::Consume(&rest, literal, &before, &after))
      next.text = before + after;
    else
      fail_value("a template must be UTF-8 text");
  }
  return parts;
}

[[noreturn]] void refuse_field(const template_part& part, const call& in) {
  fail_value(fmt::format("{} does not support {} here; put text that is no field in double quotes",
                         in.callee.name, part.text));
}

struct numeric_field {
  std::int64_t count;
  int width;
};

std::optional<numeric_field> clock_field(std::string_view field, std::int64_t micros) {
  const auto seconds = micros / micros_per_second;
  const auto fraction = micros % micros_per_second;
  if (field == "hh24") return {{seconds / 3600, 2}};
  if (field.starts_with("hh")) return {{(seconds / 3600 + 11) % 12 + 1, 2}};
  if (field == "mi") return {{seconds / 60 % 60, 2}};
  if (field == "ss") return {{seconds % 60, 2}};
  if (field.starts_with("ssss")) return {{seconds, 1}};
  const int digits = field == "ms"             ? 3
                     : field == "us"           ? 6
                     : field.starts_with("ff") ? field[2] - '0'
                                               : 0;
  if (digits == 0) return std::nullopt;
  return {{fraction / static_cast<std::int64_t>(power_of_ten(6 - digits)), digits}};
}

std::optional<numeric_field> calendar_field(std::string_view field, const cctz::civil_second& at) {
  const auto width = static_cast<int>(field.size());
  const auto last_digits = [&](std::int64_t year) {
    return numeric_field{year % static_cast<std::int64_t>(power_of_ten(width)), width};
  };
  if (field.starts_with('y')) return last_digits(at.year());
  if (field == "i" || field.starts_with("iy")) return last_digits(iso_week_of(at).year);
  if (field == "iw") return {{iso_week_of(at).week, 2}};
  if (field == "id") return {{iso_weekday(at), 1}};
  if (field == "mm") return {{at.month(), 2}};
  if (field == "ddd") return {{cctz::get_yearday(cctz::civil_day{at}), 3}};
  if (field == "dd") return {{at.day(), 2}};
  if (field == "d") return {{iso_weekday(at) % 7 + 1, 1}};
  if (field == "ww") return {{(cctz::get_yearday(cctz::civil_day{at}) + 6) / 7, 2}};
  if (field == "w") return {{(at.day() + 6) / 7, 1}};
  if (field == "q") return {{(at.month() + 2) / 3, 1}};
  if (field == "cc") return {{(at.year() + 99) / 100, 2}};
  return std::nullopt;
}

// `word` in the case that its field is written in.
std::string cased_like(const template_part& part, std::string_view word) {
  return part.text == part.field ? ascii_lower(word)
         : part.text[1] < 'a'    ? upper_case(word)
                                 : std::string{word};
}

std::string field_text(const template_part& part, numeric_field number) {
  const bool keeps_zeros = part.is_padded || part.field == "ms" || part.field == "us";
  auto text = fmt::format("{:0{}}", number.count, keeps_zeros ? number.width : 1);
  if (!part.is_ordinal) return text;
  const auto last = number.count % 100 / 10 == 1 ? 0 : number.count % 10;
  return text + (last == 1 ? "st" : last == 2 ? "nd" : last == 3 ? "rd" : "th");
}

std::string time_field_text(const template_part& part, value time, const call& in) {
  const std::string_view field = part.field;
  const auto at = civil_of(time.bits());
  if (const auto number = clock_field(field, time.bits() - floor_to(time.bits(), micros_per_day)))
    return field_text(part, *number);
  if (const auto number = calendar_field(field, at)) return field_text(part, *number);
  if (field == "am" || field == "pm") return cased_like(part, at.hour() < 12 ? "AM" : "PM");
  if (field == "tz") return time.type() == kind::timestamp ? "" : cased_like(part, "UTC");
  if (field == "of" || field == "tzh") return "+00";
  if (field == "tzm") return "00";
  if (!field.starts_with("mon") && field != "day" && field != "dy") refuse_field(part, in);
  const auto name = field.starts_with("mon")
                        ? month_names.at(static_cast<std::size_t>(at.month() - 1))
                        : day_names.at(static_cast<std::size_t>(iso_weekday(at) - 1));
  if (field == "mon" || field == "dy") return cased_like(part, name.substr(0, 3));
  return fmt::format("{:{}}", cased_like(part, name), part.is_padded ? 9 : 1);
}

std::string interval_field_text(const template_part& part, const interval& length, const call& in) {
  if (part.field == "dd") return field_text(part, {length.days, 2});
  if (part.field == "mm") return field_text(part, {length.months % 12, 2});
  if (part.field == "yyyy") return field_text(part, {length.months / 12, 4});
  const auto number = clock_field(part.field, length.micros);
  if (!number) refuse_field(part, in);
  return field_text(part, *number);
}

// A template of 9s and 0s, with commas, a point, and text before and after them.
std::string number_text(const decimal& given, std::string_view written) {
  static const RE2 form{R"((?i)(fm)?([$€£ ]*)([90,g]*)(?:([.d])([90]*))?([%€ ]*))"};
  std::string fill_mode, before, whole, point, fraction, after;  // NOLINT(*-isolate-declaration)
  if (!RE2::FullMatch(written, form, &fill_mode, &before, &whole, &point, &fraction, &after) ||
      written.size() > 64)
    fail_value("a number's template is 9s and 0s with commas and a point, as in 'FM999,990.00'");
  const auto places = static_cast<int>(fraction.size());
  const auto number = rounded(given, places);
  const auto is_digit = [](char one) { return one == '9' || one == '0'; };
  const bool overflows = number.magnitude() > std::ranges::count_if(whole, is_digit);
  auto digits = fmt::format("{}{}", number.coefficient * number.sign(),
                            std::string(static_cast<std::size_t>(places - number.scale), '0'));
  if (number.sign() == 0) digits.clear();
  const auto next_digit = [&] {
    const char last = overflows ? '#' : digits.empty() ? '0' : digits.back();
    if (!digits.empty()) digits.pop_back();
    return last;
  };
  std::string text;
  const bool trims = !fill_mode.empty();
  for (auto i = fraction.size(); i-- > 0;)
    if (const char next = next_digit();
        !trims || next != '0' || !text.empty() || fraction.find('0', i) != std::string::npos)
      text.insert(0, 1, next);
  if (!point.empty()) text.insert(0, 1, '.');
  auto i = whole.size();
  for (; i > 0 && (overflows || !digits.empty() || whole.find('0') < i || text.empty() ||
                   (trims && text == "."));
       --i)
    text.insert(0, 1, is_digit(whole[i - 1]) ? next_digit() : ',');
  text.insert(0, number.sign() < 0 ? "-" : trims ? "" : " ");
  return before + std::string(trims ? 0 : i, ' ') + text + after;
}

value to_char(const call& in) {
  const auto written = in.text(1);
  if (in[0].is_numeric()) return in.give(number_text(in.exact(0), written));
  const auto given = in[0].type() == kind::interval ? in[0] : in.time(0);
  std::string text;
  for (const auto& part : in.prepared(written, [&] { return parse_template(written); }))
    text += part.field.empty() ? part.text
            : given.is_time()  ? time_field_text(part, given, in)
                               : interval_field_text(part, given.as_interval(), in);
  return in.give(text);
}

class template_reader {
public:
  explicit template_reader(const call& in) : in_{in}, folded_{ascii_lower(in.text(0))} {}

  std::int64_t read() {
    const auto written = in_.text(1);
    for (const auto& part : in_.prepared(written, [&] { return parse_template(written); }))
      if (part.field.empty())
        skip(part.text);
      else if (!rest_.empty())
        read_field(part);
    const auto hour = half_day_ ? hour_ % 12 + *half_day_ : hour_;
    const cctz::civil_second at{year_, month_, day_, hour, minute_, second_};
    if (at.month() != month_ || at.day() != day_ || at.hour() != hour || at.minute() != minute_ ||
        at.second() != second_ || rest_.find_first_not_of(' ') != std::string_view::npos)
      refuse();
    return static_cast<std::int64_t>(micros_of(at)) + fraction_;
  }

  std::int64_t offset() const {
    return (is_west_ ? -60 : 60) * offset_minutes_ * micros_per_second;
  }

private:
  [[noreturn]] void refuse() const {
    in_.refuse(0, fmt::format("a real time in the form '{}'", in_.text(1)));
  }

  void skip(std::string_view text) {
    for (const char wanted : text)
      if (!rest_.empty() && (std::isalnum(static_cast<unsigned char>(wanted)) != 0 ||
                             std::isalnum(static_cast<unsigned char>(rest_[0])) == 0))
        rest_.remove_prefix(1);
  }

  std::int64_t number(std::size_t most_digits) {
    const auto digits = rest_.substr(0, most_digits);
    unsigned count = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), count);
    if (failure != std::errc{}) refuse();
    rest_.remove_prefix(static_cast<std::size_t>(end - digits.begin()));
    return count;
  }

  std::int64_t name_among(std::span<const std::string_view> names, std::size_t letters) {
    for (std::size_t i = 0; i < names.size(); ++i)
      if (const auto name = ascii_lower(names[i].substr(0, letters)); rest_.starts_with(name)) {
        rest_.remove_prefix(name.size());
        return static_cast<std::int64_t>(i);
      }
    refuse();
  }

  void read_field(const template_part& part) {
    const std::string_view field = part.field;
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (field == "yyyy") {
      year_ = number(4);
    } else if (field == "yy") {
      year_ = (number(2) + 30) % 100 + 1970;
    } else if (field.starts_with("mon")) {
      month_ = 1 + name_among(month_names, field == "mon" ? 3 : 9);
    } else if (field == "day" || field == "dy") {
      name_among(day_names, field == "dy" ? 3 : 9);
    } else if (field == "am" || field == "pm") {
      half_day_ = 12 * name_among(std::array<std::string_view, 2>{"am", "pm"}, 2);
    } else if (field == "ms" || field == "us" || field.starts_with("ff")) {
      const auto before = rest_.size();
      fraction_ = number(field == "ms" ? 3 : 6);
      fraction_ *=
          static_cast<std::int64_t>(power_of_ten(6 - static_cast<int>(before - rest_.size())));
    } else if (field == "tzh") {
      skip("+");  // Unless a separator before it has taken the sign already.
      is_west_ = folded_.substr(0, folded_.size() - rest_.size()).ends_with('-');
      offset_minutes_ += 60 * number(2);
    } else if (field == "tzm") {
      offset_minutes_ += number(2);
    } else {
      two_digit_field(part) = number(2);
    }
    if (part.is_ordinal) skip("th");
  }

  std::int64_t& two_digit_field(const template_part& part) {
    if (part.field == "mm") return month_;
    if (part.field == "dd") return day_;
    if (part.field.starts_with("hh")) return hour_;
    if (part.field == "mi") return minute_;
    if (part.field == "ss") return second_;
    refuse_field(part, in_);
  }

  const call& in_;
  std::string folded_;
  std::string_view rest_ = folded_;
  std::int64_t year_ = 1;
  std::int64_t month_ = 1;
  std::int64_t day_ = 1;
  std::int64_t hour_ = 0;
  std::int64_t minute_ = 0;
  std::int64_t second_ = 0;
  std::int64_t fraction_ = 0;
  std::optional<std::int64_t> half_day_;
  bool is_west_ = false;
  std::int64_t offset_minutes_ = 0;
};

value to_timestamp(const call& in) {
  if (in.size() == 1)
    return value::time(
        kind::timestamptz,
        rounded(in.exact(0) * decimal{micros_per_second}, 0).to_int64().value_or(INT64_MAX));
  template_reader reader{in};
  const auto reading = reader.read();
  return value::time(kind::timestamptz, reading - reader.offset());
}

constexpr auto format_table = std::to_array<function>({
    {"to_char", {2}, always<type::text>, to_char, takes_times},
    {"to_timestamp", {1, 2}, always<type::timestamptz>, to_timestamp},
    {"to_date",
     {2},
     always<type::date>,
     [](const call& in) {
       return value::time(kind::date, floor_to(template_reader{in}.read(), micros_per_day));
     }},
});

}  // namespace

std::span<const function> format_functions() {
  return format_table;
}

}  // namespace millrace::relational
