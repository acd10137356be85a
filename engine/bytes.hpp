#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The two kinds of field in Millrace's binary formats: a LEB128 number (seven bits a byte, lowest
// first), and bytes that follow their length. Each reader consumes its field from `rest`, or
// returns nothing if it is cut short.
namespace millrace {

inline void append_varint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

inline void append_sized(std::string& out, std::string_view field) {
  append_varint(out, field.size());
  out += field;
}

inline std::optional<std::uint64_t> take_varint(std::string_view& rest) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

inline std::optional<std::string_view> take_sized(std::string_view& rest) {
  const auto size = take_varint(rest);
  if (!size || *size > rest.size()) return std::nullopt;
  const auto field = rest.substr(0, *size);
  rest.remove_prefix(*size);
  return field;
}

}  // namespace millrace
