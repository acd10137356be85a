#include "app/input/csv_cell.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::app {
namespace {

// Removes and returns the longest start of `text` that is made of `wanted`, up to `most` of them.
std::string_view take(std::string_view& text, std::string_view wanted,
                      std::size_t most = std::string_view::npos) {
  const auto taken = text.substr(0, std::min(most, text.find_first_not_of(wanted)));
  text.remove_prefix(taken.size());
  return taken;
}

// A number as people write it, which unlike JSON's may be +7, 007, .5 or 7.
struct numeral {
  std::string_view sign, whole, fraction, exponent;

  static std::optional<numeral> read(std::string_view text, char mark) {
    constexpr std::string_view digits = "0123456789";
    numeral parts{.sign = take(text, "+-", 1), .whole = take(text, digits)};
    if (!take(text, {&mark, 1}, 1).empty()) parts.fraction = take(text, digits);
    parts.exponent = text;
    if (!take(text, "eE", 1).empty()) {
      take(text, "+-", 1);
      if (take(text, digits).empty()) return std::nullopt;
    }
    if (!text.empty() || (parts.whole.empty() && parts.fraction.empty())) return std::nullopt;
    return parts;
  }

  bool could_be_thousands() const {
    return !whole.empty() && whole.size() <= 3 && whole.front() != '0' && fraction.size() == 3 &&
           exponent.empty();
  }

  json::value value() const {
    auto leading = whole;
    take(leading, "0");
    const auto trailing = fraction.substr(0, fraction.find_last_not_of('0') + 1);
    return parse_json(fmt::format("{}{}{}{}{}", sign == "-" ? "-" : "",
                                  leading.empty() ? "0" : leading, trailing.empty() ? "" : ".",
                                  trailing, exponent));
  }
};

std::optional<json::value> read_number(std::string_view text, const value_types& types,
                                       const number_style& style) {
  std::int64_t plain = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), plain);
  if (failure == std::errc{} && end == text.end()) return json::value(plain);

  const auto parts = numeral::read(text, style.decimal_mark.value_or('.'));
  if (!parts) return std::nullopt;
  if (!style.decimal_mark && (style.comma_is_likely || !types.number) &&
      parts->could_be_thousands())
    throw error{errc::bad_input,
                fmt::format("the point in {} could mark decimals or thousands; pass --decimal . "
                            "or remove the thousands separators",
                            text)};
  return parts->value();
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

// Where text is allowed too, a cell takes another type only if that loses nothing: 7, but not 007.
json::value read_text_or_other(std::string_view text, const value_types& types) {
  if (types.boolean && (text == "true" || text == "false")) return text == "true";
  const bool numeric = (types.number || types.integer) && numeral::read(text, '.');
  if (!numeric && !starts_structure(text, types)) return json::string{text};
  try {
    auto value = parse_json(text);
    if (!numeric || (to_json(value) == text && (types.number || !value.is_double()))) return value;
    return json::string{text};
  } catch (const error&) {
    return json::string{text};
  }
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

}  // namespace

json::value read_cell(std::string_view text, const value_types& types, const number_style& style) {
  if (types.string || types == value_types{}) return read_text_or_other(text, types);
  const bool numeric = types.number || types.integer;
  if (numeric)
    if (auto number = read_number(text, types, style)) return *std::move(number);
  if (auto word = read_word(text, types)) return *std::move(word);
  if (starts_structure(text, types)) return parse_json(text);

  const bool has_comma = numeric && !style.decimal_mark && numeral::read(text, ',');
  const bool is_formatted = numeric && text.find_first_of("0123456789") != std::string_view::npos;
  const auto* remedy = has_comma
                           ? "; if the comma marks decimals, pass --decimal , or else remove it"
                       : is_formatted ? "; save the column with no units or thousands separators"
                                      : "";
  throw error{errc::invalid_document, fmt::format("expected {}, but found {}{}", describe(types),
                                                  excerpt(json::value(text)), remedy)};
}

}  // namespace millrace::app
