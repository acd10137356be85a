#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "engine/query/operators/dates.hpp"

namespace millrace::query {
namespace {

struct field {
  char letter;
  bool of_date;
  std::int64_t (*read)(const moment&);  // Null for a field that is not a padded number.
};

constexpr auto fields = std::to_array<field>({
    {'y', true, year_of},
    {'Y', true, week_year_of},
    {'Q', true, quarter_of},
    {'M', true, month_of},
    {'w', true, week_number_of},
    {'d', true, day_of},
    {'D', true, day_of_year},
    {'E', true, weekday_of},
    {'H', false, hours_of},
    {'h', false, [](const moment& value) { return (hours_of(value) + 11) % 12 + 1; }},
    {'m', false, minutes_of},
    {'s', false, [](const moment& value) { return value.whole_seconds(); }},
    {'S', false, nullptr},
    {'X', false, nullptr},
});

// A run of one field's letter, or else text to copy.
struct token {
  const field* shows;
  std::string text;
};

using layout = std::vector<token>;

void add_text(layout& tokens, std::string_view text) {
  if (tokens.empty() || tokens.back().shows != nullptr) tokens.emplace_back();
  tokens.back().text += text;
}

layout parse_layout(std::string_view pattern, errc code, const node& at) {
  constexpr std::size_t longest = 1024;
  if (pattern.size() > longest)
    fail(code, fmt::format("keep a date pattern within {} bytes", longest), at.doc_path);
  layout tokens;
  bool quoted = false;
  for (std::size_t width = 0; !pattern.empty(); pattern.remove_prefix(width)) {
    const char letter = pattern.front();
    width = std::min(pattern.find_first_not_of(letter), pattern.size());
    const auto* shows = std::ranges::find(fields, letter, &field::letter);
    if (letter == '\'') {
      add_text(tokens, pattern.substr(0, width / 2));
      quoted = quoted != (width % 2 == 1);
    } else if (!quoted && (letter == 'a' ||
                           (width > 2 && (letter == 'M' || letter == 'E' || letter == 'Q')))) {
      fail(code, "names of months, days and AM or PM depend on a locale; use MM, E or HH",
           at.doc_path);
    } else if (quoted || shows == fields.end()) {
      add_text(tokens, pattern.substr(0, width));
    } else {
      tokens.push_back({shows, std::string{pattern.substr(0, width)}});
    }
  }
  if (quoted)
    fail(code, "a quote in the date pattern is not closed; write '' for a quote", at.doc_path);
  return tokens;
}

std::string render(const token& part, const moment& value) {
  const auto width = part.text.size();
  const char letter = part.shows->letter;
  if (letter == 'S') {
    auto digits = fmt::format("{:09}", value.clock().subseconds().count());
    digits.resize(width, '0');
    return digits;
  }
  if (letter == 'X') {
    const auto offset = format_offset(value.offset, width == 3 || width > 4 ? ":" : "");
    return width == 1 && offset.ends_with("00") ? offset.substr(0, 3) : offset;
  }
  const auto number = part.shows->read(value);
  const bool short_year = width == 2 && (letter == 'y' || letter == 'Y');
  return fmt::format("{:0{}}", short_year ? number % 100 : number, width);
}

item render_all(const operands& args, const layout& tokens, const moment& value) {
  text_builder text{args.run};
  for (const auto& part : tokens) {
    if (part.shows != nullptr)
      require_halves(args, 0, value, part.shows->of_date, !part.shows->of_date);
    text.append(part.shows != nullptr ? render(part, value) : part.text);
  }
  return text.finish();
}

}  // namespace

std::any prepare_date_format(std::span<const expr> args) {
  const auto pattern = literal_text(*args[1]);
  return pattern ? std::any{parse_layout(*pattern, errc::query_bad_phrase, *args[1])} : std::any{};
}

item format_date(const operands& args) {
  const auto value = moment_operand(args, 0);
  if (!value) return {};
  if (const auto* tokens = std::any_cast<layout>(&args.applied.prepared))
    return render_all(args, *tokens, *value);
  const auto pattern = args.any(1);
  if (!pattern || !pattern->is_string())
    args.refuse(1, R"(a pattern such as "yyyy-MM-dd")", pattern);
  return render_all(args, parse_layout(text_of(pattern), errc::query_type, args[1]), *value);
}

}  // namespace millrace::query
