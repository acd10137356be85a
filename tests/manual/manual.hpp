#pragma once

#include "tests/support/support.hpp"

namespace millrace::test {

/// The text of a block of the manual, such as "cli.sh.1" for the first shell script in cli.md.
inline std::string example(const std::string& name) {
  const auto file = std::filesystem::path{MILLRACE_EXAMPLES_DIR} / name;
  REQUIRE(exists(file));
  return read_file(file);
}

/// A block that shows members of `millrace.json`, with or without the braces around them.
inline json::object settings_in(const std::string& name) {
  const auto text = example(name);
  return parse_json(text.starts_with('{') ? text : '{' + text + '}').as_object();
}

/// A model whose collections take any object with an "id".
inline json::value model_of(std::initializer_list<const char*> names) {
  json::object collections;
  for (const auto* name : names) collections[name] = R"({"key": "/id", "schema": {}})"_json;
  return {{"$model", "0.1"}, {"collections", collections}};
}

}  // namespace millrace::test
