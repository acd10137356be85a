// LIKE, which ignores case.
#include <array>

#include "engine/query/functions/function.hpp"
#include "engine/query/functions/unicode.hpp"

namespace millrace::relational {
namespace {

// The parts of a pattern between its `%`s. No UTF-8 has this byte, which stands for `_`.
constexpr char any_character = '\xFF';

struct like_pattern {
  std::vector<std::string> parts{""};
  bool is_broken = false;  // It ends in its escape character, and so matches nothing.
  mutable std::string folded;
};

like_pattern compile_like(std::string_view pattern, std::string_view escape) {
  like_pattern made;
  while (!pattern.empty()) {
    auto next = take_characters(pattern);
    const bool escaped = next == escape;
    if (escaped) next = take_characters(pattern);
    made.is_broken = next.empty();
    fold_case(next, made.folded);
    if (!escaped && next == "%")
      made.parts.emplace_back();
    else
      made.parts.back() += !escaped && next == "_" ? std::string{any_character} : made.folded;
  }
  return made;
}

// Takes what `part` matches off the front of `text`.
bool take_prefix(std::string_view& text, std::string_view part) {
  auto rest = text;
  for (const char wanted : part) {
    if (rest.empty() || (wanted != any_character && wanted != rest[0])) return false;
    if (wanted == any_character)
      take_characters(rest);
    else
      rest.remove_prefix(1);
  }
  text = rest;
  return true;
}

// Takes all up to the end of the first match.
bool take_through(std::string_view& text, std::string_view part, const call& in) {
  if (part.find(any_character) == std::string_view::npos) {
    const auto at = find_bytes(text, part);
    if (at != std::string_view::npos) text.remove_prefix(at + part.size());
    return at != std::string_view::npos;
  }
  for (; !text.empty(); take_characters(text)) {
    if (take_prefix(text, part)) return true;
    if (part.size() > 64) in.context.interrupt();
  }
  return false;
}

bool ends_with(std::string_view text, std::string_view part) {
  auto start = text.size();
  for (auto left = count_characters(part); left > 0 && start > 0;)
    left -= starts_character(text[--start]) ? 1 : 0;
  text.remove_prefix(start);
  return take_prefix(text, part);
}

value is_like(const call& in) {
  const auto escape = in.size() > 2 ? in.text(2) : "";
  if (in.size() > 2 && count_characters(escape) != 1) in.refuse(2, "one character after ESCAPE");
  const auto written = in.text(1);
  const auto key =
      escape.empty() ? written : in.give(std::string{escape} + std::string{written}).bytes();
  const auto& [parts, is_broken, folded] =
      in.prepared(key, [&] { return compile_like(written, escape); });
  fold_case(in.text(0), folded);
  std::string_view text = folded;
  if (is_broken || !take_prefix(text, parts.front())) return value::boolean(false);
  if (parts.size() == 1) return value::boolean(text.empty());
  for (const auto& part : std::span{parts}.subspan(1, parts.size() - 2))
    if (!take_through(text, part, in)) return value::boolean(false);
  return value::boolean(ends_with(text, parts.back()));
}

constexpr std::array like_table{function{"like", {2, 3}, always<type::boolean>, is_like}};

}  // namespace

std::span<const function> like_functions() {
  return like_table;
}

}  // namespace millrace::relational
