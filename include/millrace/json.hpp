#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <boost/json/value.hpp>

namespace millrace {

namespace json = boost::json;

/// The most JSON text that one document may take, and its deepest nesting.
inline constexpr std::size_t max_document_bytes = std::size_t{16} << 20;
inline constexpr std::size_t max_document_depth = 128;

/// Parses one JSON value. Numbers are exact: a whole number becomes an integer if 64 bits hold it,
/// and any other the nearest double. Of duplicate members the last stays.
/// Throws MR2001 with the line and column, or MR2002 for nesting well past a document's limit.
json::value parse_json(std::string_view text);

/// Writes compact JSON with plain numbers (30, never 3E1) that parse back to the same values.
/// Throws MR2001 for a NaN, an infinity or a string that is not UTF-8.
std::string to_json(const json::value& value);

/// Deep equality in which 1 equals 1.0 and member order does not count.
bool json_equal(const json::value& a, const json::value& b);

}  // namespace millrace
