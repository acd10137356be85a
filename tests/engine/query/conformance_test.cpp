#include <algorithm>

#include "tests/engine/query/query_support.hpp"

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

void check_store_case(const json::object& example, const json::value& documents,
                      const query::compile_options& options) {
  const auto* externals = example.if_contains("externals");
  const auto run = [&] {
    return results(query::compile(example.at("query"), options), documents,
                   {.externals = externals != nullptr ? &externals->as_object() : nullptr});
  };
  if (const auto* code = example.if_contains("expectedError")) {
    CHECK(CODE_OF(run()) == std::string_view{code->as_string()});
  } else {
    const auto found = run();
    INFO(to_json(found));
    CHECK(json_equal(found, example.at("expectedItems")));
  }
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
  for (const auto& file : std::filesystem::directory_iterator{*folder}) {
    if (file.path().extension() != ".json") continue;
    const auto suite = parse_json(read_file(file.path()));
    const auto& documents = suite.at("documents");
    auto streamed = one_collection;
    if (documents.is_object()) {
      streamed.input = input_kind::store;
      for (const auto& entity : suite.at("model").at("entities").as_object())
        streamed.collections.emplace_back(entity.key());
    }
    for (const auto& example : suite.at("cases").as_array()) {
      INFO(file.path().filename() << ": " << to_json(example.at("name")));
      check_store_case(example.as_object(), documents, {});
      check_store_case(example.as_object(), documents, streamed);
      ++cases;
    }
  }
  CHECK(cases == 186);
}

}  // namespace millrace::test
