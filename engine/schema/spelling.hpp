#pragma once

#include <string>

#include "millrace/json.hpp"

namespace millrace::schema {

/// JSON Schema ignores what it does not know, so a slip in a keyword would let any document pass.
/// Throws JD0005 for a keyword or a format that is one slip from one that is asserted. `at` is the
/// schema's place in the model.
void require_spelling(const json::value& schema, const std::string& at);

}  // namespace millrace::schema
