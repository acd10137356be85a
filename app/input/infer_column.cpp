#include "app/input/infer_column.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/number.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::app {
namespace {

// Whether the last word of `name`, such as "Zip" in "shipZip", is among `words`.
bool ends_in_word(std::string name, std::string_view words) {
  static const RE2 word_start{"([a-z])([A-Z])"};
  RE2::GlobalReplace(&name, word_start, R"(\1 \2)");
  return RE2::PartialMatch(
      name, fmt::format(R"((?i)(?:^|[^a-z])(?:{})(?:.?(?:code|number|no|\d))?$)", words));
}

// Digits that are a label, even in a file where none starts with a zero.
constexpr std::string_view digit_labels = "zip|postal|post.?code|plz|(?:tele)?phone|fax";
// Labels in which 1.10 is not 1.1.
constexpr std::string_view dotted_labels = "version|release|chapter|section|clause|code|sku";

// "A-17" and "BX-204" have the same pattern, as do all mail addresses.
std::string pattern_of(std::string_view text) {
  if (text.find('@') != std::string_view::npos) return "@";
  std::string pattern;
  for (const char c : text) {
    const bool is_letter = (c & 0x80) != 0 || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
    const char kind = c >= '0' && c <= '9' ? '9' : is_letter ? 'a' : c;
    if (!pattern.ends_with(kind)) pattern += kind;
  }
  return pattern;
}

// Such as $5, 12%, (3.50), 7- or 12 kg.
bool is_formatted_number(const std::string& text) {
  static const RE2 form{
      R"([-+(]?(?:\p{Sc} ?|[A-Z]{3} )?-?\p{Nd}[\p{Nd}.,'\p{Zs}]*(?:[%)\p{Sc}-]|\p{Zs}\S{1,4})?)"};
  return RE2::FullMatch(text, form);
}

bool is_unsortable_date(const std::string& text) {
  return std::ranges::any_of(std::array{date_order::day_first, date_order::month_first},
                             [&](date_order order) {
                               const auto date = read_date(text, order);
                               return date && !text.starts_with(*date);
                             });
}

void keep_first(std::optional<cited_cell>& first, std::string_view text, std::uint64_t line) {
  if (!first) first = {std::string{text}, line};
}

}  // namespace

column_survey::column_survey(std::string name, char delimiter, const csv_options& options,
                             bool may_round)
    : name_{std::move(name)}, delimiter_{delimiter}, options_{&options}, may_round_{may_round} {
  if (name_.find_first_of("0123456789@") != std::string::npos) name_pattern_ = pattern_of(name_);
}

void column_survey::add(std::string_view text, std::uint64_t line) {
  const auto word = text.size() <= 5 ? ascii_lower(text) : "";
  if (means_no_value(text, *options_)) {
    any_null_ |= word == "null" && std::ranges::count(options_->missing, text) == 0;
    ++absent_;
    return;
  }
  ++values_;
  keep_first(first_, text, line);
  lengths_vary_ |= text.size() != first_->text.size();
  name_recurs_ |= text == name_;
  if (!name_pattern_.empty() && pattern_of(text) == name_pattern_) ++like_name_;
  times_.add_cell(text);
  if (is_year(text)) ++years_;
  if (word == "true" || word == "false") ++booleans_;
  if (!add_number(text, line)) keep_first(first_text_, text, line);
}

bool column_survey::add_number(std::string_view text, std::uint64_t line) {
  const auto with_mark = [&](char mark) {
    auto number =
        options_->decimal_mark.value_or(mark) == mark ? read_numeral(text, mark) : std::nullopt;
    if (number && (number->resembles_code || !parse_number(number->json))) number.reset();
    return number;
  };
  const auto with_point = with_mark('.');
  const auto with_comma = with_mark(',');
  if (!with_point && !with_comma) return false;
  ++numbers_;
  if (with_point) by_mark_[0].add(*with_point, text, line);
  if (with_comma) by_mark_[1].add(*with_comma, text, line);
  if (!with_point) keep_first(first_with_comma_, text, line);
  if (with_point && with_comma && with_point->json != with_comma->json)
    has_two_readings_ = true;
  else
    add_digits(with_point ? *with_point : *with_comma, text, line);
  return true;
}

void column_survey::number_counts::add(const numeral& number, std::string_view text,
                                       std::uint64_t line) {
  const bool has_fraction = !number.fraction.empty() || !number.exponent.empty();
  ++count;
  any_fraction |= has_fraction;
  any_grouped_fraction |= has_fraction && !number.separator.empty();
  all_grouped_like_codes &= !has_fraction && (number.separator == " " || number.separator == ".");
  if (!number.separator.empty()) keep_first(first_grouped, text, line);
}

void column_survey::add_digits(const numeral& number, std::string_view text, std::uint64_t line) {
  if (!may_round_ && digits_when_stored(number.json) == stored_digits::lost)
    keep_first(first_too_long_, text, line);
  if (number.fraction.empty()) return;
  decimals_vary_ |= decimals_.value_or(number.fraction.size()) != number.fraction.size();
  decimals_ = number.fraction.size();
  if (number.fraction.ends_with('0')) keep_first(first_with_last_zero_, text, line);
}

std::optional<std::uint64_t> column_survey::line_above_numbers() const {
  if (numbers_ == 0 || numbers_ + 1 != values_ || first_text_->line != first_->line)
    return std::nullopt;
  return first_->line;
}

bool column_survey::is_kept_as_text() const {
  return std::ranges::count(options_->text, name_) > 0 || ends_in_word(name_, digit_labels);
}

value_types column_survey::types(std::vector<std::string>& notes) const {
  if (values_ == 0 || is_kept_as_text()) return {.string = true};
  if (!format().empty()) return {.null = any_null_, .string = true};
  if (booleans_ == values_) return {.null = any_null_, .boolean = true};
  if (numbers_ == values_) return number_types(notes).value_or(value_types{.string = true});
  const auto before = notes.size();
  explain_text(notes);
  if (notes.size() == before) times_.explain(name_, notes);
  return {.string = true};
}

std::optional<value_types> column_survey::number_types(std::vector<std::string>& notes) const {
  const auto as_text = [&](const cited_cell& cell, std::string_view why) {
    notes.push_back(
        fmt::format("the column \"{}\" is text, because {} {}", name_, cell.describe(), why));
    return std::nullopt;
  };
  const auto& [point, comma] = by_mark_;
  if (point.count < values_ && comma.count < values_)
    return as_text(*first_with_comma_, "has another decimal mark than other cells");
  const auto& seen = point.count == values_ ? point : comma;
  if (seen.all_grouped_like_codes && !lengths_vary_ && !has_two_readings_)
    return as_text(*first_, "and the rest have one length, as codes do");
  if (first_with_last_zero_ && ends_in_word(name_, dotted_labels))
    return as_text(*first_with_last_zero_, "and the rest seem to be labels");
  if (first_too_long_)
    return as_text(*first_too_long_,
                   "has more digits than a number can hold; --round would make numbers of it");
  // Only beside semicolons are 1,2 and 10.100.100.100 likely to be numbers.
  const bool comma_is_usual = delimiter_ == ';' || options_->decimal_mark;
  const bool needs_unusual_comma = point.count < values_ && !comma_is_usual;
  if (needs_unusual_comma && !comma.any_fraction)
    return as_text(
        *first_with_comma_,
        "could be a code; if points group thousands, import it under a new name with --decimal ,");
  if (needs_unusual_comma && !comma.any_grouped_fraction)
    throw error{errc::bad_input,
                fmt::format("the column \"{0}\" has cells like {1}; pass --decimal , to read them "
                            "as numbers, or --text '{0}' to keep them as text",
                            name_, first_with_comma_->describe())};
  if (first_with_last_zero_ && decimals_vary_ && !first_with_last_zero_->text.ends_with(".0"))
    notes.push_back(
        fmt::format("the column \"{0}\" is numbers, so {1} loses its last zero; if that matters, "
                    "import it under a new name with --text '{0}'",
                    name_, first_with_last_zero_->describe()));
  if (const auto& likely = comma_is_usual && comma.count == values_ ? comma : seen;
      likely.first_grouped && !likely.any_fraction)
    notes.push_back(fmt::format(
        "the column \"{0}\" is numbers, though {1} could be a list or a code; if it is, "
        "import it under a new name with --text '{0}'",
        name_, likely.first_grouped->describe()));
  const bool has_fraction = seen.any_fraction || (comma.count == values_ && comma.any_fraction);
  return value_types{.null = any_null_, .integer = true, .number = has_fraction};
}

void column_survey::explain_text(std::vector<std::string>& notes) const {
  const auto note = [&](std::string_view advice) {
    notes.push_back(fmt::format("the column \"{}\" is text, because of {}; {}", name_,
                                first_text_->describe(), advice));
  };
  if (const auto line = line_above_numbers(); line && !options_->header_line)
    note(
        fmt::format("import it under a new name with --header-line {} if that is the header, or "
                    "with --missing if it means no value",
                    *line));
  else if (is_unsortable_date(first_text_->text))
    note(R"(to sort it as dates, import it into a member that has "format": "date")");
  else if (is_formatted_number(first_text_->text))
    note("if it should be numbers, save them with no units, leading zeros or other formatting");
  else if (2 * numbers_ >= values_)
    note("if that means no value, import it under a new name with --missing");
}

}  // namespace millrace::app
