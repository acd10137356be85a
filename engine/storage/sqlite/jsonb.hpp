#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "engine/model/model.hpp"

// A bounds-checked reader for SQLite's JSONB, which spares every read a trip through text. It
// also reads images (image.hpp). Each function throws JD2005 for malformed bytes.
namespace millrace::jsonb {

/// The low four bits of an element's first byte. The two missing are JSON5's numbers.
enum class type : std::uint8_t {
  null = 0,
  yes = 1,
  no = 2,
  integer = 3,
  real = 5,
  text = 7,
  escaped_text = 8,
  json5_text = 9,
  raw_text = 10,
  array = 11,
  object = 12,
};

struct element {
  type kind;
  std::string_view payload;

  bool operator==(const element&) const = default;
};

[[noreturn]] void malformed();

/// Removes the first element from `rest`. The high four bits of its first byte are the size of its
/// payload or, from 12 up, say that the size follows in 1, 2, 4 or 8 big-endian bytes.
inline element take(std::string_view& rest) {
  if (rest.empty()) malformed();
  const auto first = static_cast<std::uint8_t>(rest[0]);
  std::size_t size = first >> 4;
  std::size_t header = 1;
  if (size >= 12) {
    header += std::size_t{1} << (size - 12);
    if (rest.size() < header) malformed();
    size = 0;
    for (std::size_t i = 1; i < header; ++i) size = size << 8 | static_cast<std::uint8_t>(rest[i]);
  }
  if (rest.size() - header < size) malformed();
  const element taken{static_cast<type>(first & 0x0f), {rest.data() + header, size}};
  rest.remove_prefix(header + size);
  return taken;
}

/// The one element that all of `blob` is.
element root(std::string_view blob);

/// The characters of a string element whose payload has escapes.
std::string unescape(const element& item);

/// A member, or an element, counted from the end if its position is negative.
std::optional<element> child_of(const element& parent, const member_path::value_type& step);

json::value decode(const element& item);
json::value decode(std::string_view blob, const json::storage_ptr& storage = {});

/// As `decode`, except that of an object's members it keeps only those named.
json::value decode_members(std::string_view blob, std::span<const std::string> names,
                           const json::storage_ptr& storage = {});

/// The value at `path`, or nothing if there is none. Unlike SQLite's paths, any name will do.
std::optional<json::value> decode_at(std::string_view blob, const member_path& path);

/// `json_equal` on the decoded values, which it seldom needs to decode. Equal values can have
/// different bytes.
bool equal(std::string_view a, std::string_view b);

/// Whether `blob` holds a value equal to `value`.
bool holds(std::string_view blob, const json::value& value);

/// The bytes of an object's members, without its header.
std::string_view members_of(std::string_view blob);

}  // namespace millrace::jsonb
