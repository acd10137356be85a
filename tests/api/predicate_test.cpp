#include "tests/support/blog.hpp"

namespace millrace::test {
namespace {

store open_files() {
  auto db = store::open(R"({"$model": "0.1", "collections": {"files": {"key": "/id", "schema": {
    "required": ["state"],
    "properties": {"id": {"type": "string"}, "state": {"type": "string"},
                   "gone": {"type": "boolean"}, "tags": {"type": "array"}}}}}})"_json);
  const auto files = R"([
    {"id": "acme/a", "state": "open", "label": "plain", "gone": false},
    {"id": "acme/b", "state": "shut", "label": ["secret"], "gone": true},
    {"id": "acme2/a", "state": "open"}])"_json;
  for (const auto& one : files.as_array()) db.collection("files").insert(one);
  return db;
}

TEST_CASE("a predicate that could fail open, or tests nothing, is refused") {
  const auto* test = GENERATE(
      R"({"$starts-with": ["$it.id", "acme"]})", R"({"$ends-with": ["$it.id", "acme/"]})",
      R"({"$contains": ["$it.id", "acme/"]})", R"({"$not": {"$contains": ["$it.tags", "/x/"]}})",
      R"({"$not": {"$starts-with": ["$it.label", "secret/"]}})",
      R"({"$not": {"$eq": ["$it.gone", true]}})", R"({"$not": {"$eq": ["$it.state", 1]}})",
      R"({"$ne": ["$it.label", "secret"]})", R"({"$not": {"$lt": ["$it.level", 5]}})",
      R"({"$not": {"$or": [{"$eq": ["$it.state", "shut"]}, {"$eq": ["$it.label", "x"]}]}})",
      R"({"$or": [{"$is-string": "$it.label"}, {"$ne": ["$it.label", "secret"]}]})",
      R"({"$exists": "$it"})", R"({"$ne": ["$it", 1]})", R"({"$eq": ["$it.id", "$it.id"]})",
      R"({"state": "open"})", R"("$it.state")", R"("1 = 1")", R"("true")", R"("label <> 'secret'")",
      R"("id like 'acme%'")", R"("label = null")", R"("not gone")", R"("state")", R"("sold")",
      R"({"$or": [true, {"$exists": "$it.id"}]})");
  CAPTURE(test);
  const auto db = open_files();
  const profile bounds{.predicates = {{"files", parse_json(test)}}};
  CHECK(CODE_OF(db.query("$.files[*]", {.profile = bounds})) == "MR0001");
  CHECK(CODE_OF(db.apply({}, {.write_predicates = bounds.predicates})) == "MR0001");
}

TEST_CASE("a predicate may join constants, and be negative where the type is certain") {
  const auto [test, seen] = GENERATE(table<std::string, std::string>(
      {{R"({"$starts-with": ["$it.id", {"$concat": ["acme", "/"]}]})", R"(["acme/a","acme/b"])"},
       {R"("state = 'shut' or id = 'acme' || '2/a'")", R"(["acme/b","acme2/a"])"},
       {R"x("state in ('open', '$it.state') and id <> 'acme/a'")x", R"(["acme2/a"])"},
       {R"({"$eq": ["$it.id", {"$concat": ["acme", 2, "/a"]}]})", R"(["acme2/a"])"},
       {R"({"$not": {"$eq": ["$it.state", "open"]}})", R"(["acme/b"])"},
       {R"({"$not": {"$contains": ["$it.id", "a"]}})", "[]"},
       {R"({"$ne": ["$it.gone", true]})", R"(["acme/a"])"},
       {R"({"$or": [{"$empty": "$it.gone"}, {"$not": {"$eq": ["$it.gone", true]}}]})",
        R"(["acme/a","acme2/a"])"},
       {R"({"$and": [{"$is-string": "$it.label"}, {"$ne": ["$it.label", "secret"]}]})",
        R"(["acme/a"])"}}));
  CAPTURE(test);
  const profile bounds{.predicates = {{"files", parse_json(test)}}};
  const auto db = open_files();
  CHECK(to_json(db.query("$.files[*].id", {.profile = bounds}).to_array()) == seen);
}

TEST_CASE("a related document inside a write cannot guess at a hidden row") {
  const auto db = open_blog();
  const auto guess = [&](const profile& bounds, int age) {
    const json::value post{
        {"id", 4}, {"authorId", "lin"}, {"author", {{"id", "lin"}, {"age", age}}}};
    return std::string{
        error_of([&] { db.apply({op::put{"Post", post}}, {.profile = bounds}); }).what()};
  };
  for (const auto& bounds : {profile{.predicates = {{"User", "id = 'ada'"}}},
                             profile{.collections = std::vector<std::string>{"Post"}}})
    CHECK(guess(bounds, 64) == guess(bounds, 1));
}

TEST_CASE("a count inside a write cannot guess at hidden rows") {
  const auto db = open_blog({.profile = profile{.predicates = {{"Post", "stars > 0"}}}});
  for (int posts = 0; posts < 5; ++posts)
    CHECK(CODE_OF(db.entity("User").update("ada", json::object{{"posts", posts}})) == "JD2003");
}

}  // namespace
}  // namespace millrace::test
