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
