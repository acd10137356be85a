#pragma once

#include <string>

#include "millrace/json.hpp"

// How a mandatory predicate is written.
namespace millrace::planner {

/// What a predicate writes before a claim's name.
inline constexpr std::string_view claim_prefix = "$auth.";

/// The predicate as a query document. SQL is translated, so that one set of rules judges both.
/// Throws MR0001, with the place `at`, for SQL that is more than comparisons joined by AND and OR.
json::value predicate_document(const json::value& written, const std::string& at);

/// Whether it can end a name within a longer text: it is ASCII, and no letter or digit.
bool is_separator(char c);

}  // namespace millrace::planner
