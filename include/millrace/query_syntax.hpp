#pragma once

#include <string>
#include <string_view>

#include "millrace/json.hpp"

// For a program that takes queries and predicates as text. None of these needs a store.
namespace millrace {

/// Whether the first word of `text`, after any comments, is SELECT in either case.
bool is_select(std::string_view text);

/// Whether `text` starts like any SQL statement. A store reads such a query as SQL, and refuses one
/// that does more than read, such as DELETE, by name.
bool is_sql_statement(std::string_view text);

/// What a profile's predicate writes before the name of a token's claim.
inline constexpr std::string_view claim_prefix = "$auth.";

/// A profile's predicate as a query document. One that is written in SQL is translated, so that one
/// set of rules judges both. Throws MR0001, with the place `at`, for SQL that is more than
/// comparisons joined by AND and OR.
json::value predicate_document(const json::value& written, const std::string& at);

/// Whether a predicate may rely on `c` to end a name within a longer text: it is ASCII, and neither
/// a letter nor a digit.
bool is_name_separator(char c);

}  // namespace millrace
