#pragma once

#include "app/input/read_records.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

inline json::value people() {
  return R"({
    "type": "object", "required": ["id"], "$defs": {"count": {"type": "integer"}},
    "properties": {
      "id": {"type": "string"}, "name": {"type": "string"}, "age": {"$ref": "#/$defs/count"},
      "score": {"anyOf": [{"type": "number"}, {"type": "null"}]}, "active": {"type": "boolean"},
      "tags": {"type": "array"}, "rank": {"enum": [1, 2]}, "code": {"type": ["string", "integer"]},
      "born": {"type": "string", "format": "date"}, "seen": {"format": "date-time"},
      "größe": {"type": "number"},
      "home": {"type": "object", "properties": {"zip": {"type": "string"},
                                                "floor": {"type": "integer"}}}}})"_json;
}

/// Reads text as a file of this name would be.
struct reading {
  std::string name = "in.csv";
  json::value schema = people();
  app::read_options options;
  std::string encoding;
  mutable std::string notes;  ///< Of the last file, a line each.

  json::value operator()(const std::string& text) const {
    const temp_dir folder;
    write_file(folder / name, text);
    app::text_input input{folder / name, encoding};
    json::array documents;
    const auto keep = [&](const std::vector<app::record>& records) {
      for (const auto& each : records) documents.push_back(each.document);
    };
    notes.clear();
    for (const auto& note : read_records(input, schema, options, keep)) notes += note + '\n';
    return documents;
  }
};

inline json::value csv(const std::string& text) {
  return reading{}(text);
}

}  // namespace millrace::test
