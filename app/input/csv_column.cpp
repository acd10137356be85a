#include "app/input/csv_column.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "app/input/json_parser.hpp"
#include "app/input/numeral.hpp"
#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

constexpr std::string_view decimal_marks = ".,";

bool is_among(const std::vector<std::string>& texts, std::string_view text) {
  return std::ranges::find(texts, text) != texts.end();
}

std::optional<json::value> read_word(std::string_view text, const value_types& types) {
  const auto word = ascii_lower(text);
  if (types.boolean && (word == "true" || word == "yes" || word == "1")) return json::value(true);
  if (types.boolean && (word == "false" || word == "no" || word == "0")) return json::value(false);
  if (types.null && word == "null") return json::value(nullptr);
  return std::nullopt;
}

bool starts_structure(std::string_view text, const value_types& types) {
  return (types.array && text.starts_with('[')) || (types.object && text.starts_with('{'));
}

std::string describe(const value_types& types) {
  std::string names;
  const auto add = [&](bool allowed, std::string_view name) {
    if (allowed) names += fmt::format("{}{}", names.empty() ? "" : " or ", name);
  };
  add(types.number, "a number");
  add(types.integer && !types.number, "an integer");
  add(types.boolean, "true or false");
  add(types.array, "a JSON array");
  add(types.object, "a JSON object");
  add(types.null, "null");
  return names;
}

[[noreturn]] void refuse_cell(std::string_view text, std::string_view expected,
                              std::string_view remedy) {
  throw error{errc::invalid_document, fmt::format("expected {}, but found {}; {}", expected,
                                                  excerpt(json::value(text)), remedy)};
}

}  // namespace

std::string cited_cell::describe() const {
  return fmt::format("{} on line {}", excerpt(json::value(text)), line);
}

bool means_no_value(std::string_view text, const csv_options& options) {
  constexpr std::array<std::string_view, 8> usual{"na",   "n/a",  "#n/a", "nan",
                                                  "null", "none", "\\n",  "-"};
  return is_among(options.missing, text) ||
         (text.size() <= 4 && std::ranges::count(usual, ascii_lower(text)) > 0);
}

csv_column::csv_column(std::string name, const shape& member, char delimiter,
                       const csv_options& options, digit_check& digits)
    : name_{std::move(name)},
      types_{member.types()},
      delimiter_{delimiter},
      options_{&options},
      digits_{&digits} {
  if (member.has_format("date")) date_reader_ = read_date;
  if (member.has_format("date-time")) date_reader_ = read_date_time;
  if (date_reader_ != nullptr && options.dates) notation_ = options.dates != date_order::day_first;
  if (date_reader_ == nullptr && options.decimal_mark) notation_ = options.decimal_mark != '.';
  for (const auto& marker : options.missing)
    if (marker.starts_with(name_ + '=')) missing_here_.push_back(marker.substr(name_.size() + 1));
}

bool csv_column::holds_text() const {
  return date_reader_ == nullptr && (types_.string || types_ == value_types{});
}

std::optional<json::value> csv_column::read(std::string_view text, std::uint64_t line) {
  if (is_among(missing_here_, text)) return std::nullopt;
  if (holds_text()) return read_text(text, line);
  if (is_among(options_->missing, text)) return std::nullopt;

  if (date_reader_ != nullptr) {
    const auto date = choose(
        {date_reader_(text, date_order::day_first), date_reader_(text, date_order::month_first)},
        text, line);
    if (date) return json::value(*date);
  } else if (types_.number || types_.integer) {
    if (auto number = read_number(text, line)) return number;
  }
  if (auto word = read_word(text, types_)) return word;
  if (starts_structure(text, types_)) return parse_record(text, {}, *digits_);
  if (means_no_value(text, *options_)) {
    if (!note_on_missing_)
      note_on_missing_ = fmt::format("cells such as {} were read as no value",
                                     cited_cell{std::string{text}, line}.describe());
    return std::nullopt;
  }
  if (date_reader_ != nullptr) return read_text(text, line);  // The validator judges it.
  refuse_cell(text, describe(types_),
              text.find_first_of("0123456789") == std::string_view::npos
                  ? "if that means no value, name it with --missing"
                  : "save the column with no units or other formatting");
}

// Where text is allowed too, a cell takes another type only if that loses nothing: 7, but not 007.
json::value csv_column::read_text(std::string_view text, std::uint64_t line) {
  if (!note_on_missing_ && is_among(options_->missing, text))
    note_on_missing_ =
        fmt::format("{} was kept, since the column holds text; to drop it, pass --missing '{}={}'",
                    cited_cell{std::string{text}, line}.describe(), name_, text);
  if (types_.boolean && (text == "true" || text == "false")) return text == "true";
  const bool numeric = (types_.number || types_.integer) && read_numeral(text, '.');
  if (!numeric && !starts_structure(text, types_)) return json::string{text};
  try {
    auto value = numeric ? parse_json(text) : parse_record(text, {}, *digits_);
    if (!numeric || (to_json(value) == text && (types_.number || !value.is_double()))) return value;
    return json::string{text};
  } catch (const error&) {
    return json::string{text};
  }
}

std::optional<json::value> csv_column::read_number(std::string_view text, std::uint64_t line) {
  std::int64_t plain = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), plain);
  if (failure == std::errc{} && end == text.end()) return json::value(plain);

  const auto with_mark = [&](char mark) {
    auto number = read_numeral(text, mark);
    return number ? std::optional{std::move(number->json)} : std::nullopt;
  };
  const auto chosen = choose({with_mark('.'), with_mark(',')}, text, line);
  if (!chosen) return std::nullopt;
  // Where commas separate cells, 1.250 is almost always a fraction, so that settles the notation.
  if (doubt_ && delimiter_ == ',' && types_.number && text.find('.') != std::string_view::npos) {
    notation_ = 0;
    settled_by_ = {std::string{text}, line};
    doubt_.reset();
  }
  auto number = parse_number(*chosen);
  if (!number) refuse_cell(text, describe(types_), "that is outside the range of a double");
  digits_->check(*chosen);
  return number;
}

std::optional<std::string> csv_column::choose(readings both, std::string_view text,
                                              std::uint64_t line) {
  if (both[0] == both[1]) return std::move(both[0]);
  if (!notation_ && both[0] && both[1]) {
    if (!doubt_) doubt_ = {std::string{text}, line};
    return std::move(both[0]);
  }
  if (!notation_) {
    notation_ = both[0] ? 0 : 1;
    settled_by_ = {std::string{text}, line};
    doubt_.reset();
  }
  if (both[*notation_]) return std::move(both[*notation_]);
  const auto* kind = date_reader_ == nullptr ? "a number" : "a date";
  if (settled_by_)
    refuse_cell(text, fmt::format("{} written like {}", kind, settled_by_->describe()),
                fmt::format("write them all one way, or {}", remedy()));
  refuse_cell(text, kind,
              date_reader_ == nullptr ? "does --decimal name the right mark?"
                                      : "does --date-order name the right order?");
}

std::string csv_column::remedy() const {
  return date_reader_ == nullptr ? "pass --decimal . or --decimal , to name the decimal mark"
                                 : "pass --date-order dmy or --date-order mdy";
}

std::optional<char> csv_column::decimal_mark() const {
  if (date_reader_ != nullptr || !notation_) return std::nullopt;
  return decimal_marks[*notation_];
}

void csv_column::settle(std::optional<char> mark_elsewhere) {
  const auto& text = doubt_->text;
  if (date_reader_ != nullptr)
    throw error{errc::bad_input,
                fmt::format("{} could have the day or the month first; {}", text, remedy())};

  // A decimal comma is usual beside semicolons, and rare beside commas.
  const bool has_point = text.find('.') != std::string::npos;
  const bool point_is_usual = has_point ? delimiter_ != ';' && types_.number : delimiter_ == ',';
  if (!mark_elsewhere && !point_is_usual)
    throw error{errc::bad_input, fmt::format("the {} in {} could mark decimals or thousands; {}",
                                             has_point ? "point" : "comma", text, remedy())};
  const auto mark = mark_elsewhere.value_or('.');
  notation_ = decimal_marks.find(mark);
  if (const auto number = read_numeral(text, mark); !number->separator.empty())
    note_on_notation_ = fmt::format("{} was read as {}; if that is wrong, {}", doubt_->describe(),
                                    number->json, remedy());
  doubt_.reset();
}

void csv_column::add_notes(std::vector<std::string>& notes) const {
  for (const auto& note : {note_on_notation_, note_on_missing_})
    if (note) notes.push_back(fmt::format("in the column \"{}\", {}", name_, *note));
}

}  // namespace millrace::app
