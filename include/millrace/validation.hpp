#pragma once

#include <functional>

#include "millrace/json.hpp"

namespace millrace {

/// Returns what is wrong with a document, or an empty array if it is valid. It is called from
/// several threads at once. The built-in one reports `{"path", "keyword", "message"}` objects.
using validator = std::function<json::array(const json::value& document)>;

/// Makes the validator for one schema, or throws if it cannot honour that schema.
using schema_compiler = std::function<validator(const json::value& schema)>;

struct json_schema_options {
  /// Whether `format` asserts date, date-time, time, email, uuid and uri, or only annotates.
  bool assert_formats = true;
};

/// The built-in compiler, for JSON Schema draft 7 and 2020-12. A schema without `$schema` is read
/// as 2020-12. It throws JD0005, with a `doc_path` into the schema, for one that it cannot honour.
schema_compiler json_schema(json_schema_options options = {});

}  // namespace millrace
