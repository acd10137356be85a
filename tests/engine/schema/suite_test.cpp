#include <map>

#include "millrace/validation.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

using tally = std::map<std::string, std::size_t>;

std::string cause_of(const error& refusal) {
  CHECK(refusal.id() == "JD0005");
  CHECK(refusal.details().doc_path);
  for (const auto* cause : {"remote reference", "$dynamicRef", "unevaluated", "vocabulary"})
    if (refusal.reason().find(cause) != std::string::npos) return cause;
  return refusal.what();
}

void run_group(const json::value& schema, const json::array& cases, tally& outcomes) {
  validator validate;
  try {
    validate = json_schema({.assert_formats = false})(schema);
  } catch (const error& refusal) {
    outcomes[cause_of(refusal)] += cases.size();
    return;
  }
  for (const auto& each : cases) {
    INFO(to_json(schema) << " given " << to_json(each));
    const bool right = validate(each.at("data")).empty() == each.at("valid").as_bool();
    CHECK(right);
    ++outcomes[right ? "passed" : "wrong"];
  }
}

// Gives each subschema directives that would change verdicts if they were read as keywords.
void add_directives(json::value& schema) {
  if (auto* several = schema.if_array())
    for (auto& one : *several) add_directives(one);
  auto* keywords = schema.if_object();
  if (keywords == nullptr) return;
  for (const auto* keyword :
       {"items", "prefixItems", "additionalItems", "additionalProperties", "contains",
        "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"})
    if (auto* inner = keywords->if_contains(keyword)) add_directives(*inner);
  for (const auto* keyword :
       {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
    if (auto* named = keywords->if_contains(keyword))
      for (auto& one : named->as_object()) add_directives(one.value());
  (*keywords)["x-entity"] =
      R"({"key": true, "default": {"value": 1}, "type": "null", "not": {}})"_json;
}

/// Counts the cases that pass, and those refused for each cause.
std::string run_suite(const std::filesystem::path& folder, const char* draft, bool directives) {
  tally outcomes;
  for (const auto& file : std::filesystem::directory_iterator{folder}) {
    if (!file.is_regular_file()) continue;
    auto groups = parse_json(read_file(file));
    for (auto& group : groups.as_array()) {
      auto& schema = group.as_object()["schema"];
      if (schema.is_object()) schema.get_object().emplace("$schema", draft);
      if (directives) add_directives(schema);
      run_group(schema, group.at("tests").as_array(), outcomes);
    }
  }
  return to_json(json::object(outcomes.begin(), outcomes.end()));
}

}  // namespace

TEST_CASE("the draft 7 suite passes, with x-entity or without") {
  if (const auto folder = shared_path("conformance/json-schema/tests/draft7"))
    CHECK(run_suite(*folder, "http://json-schema.org/draft-07/schema#", GENERATE(false, true)) ==
          R"({"passed":900,"remote reference":27})");
}

TEST_CASE("the 2020-12 suite passes, with x-entity or without") {
  if (const auto folder = shared_path("conformance/json-schema/tests/draft2020-12"))
    CHECK(
        run_suite(*folder, "https://json-schema.org/draft/2020-12/schema", GENERATE(false, true)) ==
        R"({"$dynamicRef":29,"passed":1014,"remote reference":46,)"
        R"("unevaluated":205,"vocabulary":5})");
}
