#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/uchar.h>
#include <utf8proc.h>

#include "engine/json/number.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

void append_cast(text_builder& out, const operands& args, std::size_t i, const item& value) {
  if (value->is_string()) return out.append(text_of(value));
  if (value->is_structured()) args.refuse(i, "a string, a number, a boolean or null", value);
  if (!value->is_double() || std::isfinite(value->get_double())) return out.append(to_json(*value));
  const double real = value->get_double();
  out.append(std::isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
}

item to_string(const operands& args) {
  auto value = args.any(0);
  if (!value || value->is_string()) return value;
  text_builder text{args.run};
  append_cast(text, args, 0, value);
  return text.finish();
}

item to_number(const operands& args) {
  auto value = args.any(0);
  if (!value || value->is_number()) return value;
  if (value->is_bool()) return item::integer(value->get_bool() ? 1 : 0);
  args.run.tick_over(*value);
  if (value->is_string() && json_number_length(text_of(value)) == text_of(value).size())
    if (const auto number = parse_number(text_of(value))) return item::copy_number(*number);
  args.refuse(0, "a boolean, or a string that spells a JSON number", value);
}

template <bool (json::value::*Is)() const noexcept>
item is_kind(const operands& args) {
  const auto [value, more] = first_of(args[0], args.run);
  return item::boolean(value && !more && ((*value).*Is)());
}

item concat(const operands& args) {
  text_builder text{args.run};
  for (std::size_t i = 0; i < args.size(); ++i)
    if (const auto part = args.any(i)) append_cast(text, args, i, part);
  return text.finish();
}

item join(const operands& args) {
  const auto separator = args.size() > 1 ? args.string(1) : item{};
  text_builder text{args.run};
  bool first = true;
  each(args[0], args.run, [&](const item& part) {
    if (!std::exchange(first, false) && separator) text.append(text_of(separator));
    append_cast(text, args, 0, part);
    return true;
  });
  return text.finish();
}

// The bytes in the first `count` code points.
std::size_t prefix_bytes(std::string_view text, std::size_t count) {
  const auto end = std::ranges::find_if(
      text, [&](char byte) { return starts_code_point(byte) && count-- == 0; });
  return static_cast<std::size_t>(end - text.begin());
}

item substring(const operands& args) {
  const auto whole = args.string(0);
  const auto [first, end] = selected_positions(args);
  const auto rest = text_of(whole).substr(prefix_bytes(text_of(whole), first));
  return args.run.own_text(rest.substr(0, prefix_bytes(rest, end - first)));
}

// Unlike `find`, `memmem` takes linear time on any input.
bool contains(std::string_view text, std::string_view part) {
  return memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

bool starts_with(std::string_view text, std::string_view part) {
  return text.starts_with(part);
}

bool ends_with(std::string_view text, std::string_view part) {
  return text.ends_with(part);
}

template <bool (*Test)(std::string_view, std::string_view)>
item test(const operands& args) {
  const auto text = args.string(0);
  return item::boolean(Test(text_of(text), text_of(args.string(1))));
}

// Whether a cased letter comes next on one side of `at`, apart from marks and apostrophes.
bool meets_cased(std::string_view text, std::size_t at, bool forward, frame& run) {
  for (auto rest = forward ? text.substr(at) : text.substr(0, at); !rest.empty(); run.tick()) {
    auto first = forward ? 0 : rest.size() - 1;
    while (first > 0 && !starts_code_point(rest[first])) --first;
    utf8proc_int32_t c = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&rest[first]),
                                       static_cast<utf8proc_ssize_t>(rest.size() - first), &c);
    if (size < 1) return false;
    if (u_hasBinaryProperty(c, UCHAR_CASE_IGNORABLE) == 0)
      return u_hasBinaryProperty(c, UCHAR_CASED) != 0;
    rest = forward ? rest.substr(static_cast<std::size_t>(size)) : rest.substr(0, first);
  }
  return false;
}

// A piece at a time, since ICU cannot be interrupted. A sigma's lower case depends on the letters
// around it, so each piece goes between two characters that stand for its neighbours.
template <bool Upper>
item change_case(const operands& args) {
  constexpr std::size_t piece_code_points = 4096;
  const auto whole = args.string(0);
  const auto text = text_of(whole);
  text_builder changed{args.run};
  for (std::size_t at = 0; at < text.size();) {
    const auto piece = text.substr(at, prefix_bytes(text.substr(at), piece_code_points));
    const auto neighbour = [&](std::size_t edge, bool forward) {
      return contains(piece, "Σ") && meets_cased(text, edge, forward, args.run) ? 'a' : ' ';
    };
    const auto padded =
        neighbour(at, false) + std::string{piece} + neighbour(at + piece.size(), true);
    std::string mapped;
    icu::StringByteSink<std::string> into{&mapped, static_cast<std::int32_t>(padded.size())};
    UErrorCode status = U_ZERO_ERROR;
    if (Upper)
      icu::CaseMap::utf8ToUpper("", 0, padded, into, nullptr, status);
    else
      icu::CaseMap::utf8ToLower("", 0, padded, into, nullptr, status);
    if (U_FAILURE(status) != 0) args.refuse(0, "a string that has a case mapping", whole);
    changed.append(std::string_view{mapped}.substr(1, mapped.size() - 2));
    at += piece.size();
  }
  return changed.finish();
}

item length(const operands& args) {
  return item::integer(static_cast<std::int64_t>(code_points(text_of(args.string(0)))));
}

item normalize_space(const operands& args) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  const auto whole = args.string(0);
  const auto text = text_of(whole);
  text_builder words{args.run};
  for (const auto* start = std::ranges::find_if_not(text, is_blank); start != text.end();) {
    const auto* end = std::find_if(start, text.end(), is_blank);
    words.append({start, end});
    start = std::find_if_not(end, text.end(), is_blank);
    if (start != text.end()) words.append(" ");
  }
  return words.finish();
}

constexpr auto one = cardinality::one;

constexpr auto string_table = std::to_array<operator_def>({
    {"$string", bare_operand, cardinality::optional, to_string},
    {"$number", bare_operand, cardinality::optional, to_number},
    {"$is-string", bare_operand, one, is_kind<&json::value::is_string>},
    {"$is-number", bare_operand, one, is_kind<&json::value::is_number>},
    {"$is-boolean", bare_operand, one, is_kind<&json::value::is_bool>},
    {"$is-null", bare_operand, one, is_kind<&json::value::is_null>},
    {"$is-array", bare_operand, one, is_kind<&json::value::is_array>},
    {"$is-object", bare_operand, one, is_kind<&json::value::is_object>},
    {"$concat", {0, any_number}, one, concat},
    {"$string-join", {1, 2}, one, join},
    {"$substring", {2, 3}, one, substring},
    {"$contains", {2}, one, test<contains>},
    {"$starts-with", {2}, one, test<starts_with>},
    {"$ends-with", {2}, one, test<ends_with>},
    {"$upper", bare_operand, one, change_case<true>},
    {"$lower", bare_operand, one, change_case<false>},
    {"$string-length", bare_operand, one, length},
    {"$normalize-space", bare_operand, one, normalize_space},
});

}  // namespace

std::span<const operator_def> string_operators() {
  return string_table;
}

}  // namespace millrace::query
