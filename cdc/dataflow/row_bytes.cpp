#include "cdc/dataflow/row_bytes.hpp"

#include <fmt/format.h>

#include "engine/json/sort_key.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/query/values/stored_numbers.hpp"

namespace millrace::relational::dataflow {
namespace {

void invert_from(std::string& bytes, std::size_t start) {
  for (auto& byte : std::span{bytes}.subspan(start)) byte = static_cast<char>(~byte);
}

// A sign, then the place of the first digit, and then the digits in pairs.
void append_number_order(std::string& out, const decimal& number) {
  out += static_cast<char>(0x11 + number.sign());
  if (number.sign() == 0) return;
  const auto size = number.coefficient * number.sign();
  auto digits =
      size <= INT64_MAX ? std::to_string(static_cast<std::int64_t>(size)) : fmt::format("{}", size);
  const auto start = out.size();
  const auto place = 0x8000 + std::ssize(digits) - number.scale;
  out += {static_cast<char>(place >> 8), static_cast<char>(place)};
  digits.resize(digits.find_last_not_of('0') + 1);
  digits += '0';
  for (std::size_t i = 0; i + 1 < digits.size(); i += 2)
    out += static_cast<char>(1 + 10 * (digits[i] - '0') + digits[i + 1] - '0');
  out += '\0';
  if (number.sign() < 0) invert_from(out, start);
}

void append_text_order(std::string& out, std::string_view text) {
  for (const char byte : text) {
    out += byte;
    if (byte == '\0') out += '\xFF';
  }
  out += {'\0', '\x01'};
}

}  // namespace

void append_value(std::string& out, value one) {
  out += static_cast<char>(one.type());
  switch (one.type()) {
    case kind::null: return;
    case kind::decimal:
    case kind::wide_decimal: return append_decimal(out, one.as_decimal());
    case kind::interval: {
      const auto [months, days, micros] = one.as_interval();
      for (const auto part : {months, days, micros}) append_integer(out, part);
      return;
    }
    default:
      return one.borrows() ? append_sized(out, one.bytes()) : append_integer(out, one.bits());
  }
}

value take_value(std::string_view& rest, arena& memory) {
  const auto type = static_cast<kind>(intact(take_varint(rest)));
  switch (type) {
    case kind::null: return {};
    case kind::boolean: return value::boolean(take_integer(rest) != 0);
    case kind::integer: return value::integer(take_integer(rest));
    case kind::decimal:
    case kind::wide_decimal: return value::number(take_decimal(rest), memory);
    case kind::date:
    case kind::timestamp:
    case kind::timestamptz: return value::time(type, take_integer(rest));
    case kind::interval:
      return value::of_interval({take_integer(rest), take_integer(rest), take_integer(rest)});
    default: return value::borrowing(type, intact(take_sized(rest)));
  }
}

void append_order(std::string& out, value one) {
  if (one.is_null()) {
    out += '\x01';
  } else if (one.is_numeric()) {
    append_number_order(out, one.as_decimal());
  } else if (one.is_time()) {
    append_number_order(out += '\x20', decimal{one.bits()});
  } else if (one.type() == kind::interval) {
    append_number_order(out += '\x30', decimal{one.as_interval().length()});
  } else if (one.is_text()) {
    append_text_order(out += '\x40', one.bytes());
  } else {
    const auto structured = as_json(one);
    append_sort_key(out += '\x50', &structured);
  }
}

void append_order(std::string& out, value one, const sort_key& direction) {
  const auto start = out.size();
  append_order(out, one);
  if (one.is_null() ? !direction.nulls_first : direction.descending) invert_from(out, start);
}

void append_group(std::string& out, value one) {
  append_order(out, one);
  out += one.type() == kind::boolean ? '\0' : '\x01';
}

}  // namespace millrace::relational::dataflow
