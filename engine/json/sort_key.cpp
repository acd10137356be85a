#include "engine/json/sort_key.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <vector>

#include <boost/endian/buffers.hpp>

namespace millrace {
namespace {

enum class tag : char {
  end,
  absent,
  null,
  false_,
  true_,
  nan,
  minus_infinity,
  negative,
  zero,
  positive,
  infinity,
  string,
  array,
  object,
};

void put(std::string& out, tag value) {
  out += static_cast<char>(value);
}

// The number digits * 2^exponent, as a biased exponent and 64 bits that start with a one.
void put_finite(std::string& out, bool negative, std::uint64_t digits, int exponent) {
  if (digits == 0) return put(out, tag::zero);
  const int zeros = std::countl_zero(digits);
  const std::uint64_t flip = negative ? UINT64_MAX : 0;
  const struct {
    boost::endian::big_uint16_buf_t exponent;
    boost::endian::big_uint64_buf_t digits;
  } bytes{boost::endian::big_uint16_buf_t(
              static_cast<std::uint16_t>((exponent - zeros + 0x4000) ^ flip)),
          boost::endian::big_uint64_buf_t((digits << zeros) ^ flip)};
  put(out, negative ? tag::negative : tag::positive);
  out.append(reinterpret_cast<const char*>(&bytes), sizeof bytes);
}

void put_integer(std::string& out, std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  put_finite(out, value < 0, value < 0 ? -bits : bits, 0);
}

void put_double(std::string& out, double value) {
  if (std::isnan(value)) return put(out, tag::nan);
  if (std::isinf(value)) return put(out, value < 0 ? tag::minus_infinity : tag::infinity);
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);
  put_finite(out, value < 0, static_cast<std::uint64_t>(fraction * 0x1p53), exponent - 53);
}

// A NUL becomes 00 FF, and 00 00 ends the string.
void put_string(std::string& out, std::string_view text) {
  put(out, tag::string);
  for (auto nul = text.find('\0'); nul != std::string_view::npos; nul = text.find('\0')) {
    out.append(text.substr(0, nul + 1)) += '\xFF';
    text.remove_prefix(nul + 1);
  }
  out.append(text).append(2, '\0');
}

void put_array(std::string& out, const json::array& elements) {
  put(out, tag::array);
  for (const auto& element : elements) append_sort_key(out, &element);
  put(out, tag::end);
}

void put_object(std::string& out, const json::object& members) {
  std::vector<std::pair<std::string_view, const json::value*>> sorted;
  sorted.reserve(members.size());
  for (const auto& member : members) sorted.emplace_back(member.key(), &member.value());
  std::ranges::sort(sorted);
  put(out, tag::object);
  for (const auto& [name, value] : sorted) {
    put_string(out, name);
    append_sort_key(out, value);
  }
  put(out, tag::end);
}

}  // namespace

void append_sort_key(std::string& out, const json::value* value) {
  if (value == nullptr) return put(out, tag::absent);
  switch (value->kind()) {
    case json::kind::null: return put(out, tag::null);
    case json::kind::bool_: return put(out, value->get_bool() ? tag::true_ : tag::false_);
    case json::kind::int64: return put_integer(out, value->get_int64());
    case json::kind::uint64: return put_finite(out, false, value->get_uint64(), 0);
    case json::kind::double_: return put_double(out, value->get_double());
    case json::kind::string: return put_string(out, value->get_string());
    case json::kind::array: return put_array(out, value->get_array());
    case json::kind::object: return put_object(out, value->get_object());
  }
}

json::value with_sorted_members(const json::value& value) {
  if (const auto* items = value.if_array()) {
    json::array copy;
    for (const auto& item : *items) copy.push_back(with_sorted_members(item));
    return copy;
  }
  if (!value.is_object()) return value;
  std::map<std::string_view, json::value> members;
  for (const auto& member : value.get_object())
    members[member.key()] = with_sorted_members(member.value());
  json::object copy;
  for (auto& [name, member] : members) copy[name] = std::move(member);
  return copy;
}

}  // namespace millrace
