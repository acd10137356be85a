#pragma once

#include <string>

#include "millrace/json.hpp"

namespace millrace {

/// As `to_json`, for a value that will be stored. Throws MR2002 as soon as it passes a limit.
std::string to_document_json(const json::value& value);

/// The same for a job's payload, which has room for a change event with two whole documents.
std::string to_payload_json(const json::value& value);

/// A short rendering for a message. It never throws for what the value holds.
std::string excerpt(const json::value& value);

/// "null", "a boolean", "a number", "a string", "an array" or "an object".
std::string_view kind_name(const json::value& value);

}  // namespace millrace
