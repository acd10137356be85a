#include "engine/query/values/json_form.hpp"

#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "engine/query/values/time_text.hpp"
#include "millrace/error.hpp"

namespace millrace::relational {
namespace {

value whole_or_decimal(const decimal& exact, arena& memory) {
  const auto whole = exact.to_int64();
  return whole ? value::integer(*whole) : value::number(exact, memory);
}

// Nearly every stored number is a few digits with at most a point.
value read_number(std::string_view text, arena& memory) {
  const bool negative = text.starts_with('-');
  std::int64_t coefficient = 0;
  int scale = 0;
  bool plain = text.size() <= 18;
  for (std::size_t i = negative ? 1 : 0; plain && i < text.size(); ++i) {
    if (text[i] >= '0' && text[i] <= '9')
      coefficient = coefficient * 10 + (text[i] - '0');
    else if (text[i] == '.')
      scale = static_cast<int>(text.size() - i - 1);
    else
      plain = false;
  }
  if (negative) coefficient = -coefficient;
  if (plain && scale == 0) return value::integer(coefficient);
  if (plain && coefficient % 10 != 0) return value::small_decimal(coefficient, scale);
  const auto exact = decimal::parse(text);
  if (!exact) jsonb::malformed();
  return whole_or_decimal(*exact, memory);
}

void append_element(std::string& bytes, jsonb::type which, std::string_view payload) {
  constexpr std::size_t longest_inline = 11;
  constexpr std::size_t four_bytes_follow = 14;
  const auto size = payload.size();
  bytes += static_cast<char>((size > longest_inline ? four_bytes_follow : size) << 4 |
                             static_cast<std::size_t>(which));
  for (int shift = 24; size > longest_inline && shift >= 0; shift -= 8)
    bytes += static_cast<char>(size >> shift);
  bytes += payload;
}

}  // namespace

json::value as_json(value one) {
  switch (one.type()) {
    case kind::null: return nullptr;
    case kind::boolean: return one.bits() != 0;
    case kind::integer: return one.bits();
    case kind::decimal:
    case kind::wide_decimal: return one.as_decimal().to_json();
    case kind::text: return json::value(one.bytes());
    case kind::array:
    case kind::object: return jsonb::decode(element_of(one));
    default: return json::value(time_text(one));
  }
}

value from_json(const json::value& given, arena& memory) {
  if (given.is_null()) return {};
  if (given.is_bool()) return value::boolean(given.get_bool());
  if (given.is_int64()) return value::integer(given.get_int64());
  if (given.is_string()) return value::text(memory.copy(given.get_string()));
  if (given.is_double() && !std::isfinite(given.get_double()))
    fail_value("a number must be finite");
  if (given.is_number()) return whole_or_decimal(decimal::of_json(given), memory);
  json_builder built;
  if (const auto* items = given.if_array()) {
    for (const auto& item : *items) built.add(from_json(item, memory));
    return built.finish(kind::array, memory);
  }
  for (const auto& member : given.get_object()) {
    built.add(value::text(member.key()));
    built.add(from_json(member.value(), memory));
  }
  return built.finish(kind::object, memory);
}

value from_element(const jsonb::element& stored, arena& memory) {
  switch (stored.kind) {
    case jsonb::type::null: return {};
    case jsonb::type::yes: return value::boolean(true);
    case jsonb::type::no: return value::boolean(false);
    case jsonb::type::integer:
    case jsonb::type::real: return read_number(stored.payload, memory);
    case jsonb::type::text:
    case jsonb::type::raw_text: return value::text(stored.payload);
    case jsonb::type::array: return value::borrowing(kind::array, stored.payload);
    case jsonb::type::object: return value::borrowing(kind::object, stored.payload);
    default: return value::text(memory.copy(jsonb::unescape(stored)));
  }
}

jsonb::element element_of(value one) {
  if (one.type() == kind::object && one.bytes().size() == 1) return {jsonb::type::null, ""};
  return {one.type() == kind::array ? jsonb::type::array : jsonb::type::object, one.bytes()};
}

value child_of(value parent, const member_path::value_type& step, arena& memory) {
  if (!parent.is_structured()) return {};
  const auto found = jsonb::child_of(element_of(parent), step);
  return found ? from_element(*found, memory) : value{};
}

void json_builder::add(value next) {
  using enum jsonb::type;
  if (next.is_null())
    append_element(bytes_, null, "");
  else if (next.type() == kind::boolean)
    append_element(bytes_, next.bits() != 0 ? yes : no, "");
  else if (next.is_numeric())
    append_element(bytes_, real, next.as_decimal().text());
  else if (next.is_structured())
    append_element(bytes_, element_of(next).kind, next.bytes());
  else
    append_element(bytes_, raw_text, next.is_text() ? next.bytes() : time_text(next));
  require_size(bytes_.size());
}

void require_size(std::size_t bytes) {
  constexpr std::size_t most = 2 * max_document_bytes;  // JSONB can be longer than its text.
  if (bytes > most)
    throw error{errc::query_limit,
                fmt::format("a value may take {} MiB; return its parts as rows", most >> 20)};
}

}  // namespace millrace::relational
