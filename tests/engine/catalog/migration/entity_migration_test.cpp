#include "tests/engine/entities/two_entities.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE("a default may use a registered operator, and a migration may then do without it") {
  const temp_dir dir;
  const auto with_default = [](const std::string& query) {
    return two_entities(R"("side": {"x-entity": {"default": {"query": )" + query + "}}}");
  };
  const auto model = with_default(R"({"$sqrt": "$.area"})");
  const options plain{.path = dir / "db"};
  CHECK_THAT(error_of([&] { store::open(model, plain); }).what(),
             Contains("JD0005") && Contains("$sqrt"));
  CHECK(!exists(plain.path));
  auto with_math = plain;
  with_math.operators.use(math_pack());
  CHECK(store::open(model, with_math).entity("A").create({{"id", 1}, {"area", 9}}).at("side") == 3);
  const auto failure = error_of(
      [&] { store::open(model, with_math).entity("A").create({{"id", 2}, {"area", "wide"}}); });
  CHECK_THAT(failure.details().doc_path.value(), Contains("/entities/A/schema/properties/side/"));
  migrate(with_default("0"), plain);
  CHECK(store::open(with_default("0"), plain).collection("A").get(1)->at("side") == 3);
}

TEST_CASE("a migration gives no default to a member that was emptied, unless a step removes it") {
  const temp_dir dir;
  const auto nullable = [](const std::string& name, int usual) {
    return R"(, ")" + name +
           R"(": {"type": ["integer", "null"], "x-entity": {"default": {"value": )" +
           std::to_string(usual) + "}}}";
  };
  const auto model_with = [](const std::string& more) {
    return two_entities(
        relation(R"("to": "B", "many": true, "via": "a", "onDelete": "setNull")"),
        R"("a": {"type": "integer", "x-entity": {"default": {"value": 1}}})" + more);
  };
  options settings{.path = dir / "db"};
  store::open(model_with(nullable("n", 5) + nullable("old", 5) + nullable("reset", 5)), settings)
      .apply({op::put{"A", {{"id", 1}}}, op::put{"A", {{"id", 2}}},
              op::put{"B", R"({"id": 3, "a": 2, "n": null, "old": null, "reset": 0})"_json},
              op::remove{"A", 2}});
  const auto next =
      model_with(nullable("n", 6) + nullable("new", 5) + nullable("reset", 5) + nullable("z", 7));
  settings.migrations = {{"tidy", R"([{"in": "B", "rename": "old", "to": "new"},
                                      {"in": "B", "remove": "reset"}])"_json.as_array()}};
  migrate(next, settings, {.data_loss = data_loss::allow});
  CHECK(store::open(next, settings).collection("B").get(3) ==
        R"({"id": 3, "reset": 5, "z": 7})"_json);
}

TEST_CASE("a migration that would write links is refused whole") {
  const temp_dir dir;
  const options settings{.path = dir / "db"};
  const auto listed = R"({"id": 1, "p": [2]})"_json;
  store::open(two_entities(""), settings).apply({op::put{"A", listed}, op::put{"B", {{"id", 2}}}});
  const auto next = two_entities(relation(R"("to": "B", "many": true)"));
  CHECK_THAT(error_of([&] { migrate(next, settings); }).what(),
             Contains("MR0005") && Contains("writes no links"));
  CHECK(store::open(two_entities(""), settings).collection("A").get(1) == listed);
}
