#pragma once

#include <string>

#include "millrace/json.hpp"

namespace millrace::schema {

/// JSON Schema ignores unknown keywords, so a misspelled one would let any document pass. Throws
/// JD0005 for a keyword or a format that is one typo away from a known one. `at` is the schema's
/// place in the model.
void require_spelling(const json::value& schema, const std::string& at);

}  // namespace millrace::schema
