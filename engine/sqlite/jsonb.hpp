#pragma once

#include <span>
#include <string>
#include <string_view>

#include "millrace/json.hpp"

// A bounds-checked reader for SQLite's JSONB, which spares every read a trip through text. Only
// SQLite ever encodes it. Each function throws JD2005 for malformed bytes.
namespace millrace::jsonb {

json::value decode(std::string_view blob, const json::storage_ptr& storage = {});

/// As `decode`, except that of an object's members it keeps only those named.
json::value decode_members(std::string_view blob, std::span<const std::string> names,
                           const json::storage_ptr& storage = {});

/// `json_equal` on the decoded values, which it seldom needs to decode. Equal values can have
/// different bytes.
bool equal(std::string_view a, std::string_view b);

/// Whether `blob` holds a value equal to `value`.
bool holds(std::string_view blob, const json::value& value);

}  // namespace millrace::jsonb
