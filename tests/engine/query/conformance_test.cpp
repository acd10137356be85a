#include <algorithm>

#include "tests/engine/query/query_support.hpp"
#include "tests/support/query_suite.hpp"

namespace millrace::test {
namespace {

using query::input_kind;

void check_selector(const json::object& example, input_kind kind) {
  const auto found =
      results(query::compile(example.at("selector"), {.input = kind}), example.at("document"));
  const auto matches = [&](const json::value& expected) { return json_equal(found, expected); };
  INFO(to_json(found));
  if (example.contains("result"))
    CHECK(matches(example.at("result")));
  else
    CHECK(std::ranges::any_of(example.at("results").as_array(), matches));
}

}  // namespace

TEST_CASE("the JSONPath compliance suite passes") {
  const auto file = shared_path("conformance/jsonpath/cts.json");
  if (!file) return;
  const auto suite = parse_json(read_file(*file));
  CHECK(suite.at("tests").as_array().size() == 703);
  for (const auto& entry : suite.at("tests").as_array()) {
    const auto& example = entry.as_object();
    const auto& selector = example.at("selector");
    INFO(to_json(example.at("name")) << ": " << to_json(selector));
    if (!example.contains("invalid_selector")) {
      check_selector(example, input_kind::value);
      if (example.at("document").is_array()) check_selector(example, input_kind::collection);
    } else if (selector.as_string().starts_with('$')) {
      CHECK(CODE_OF(query::compile(selector)) == "JQ0004");
    } else {
      CHECK(query::compile(selector).root->as<query::literal>() != nullptr);  // Text, not a path.
    }
  }
}

TEST_CASE("the store query suite passes on the evaluator alone") {
  const auto folder = shared_path("conformance/query");
  if (!folder) return;
  std::size_t cases = 0;
  for (const auto& suite : query_suites(*folder)) {
    const auto& documents = suite.at("documents");
    auto streamed = one_collection;
    if (documents.is_object()) {
      streamed.input = input_kind::store;
      for (const auto& entity : suite.at("model").at("entities").as_object())
        streamed.collections.emplace_back(entity.key());
    }
    for (const auto& options : {query::compile_options{}, streamed})
      cases += check_cases(suite, [&](const json::value& query, const json::object& externals) {
        return results(query::compile(query, options), documents, {.externals = &externals});
      });
  }
  CHECK(cases == std::size_t{2} * 186);
}

}  // namespace millrace::test
