#pragma once

#include "tests/support/support.hpp"

namespace millrace::test {

/// Each file of the store query suite in `folder`.
inline std::vector<json::object> query_suites(const std::filesystem::path& folder) {
  std::vector<json::object> suites;
  for (const auto& file : std::filesystem::directory_iterator{folder})
    if (file.path().extension() == ".json")
      suites.push_back(parse_json(read_file(file.path())).as_object());
  return suites;
}

/// Checks what `run(query, externals)` gives or throws in each case, and returns their number.
template <class Run>
std::size_t check_cases(const json::object& suite, const Run& run) {
  const auto& cases = suite.at("cases").as_array();
  for (const auto& entry : cases) {
    const auto& example = entry.as_object();
    INFO(to_json(example.at("name")));
    const auto* given = example.if_contains("externals");
    const auto answer = [&] {
      return run(example.at("query"), given != nullptr ? given->as_object() : json::object{});
    };
    if (const auto* code = example.if_contains("expectedError")) {
      CHECK(CODE_OF(answer()) == std::string_view{code->as_string()});
    } else {
      const auto found = answer();
      INFO(to_json(found));
      CHECK(json_equal(found, example.at("expectedItems")));
    }
  }
  return cases.size();
}

}  // namespace millrace::test
