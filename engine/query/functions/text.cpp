// Functions of text. Positions count characters from 1.
#include <array>

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "engine/query/functions/function.hpp"
#include "engine/query/functions/unicode.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

constexpr auto npos = std::string_view::npos;

// No text is this long, so arithmetic on positions cannot overflow.
std::int64_t position_at(const call& in, std::size_t i) {
  constexpr std::int64_t far = std::int64_t{1} << 40;
  return i < in.size() ? std::clamp(in.integer(i), -far, far) : 4 * far;
}

// From the 0-based position `first` up to `end`.
std::string_view between(std::string_view text, std::int64_t first, std::int64_t end) {
  first = std::max<std::int64_t>(first, 0);
  take_characters(text, first);
  return take_characters(text, end - first);
}

UChar32 first_character(std::string_view text) {
  return text.empty() ? 0 : icu::UnicodeString::fromUTF8(take_characters(text)).char32At(0);
}

void append_checked(std::string& text, std::string_view more) {
  require_size(text.size() + more.size());
  text += more;
}

value join_from(const call& in, std::size_t first, std::string_view separator) {
  std::string joined;
  bool any = false;
  for (auto i = first; i < in.size(); ++i) {
    if (in[i].is_null()) continue;
    if (std::exchange(any, true)) append_checked(joined, separator);
    append_checked(joined, in.text(i));
  }
  return in.give(joined);
}

// SQLite's: a negative start counts from the end, and a negative length takes what comes before.
value substr(const call& in) {
  const auto text = in.text(0);
  auto first = position_at(in, 1);
  first += first < 0 ? count_characters(text) : -1;
  const auto other = first + position_at(in, 2);
  return value::text(between(text, std::min(first, other), std::max(first, other)));
}

value substring(const call& in) {
  const auto first = position_at(in, 1) - 1;
  if (position_at(in, 2) < 0) in.refuse(2, "a length that is not negative");
  return value::text(between(in.text(0), first, first + position_at(in, 2)));
}

value left_part(const call& in) {
  const auto text = in.text(0);
  const auto count = position_at(in, 1);
  return value::text(between(text, 0, count < 0 ? count_characters(text) + count : count));
}

value right_part(const call& in) {
  const auto text = in.text(0);
  const auto count = position_at(in, 1);
  return value::text(between(text, count < 0 ? -count : count_characters(text) - count, INT32_MAX));
}

value overlay(const call& in) {
  const auto text = in.text(0);
  const auto first = position_at(in, 2) - 1;
  if (first < 0) in.refuse(2, "a position from 1 up");
  const auto count = in.size() > 3 ? position_at(in, 3) : count_characters(in.text(1));
  return in.give(fmt::format("{}{}{}", between(text, 0, first), in.text(1),
                             between(text, first + count, INT32_MAX)));
}

template <bool Left, bool Right>
value trim(const call& in) {
  const auto unwanted = in.size() > 1 ? in.text(1) : " ";
  const auto goes = [&](std::string_view character) {
    if (unwanted.size() > 64) in.context.interrupt();
    return find_bytes(unwanted, character) != npos;
  };
  auto rest = in.text(0);
  for (auto after = rest; Left && !rest.empty() && goes(take_characters(after));) rest = after;
  while (Right && !rest.empty()) {
    auto last = rest.size() - 1;
    while (last > 0 && !starts_character(rest[last])) --last;
    if (!goes(rest.substr(last))) break;
    rest = rest.substr(0, last);
  }
  return value::text(rest);
}

template <bool Left>
value pad(const call& in) {
  const auto width = position_at(in, 1);
  const auto text = between(in.text(0), 0, width);
  const auto fill = in.size() > 2 ? in.text(2) : " ";
  std::string padding;
  for (auto missing = width - count_characters(text); missing > 0 && !fill.empty();
       missing -= count_characters(fill))
    append_checked(padding, between(fill, 0, missing));
  return in.give(Left ? padding + std::string{text} : std::string{text} + padding);
}

value repeat(const call& in) {
  const auto text = in.text(0);
  std::string all;
  for (auto left = in.integer(1); left > 0 && !text.empty(); --left) append_checked(all, text);
  return in.give(all);
}

// Calls `visit` with each part. An empty separator divides nothing.
void split(std::string_view text, std::string_view separator, const auto& visit) {
  for (std::size_t at = 0; !separator.empty() && (at = find_bytes(text, separator)) != npos;) {
    visit(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  visit(text);
}

value replace(const call& in) {
  const auto fresh = in.text(2);
  std::string replaced;
  bool any = false;
  split(in.text(0), in.text(1), [&](std::string_view part) {
    if (std::exchange(any, true)) append_checked(replaced, fresh);
    append_checked(replaced, part);
  });
  return in.give(replaced);
}

value split_part(const call& in) {
  auto wanted = position_at(in, 2);
  if (wanted == 0) in.refuse(2, "a part's number, from 1, or from -1 for the last");
  if (wanted < 0) {
    ++wanted;
    split(in.text(0), in.text(1), [&](std::string_view) { ++wanted; });
  }
  std::string_view found;
  split(in.text(0), in.text(1), [&](std::string_view part) {
    if (--wanted == 0) found = part;
  });
  return value::text(found);
}

value string_to_array(const call& in) {
  if (in[0].is_null()) return {};
  json_builder parts;
  const auto add = [&](std::string_view part) {
    parts.add(in.size() > 2 && !in[2].is_null() && part == in.text(2) ? value{}
                                                                      : value::text(part));
  };
  auto text = in.text(0);
  while (in[1].is_null() && !text.empty()) add(take_characters(text));
  if (!text.empty()) split(text, in.text(1), add);
  return parts.finish(kind::array, in.memory);
}

value position_of(const call& in) {
  const auto text = in.text(0);
  const auto at = find_bytes(text, in.text(1));
  return value::integer(at == npos ? 0 : 1 + count_characters(text.substr(0, at)));
}

value reversed(const call& in) {
  auto text = in.text(0);
  std::string result(text.size(), ' ');
  while (!text.empty()) {
    const auto next = take_characters(text);
    result.replace(text.size(), next.size(), next);
  }
  return in.give(result);
}

value translate(const call& in) {
  const auto from = in.text(1);
  const auto to = in.text(2);
  std::string result;
  for (auto text = in.text(0); !text.empty();) {
    if (from.size() > 64) in.context.interrupt();
    const auto next = take_characters(text);
    const auto at = find_bytes(from, next);
    const auto place = at == npos ? 0 : count_characters(from.substr(0, at));
    result += at == npos ? next : between(to, place, place + 1);
  }
  return in.give(result);
}

value initial_capitals(const call& in) {
  std::string result;
  bool in_word = false;
  for (auto text = in.text(0); !text.empty();) {
    const auto next = take_characters(text);
    result += in_word ? lower_case(next) : upper_case(next);
    in_word = u_isalnum(first_character(next)) != 0;
  }
  return in.give(result);
}

value character(const call& in) {
  const auto code = in.integer(0);
  if (code <= 0 || code > UCHAR_MAX_VALUE || U_IS_SURROGATE(code)) in.refuse(0, "a code point");
  std::string bytes;
  return in.give(icu::UnicodeString{static_cast<UChar32>(code)}.toUTF8String(bytes));
}

value length_of(const call& in) {
  return value::integer(count_characters(in.text(0)));
}

constexpr auto a_text = always<type::text>;
constexpr auto a_count = always<type::integer>;

constexpr auto text_table = std::to_array<function>({
    {"||", {2}, a_text, [](const call& in) { return join_from(in, 0, ""); }},
    {"concat",
     {1, any_count},
     a_text,
     [](const call& in) { return join_from(in, 0, ""); },
     takes_nulls},
    {"concat_ws",
     {2, any_count},
     a_text,
     [](const call& in) { return in[0].is_null() ? value{} : join_from(in, 1, in.text(0)); },
     takes_nulls},
    {"length", {1}, a_count, length_of},
    {"char_length", {1}, a_count, length_of},
    {"character_length", {1}, a_count, length_of},
    {"octet_length",
     {1},
     a_count,
     [](const call& in) { return value::integer(std::ssize(in.text(0))); }},
    {"instr", {2}, a_count, position_of},
    {"position", {2}, a_count, position_of},
    {"strpos", {2}, a_count, position_of},
    {"ascii",
     {1},
     a_count,
     [](const call& in) { return value::integer(first_character(in.text(0))); }},
    {"chr", {1}, a_text, character},
    {"starts_with",
     {2},
     always<type::boolean>,
     [](const call& in) { return value::boolean(in.text(0).starts_with(in.text(1))); }},
    {"lower", {1}, a_text, [](const call& in) { return in.give(lower_case(in.text(0))); }},
    {"upper", {1}, a_text, [](const call& in) { return in.give(upper_case(in.text(0))); }},
    {"initcap", {1}, a_text, initial_capitals},
    {"ltrim", {1, 2}, a_text, trim<true, false>},
    {"rtrim", {1, 2}, a_text, trim<false, true>},
    {"btrim", {1, 2}, a_text, trim<true, true>},
    {"lpad", {2, 3}, a_text, pad<true>},
    {"rpad", {2, 3}, a_text, pad<false>},
    {"left", {2}, a_text, left_part},
    {"right", {2}, a_text, right_part},
    {"substr", {2, 3}, a_text, substr},
    {"substring", {2, 3}, a_text, substring},
    {"overlay", {3, 4}, a_text, overlay},
    {"repeat", {2}, a_text, repeat},
    {"replace", {3}, a_text, replace},
    {"reverse", {1}, a_text, reversed},
    {"translate", {3}, a_text, translate},
    {"split_part", {3}, a_text, split_part},
    {"string_to_array",
     {2, 3},
     always<type::array>,
     string_to_array,
     takes_nulls,
     nullptr,
     0,
     type::text},
});

}  // namespace

std::span<const function> text_functions() {
  return text_table;
}

}  // namespace millrace::relational
