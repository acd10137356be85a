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

/// Counts the cases that pass, and those refused for each cause.
std::string run_suite(const std::filesystem::path& folder, const char* draft) {
  tally outcomes;
  for (const auto& file : std::filesystem::directory_iterator{folder}) {
    if (!file.is_regular_file()) continue;
    auto groups = parse_json(read_file(file));
    for (auto& group : groups.as_array()) {
      auto& schema = group.as_object()["schema"];
      if (schema.is_object()) schema.get_object().emplace("$schema", draft);
      run_group(schema, group.at("tests").as_array(), outcomes);
    }
  }
  return to_json(json::object(outcomes.begin(), outcomes.end()));
}

}  // namespace

TEST_CASE("the draft 7 suite passes") {
  if (const auto folder = shared_path("conformance/json-schema/tests/draft7"))
    CHECK(run_suite(*folder, "http://json-schema.org/draft-07/schema#") ==
          R"({"passed":900,"remote reference":27})");
}

TEST_CASE("the 2020-12 suite passes") {
  if (const auto folder = shared_path("conformance/json-schema/tests/draft2020-12"))
    CHECK(run_suite(*folder, "https://json-schema.org/draft/2020-12/schema") ==
          R"({"$dynamicRef":29,"passed":1014,"remote reference":46,)"
          R"("unevaluated":205,"vocabulary":5})");
}
