#include "engine/json/patch.hpp"

#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

json::value patched(json::value document, const json::value& patch) {
  apply_patch(document, parse_patch(patch));
  return document;
}

json::value repeated(const json::value& steps, int times) {
  json::array patch;
  for (int i = 0; i < times; ++i)
    patch.insert(patch.end(), steps.as_array().begin(), steps.as_array().end());
  return patch;
}

}  // namespace

TEST_CASE("the JSON Patch suite passes") {
  const auto folder = shared_path("conformance/json-patch");
  if (!folder) return;
  int ran = 0;
  for (const auto* file : {"tests.json", "spec_tests.json"}) {
    const auto cases = parse_json(read_file(*folder / file));
    for (const auto& item : cases.as_array()) {
      const auto& test = item.as_object();
      // The suite disables these two: they repeat "op", which is gone once the text is parsed.
      if (test.contains("disabled") && test.contains("error")) continue;
      INFO(to_json(item));
      const auto run = [&] { return patched(test.at("doc"), test.at("patch")); };
      if (test.contains("error"))
        CHECK(error_of(run).id().starts_with("JP"));
      else
        CHECK(json_equal(run(), test.at(test.contains("expected") ? "expected" : "doc")));
      ++ran;
    }
  }
  CHECK(ran == 110);
}

TEST_CASE("a failed patch gives its code and place") {
  const auto [patch, code, place] = GENERATE(table<std::string, std::string, std::string>({
      {R"({})", "JP0001", ""},
      {R"([1])", "JP0001", "/0"},
      {R"([{"op":"add\u0000","path":"","value":1}])", "JP0002", "/0/op"},
      {R"([{"op":"remove","path":"a"}])", "JP0003", "/0/path"},
      {R"([{"op":"copy","path":"/a"}])", "JP0003", "/0/from"},
      {R"([{"op":"add","path":"/a"}])", "JP0004", "/0"},
      {R"([{"op":"move","from":"/a","path":"/a/0"}])", "JP0005", "/0/from"},
      {R"([{"op":"remove","path":"/a"},{"op":"remove","path":"/a"}])", "JP2001", "/1"},
      {R"([{"op":"move","from":"/b","path":"/b"}])", "JP2001", "/0"},
      {R"([{"op":"add","path":"/a/0/b","value":1}])", "JP2001", "/0"},
      {R"([{"op":"replace","path":"/a/1","value":1}])", "JP2001", "/0"},
      {R"([{"op":"add","path":"/a/2","value":1}])", "JP2002", "/0"},
      {R"([{"op":"remove","path":"/a/-"}])", "JP2002", "/0"},
      {R"([{"op":"remove","path":""}])", "JP2003", "/0"},
      {R"([{"op":"test","path":"/a","value":[2]}])", "JP2004", "/0"},
      {R"([{"op":"test","path":"/b","value":null}])", "JP2004", "/0"},
  }));
  INFO(patch);
  const auto steps = parse_json(patch);
  const auto failure = error_of([&] { patched(R"({"a":[1]})"_json, steps); });
  CHECK(failure.id() == code);
  CHECK(failure.details().doc_path == place);
}

TEST_CASE("a patch keeps the order of members") {
  CHECK(to_json(patched(R"({"a":1,"b":2,"c":3,"d":4})"_json,
                        R"([{"op":"remove","path":"/a"},{"op":"add","path":"/b","value":5},
                            {"op":"move","from":"/c","path":"/c"}])"_json)) ==
        R"({"b":5,"c":3,"d":4})");
}

TEST_CASE("a value may replace its own ancestor") {
  const auto* op = GENERATE("move", "copy");
  const json::array patch{json::object{{"op", op}, {"from", "/a"}, {"path", ""}}};
  CHECK(to_json(patched(R"({"a":{"b":[1]}})"_json, patch)) == R"({"b":[1]})");
}

TEST_CASE("a short patch cannot fill memory") {
  const json::value document = json::array{std::string(100'000, 'x')};
  const auto doubling = R"([{"op":"copy","from":"","path":"/-"}])"_json;
  CHECK(patched(document, repeated(doubling, 5)).as_array().size() == 6);
  CHECK(CODE_OF(patched(document, repeated(doubling, 60))) == "MR2002");
  const auto piling = R"([{"op":"copy","from":"/0","path":"/-"}])"_json;
  CHECK(CODE_OF(patched(document, repeated(piling, 1000))) == "MR2002");
}

TEST_CASE("a patch cannot nest a document past the limit") {
  const auto wrap = parse_json(
      GENERATE(R"([{"op":"copy","from":"/a","path":"/a/a"}])",
               R"([{"op":"add","path":"/b","value":{}},{"op":"move","from":"/a","path":"/b/a"},
          {"op":"move","from":"/b","path":"/a"}])"));
  auto deepest = patched(R"({"a":{}})"_json, repeated(wrap, max_document_depth - 2));
  CHECK(CODE_OF(patched(deepest, wrap)) == "MR2002");

  patch_step add{patch_verb::add, pointer(max_document_depth, "a"), {}, 1};
  patcher{}.apply_step(deepest, add, 0);
  add.value = json::array{};
  CHECK(CODE_OF(patcher{}.apply_step(deepest, add, 0)) == "MR2002");
}

TEST_CASE("members of a large object are still found after removals") {
  json::object document;
  json::object expected;
  std::vector<patch_step> steps;
  for (int i = 0; i < 200; ++i) {
    const auto name = std::to_string(i);
    document[name] = i;
    if (i % 3 == 0) expected[name] = i;
    steps.push_back({i % 3 == 0 ? patch_verb::test : patch_verb::remove, {name}, {}, i});
  }
  json::value result = document;
  apply_patch(result, steps);
  CHECK(to_json(result) == to_json(expected));
}
