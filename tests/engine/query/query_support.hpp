#pragma once

#include <string>
#include <string_view>

#include "engine/query/compile.hpp"
#include "engine/query/evaluate.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

inline json::array results(const query::program& compiled, const json::value& input,
                           query::run_options options = {}) {
  query::value_source documents{input};
  options.input = &documents;
  return query::results_of(compiled, std::move(options));
}

/// The results as JSON text, or else the error's code and place, as in "JQ2001 /$add/0".
inline std::string answer(std::string_view document, std::string_view input = "null",
                          const query::compile_options& options = {}) {
  const auto parsed = parse_json(document);
  const auto given = parse_json(input);
  try {
    return to_json(results(query::compile(parsed, options), given));
  } catch (const error& failure) {
    const auto place = failure.details().doc_path.value_or("nowhere");
    return std::string{failure.id()} + (place.empty() ? "" : " " + place);
  }
}

struct expectation {
  std::string_view document;
  std::string_view outcome;  ///< As `answer` gives it.
};

inline void check_answers(std::initializer_list<expectation> cases,
                          const query::compile_options& options = {}) {
  for (const auto& [document, outcome] : cases) {
    INFO(document);
    CHECK(answer(document, "null", options) == outcome);
  }
}

inline const operator_registry& every_pack() {
  static const auto packs = math_pack().use(statistics_pack()).use(finance_pack());
  return packs;
}

inline const query::compile_options one_collection{.input = query::input_kind::collection};

}  // namespace millrace::test
