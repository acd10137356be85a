#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include <unicode/bytestream.h>
#include <unicode/casemap.h>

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

template <bool Upper>
item change_case(const operands& args) {
  const auto whole = args.string(0);
  const icu::StringPiece text{text_of(whole).data(),
                              static_cast<std::int32_t>(text_of(whole).size())};
  lease{args.run.memory()}.add(3 * text_of(whole).size());  // The most that a mapping grows.
  std::string mapped;
  icu::StringByteSink<std::string> into{&mapped, text.size()};
  UErrorCode status = U_ZERO_ERROR;
  if (Upper)
    icu::CaseMap::utf8ToUpper("", 0, text, into, nullptr, status);
  else
    icu::CaseMap::utf8ToLower("", 0, text, into, nullptr, status);
  if (U_FAILURE(status) != 0) args.refuse(0, "a shorter string", whole);
  return args.run.own_text(mapped);
}

item length(const operands& args) {
  return item::integer(static_cast<std::int64_t>(code_points(text_of(args.string(0)))));
}

item normalize_space(const operands& args) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto whole = args.string(0);
  const auto text = text_of(whole);
  text_builder words{args.run};
  for (auto start = text.find_first_not_of(blanks); start != std::string_view::npos;) {
    const auto end = text.find_first_of(blanks, start);
    words.append(text.substr(start, end - start));
    start = text.find_first_not_of(blanks, end);
    if (start != std::string_view::npos) words.append(" ");
  }
  return words.finish();
}

constexpr auto one = cardinality::one;

constexpr auto table = std::to_array<operator_def>({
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
  return table;
}

}  // namespace millrace::query
