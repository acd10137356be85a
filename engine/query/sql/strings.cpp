#include <algorithm>
#include <array>
#include <cstring>

#include "engine/query/sql/values.hpp"

// Positions count code points from 1, and only ASCII letters have a case, as in SQLite.
namespace millrace::select {
namespace {

using query::any_number;
using query::code_points;
using query::starts_code_point;
using query::text_builder;

constexpr auto npos = std::string_view::npos;

// Takes up to `count` code points off the front of `text`.
std::string_view take(std::string_view& text, std::int64_t count = 1) {
  std::size_t end = 0;
  for (; end < text.size(); ++end)
    if (starts_code_point(text[end]) && count-- <= 0) break;
  const auto taken = text.substr(0, end);
  text.remove_prefix(end);
  return taken;
}

// Unlike `find`, `memmem` takes linear time on any input.
std::size_t find(std::string_view text, std::string_view part) {
  const auto* found =
      static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  return found == nullptr ? npos : static_cast<std::size_t>(found - text.data());
}

char lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

char upper(char c) {
  return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
}

// On a mismatch, only the latest % needs to take one more character.
bool matches(std::string_view text, std::string_view pattern, std::string_view escape,
             query::frame& run) {
  std::optional<std::pair<std::string_view, std::string_view>> retry;
  while (!text.empty() || !pattern.empty()) {
    run.tick();
    auto wanted = take(pattern);
    const bool escaped = !wanted.empty() && wanted == escape;
    if (escaped) wanted = take(pattern);
    if (!escaped && wanted == "%") {
      if (pattern.empty()) return true;
      retry = {text, pattern};
      continue;
    }
    const auto got = take(text);
    if (!got.empty() &&
        ((!escaped && wanted == "_") || std::ranges::equal(got, wanted, {}, lower, lower)))
      continue;
    if (!retry || take(retry->first).empty()) return false;
    std::tie(text, pattern) = *retry;
  }
  return true;
}

item is_like(const operands& args) {
  const auto text = text_at(args, 0);
  const auto pattern = text_at(args, 1);
  const auto escape = args.size() > 2 ? text_at(args, 2) : item::null();
  if (!text || !pattern || !escape) return {};
  if (escape->is_string() && code_points(text_of(escape)) != 1)
    args.refuse(2, "one character after ESCAPE", escape);
  return item::boolean(matches(text_of(text), text_of(pattern),
                               escape->is_string() ? text_of(escape) : "", args.run));
}

template <bool SkipsNull>
item concatenate(const operands& args) {
  text_builder joined{args.run};
  for (std::size_t i = 0; i < args.size(); ++i) {
    const auto part = text_at(args, i);
    if (!part && !SkipsNull) return {};
    if (part) joined.append(text_of(part));
  }
  return joined.finish();
}

item length(const operands& args) {
  const auto text = text_at(args, 0);
  return text ? item::integer(static_cast<std::int64_t>(code_points(text_of(text)))) : item{};
}

template <char (*Change)(char)>
item change_case(const operands& args) {
  const auto text = text_at(args, 0);
  if (!text) return {};
  std::string changed{text_of(text)};
  std::ranges::transform(changed, changed.begin(), Change);
  return args.run.own_text(changed);
}

// A negative start counts from the end, and a negative length takes what comes before the start.
item substring(const operands& args) {
  constexpr std::int64_t far = std::int64_t{1} << 40;
  const auto text = text_at(args, 0);
  const auto start = integer_at(args, 1);
  const auto count = args.size() > 2 ? integer_at(args, 2) : 4 * far;
  if (!text || !start || !count) return {};
  auto rest = text_of(text);
  auto first = std::clamp(*start, -far, far);
  first += first < 0 ? static_cast<std::int64_t>(code_points(rest)) : -1;
  const auto other = first + std::clamp(*count, -4 * far, 4 * far);
  const auto skipped = std::max<std::int64_t>(std::min(first, other), 0);
  take(rest, skipped);
  return args.run.own_text(take(rest, std::max(first, other) - skipped));
}

template <bool Left, bool Right>
item trim(const operands& args) {
  static const json::value space = " ";
  const auto text = text_at(args, 0);
  const auto unwanted = args.size() > 1 ? text_at(args, 1) : item::borrow(space);
  if (!text || !unwanted) return {};
  const auto goes = [&](std::string_view character) {
    args.run.tick_over(*unwanted);
    return find(text_of(unwanted), character) != npos;
  };
  auto rest = text_of(text);
  for (auto after = rest; Left && !rest.empty() && goes(take(after));) rest = after;
  while (Right && !rest.empty()) {
    auto last = rest.size() - 1;
    while (last > 0 && !starts_code_point(rest[last])) --last;
    if (!goes(rest.substr(last))) break;
    rest = rest.substr(0, last);
  }
  return args.run.own_text(rest);
}

item replace(const operands& args) {
  auto text = text_at(args, 0);
  const auto old = text_at(args, 1);
  if (!text || !old) return {};
  if (text_of(old).empty()) return text;
  const auto fresh = text_at(args, 2);
  if (!fresh) return {};
  text_builder replaced{args.run};
  auto rest = text_of(text);
  for (std::size_t at = 0; (at = find(rest, text_of(old))) != npos;) {
    replaced.append(rest.substr(0, at));
    replaced.append(text_of(fresh));
    rest.remove_prefix(at + text_of(old).size());
  }
  replaced.append(rest);
  return replaced.finish();
}

item position(const operands& args) {
  const auto text = text_at(args, 0);
  const auto part = text_at(args, 1);
  if (!text || !part) return {};
  const auto at = find(text_of(text), text_of(part));
  return item::integer(
      at == npos ? 0 : 1 + static_cast<std::int64_t>(code_points(text_of(text).substr(0, at))));
}

item type_of(const operands& args) {
  const auto value = value_at(args, 0);
  if (!value) return args.run.own_text("null");
  if (value->is_structured()) return args.run.own_text(value->is_array() ? "array" : "object");
  return args.run.own_text(value->is_string() ? "text" : value->is_double() ? "real" : "integer");
}

constexpr auto string_table = std::to_array<function_def>({
    {{"concat", {1, any_number}, query::maybe, concatenate<true>}, value_kind::text},
    {{"instr", {2}, query::maybe, position}, value_kind::integer},
    {{"position", {2}, query::maybe, position}, value_kind::integer},
    {{"length", {1}, query::maybe, length}, value_kind::integer},
    {{"lower", {1}, query::maybe, change_case<lower>}, value_kind::text},
    {{"upper", {1}, query::maybe, change_case<upper>}, value_kind::text},
    {{"ltrim", {1, 2}, query::maybe, trim<true, false>}, value_kind::text},
    {{"rtrim", {1, 2}, query::maybe, trim<false, true>}, value_kind::text},
    {{"trim", {1, 2}, query::maybe, trim<true, true>}, value_kind::text},
    {{"replace", {3}, query::maybe, replace}, value_kind::text},
    {{"substr", {2, 3}, query::maybe, substring}, value_kind::text},
    {{"substring", {2, 3}, query::maybe, substring}, value_kind::text},
    {{"typeof", {1}, query::maybe, type_of}, value_kind::text},
});

}  // namespace

item as_text(item value, query::frame& run) {
  if (!value || value->is_string()) return value;
  if (value->is_bool()) return run.own_text(value->get_bool() ? "1" : "0");
  return run.own_text(to_json(*value));
}

item text_at(const operands& args, std::size_t i) {
  return as_text(value_at(args, i), args.run);
}

std::span<const function_def> text_functions() {
  return string_table;
}

constexpr operator_def like{"LIKE", {2, 3}, query::maybe, is_like};
constexpr operator_def join_text{"||", {2}, query::maybe, concatenate<false>};
constexpr operator_def cast_text{"CAST", {1}, query::maybe, concatenate<false>};

}  // namespace millrace::select
