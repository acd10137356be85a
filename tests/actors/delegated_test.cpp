#include "tests/support/blog.hpp"

namespace millrace::test {
namespace {

json::value notes_model() {
  return R"({"$model": "0.1", "collections": {
    "notes": {"key": "/id", "schema": {"properties": {"id": {"type": "string"}}}},
    "other": {"key": "/id", "schema": {}}}})"_json;
}

std::vector<operation> put(std::string_view id, std::string_view team, std::string_view by = "") {
  return {op::put{"notes", json::object{{"id", id}, {"team", team}, {"by", by}}}};
}

TEST_CASE("a call's profile binds its writes, its reads by key and its changes") {
  const auto db = store::open(notes_model(), {.capture = true});
  const auto red = parse_profile(
      R"({"collections": ["notes"], "predicates": {"notes": {"$eq": ["$it.team", "red"]}}})"_json);
  db.apply(put("theirs", "blue"));
  db.apply(put("ours", "red"), {.profile = red});

  CHECK(db.get("notes", "ours", red));
  CHECK_FALSE(db.get("notes", "theirs", red));
  CHECK(CODE_OF(db.get("other", "x", red)) == "JD0011");
  CHECK(CODE_OF(db.apply(put("theirs", "red"), {.profile = red})) == "JD0011");
  CHECK(CODE_OF(db.apply(put("ours", "blue"), {.profile = red})) == "JD0011");
  CHECK(CODE_OF(db.apply({op::remove{"other", "x"}}, {.profile = red})) == "JD0011");

  db.apply(put("ours", "blue"));
  const auto seen = db.changes({}, red).changes;
  REQUIRE(seen.size() == 2);
  CHECK_FALSE(seen[0].old_image);
  CHECK_FALSE(seen[1].new_image);
}

TEST_CASE("a write predicate binds the document before and after") {
  const auto db = store::open(notes_model());
  apply_options ann;
  ann.write_predicates["notes"] = R"({"$eq": ["$it.by", "ann"]})"_json;
  db.apply(put("b", "red", "bob"));
  db.apply(put("a", "red", "ann"), ann);
  CHECK(CODE_OF(db.apply(put("b", "red", "ann"), ann)) == "JD0011");
  CHECK(CODE_OF(db.apply(put("a", "red", "bob"), ann)) == "JD0011");
  CHECK(CODE_OF(db.apply({op::remove{"notes", "b"}}, ann)) == "JD0011");
  CHECK(db.collection("notes").get("a")->at("by") == "ann");
}

TEST_CASE("an idempotency key commits with its write, and holds until it expires") {
  const auto db = store::open(notes_model(), {.capture = true});
  const std::vector<operation> add{op::increment{"notes", "a", "/n"}};
  apply_options keyed;
  keyed.once = idempotency{"k", "add"};
  CHECK(CODE_OF(db.apply(add, keyed)) == "JD2006");
  db.apply(put("a", "red"));

  const auto undone = [&] {
    db.apply(add, keyed);
    throw std::runtime_error{"undo"};
  };
  CHECK_THROWS(db.transaction(undone));
  const auto first = db.apply(add, keyed);
  db.apply(put("b", "red"));
  const auto again = db.apply(add, keyed);
  CHECK(again.position == first.position);
  CHECK(again.results == first.results);
  CHECK(db.collection("notes").get("a")->at("n") == 1);
  keyed.once->fingerprint = "another";
  CHECK(CODE_OF(db.apply(add, keyed)) == "MR2003");

  keyed.once = idempotency{"brief", "add", std::chrono::milliseconds{0}};
  db.apply(add, keyed);
  CHECK(db.apply(add, keyed).results.at(0).at("n") == 3);
}

TEST_CASE("a caller adds links only to a join table that its profile lists") {
  const auto db = open_blog();
  const std::vector<operation> tagged{
      op::insert{"Post", R"({"authorId": "ada", "tags": ["sql"]})"_json}};
  CHECK(CODE_OF(db.apply(tagged, {.profile = profile{.collections = {{"Post"}}}})) == "JD0011");
  db.apply(tagged, {.profile = parse_profile(R"({"collections": ["Post", "Post_Tag"]})"_json)});
  CHECK(db.collection("Post_Tag").all().to_array().size() == 4);
}

}  // namespace
}  // namespace millrace::test
