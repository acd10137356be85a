// One example of each way in which a write could undo another, or drop what it was given.
#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

const auto with_tags = R"({"include": {"tags": true}})"_json;

json::value with(json::value document, const json::object& changes) {
  for (const auto& [name, value] : changes) document.as_object()[name] = value;
  return document;
}

json::value tags_of(const store& db, int post) {
  json::array names;
  const auto sql = "select Tag_key from Post_Tag where Post_key = " + std::to_string(post);
  for (const auto& row : db.query(json::value(sql + " order by 1")).to_array())
    names.push_back(row.at("Tag_key"));
  return names;
}

store open_versioned_posts() {
  auto model = blog_model();
  model.at_pointer("/entities/Post/schema/properties").as_object()["rev"] =
      R"({"type": "integer", "x-entity": {"version": true}})"_json;
  auto db = store::open(model);
  db.apply({op::put{"User", {{"id", "ada"}}}, op::put{"Tag", {{"name", "a"}}},
            op::put{"Tag", {{"name", "b"}}},
            op::put{"Post", R"({"authorId": "ada", "tags": ["a"]})"_json}});
  return db;
}

}  // namespace

TEST_CASE("a save keeps another writer's change to a member that it leaves alone") {
  const temp_dir dir;
  const auto db = open_blog({.path = GENERATE(false, true) ? dir / "db" : ""});
  auto work = db.unit_of_work();
  auto ada = *work.get("User", "ada");
  db.entity("User").update("ada", {{"age", 500}});
  db.collection("User").patch("ada", R"([{"op": "add", "path": "/profile/pet", "value": 1}])"_json);
  for (const auto* first : {"de", "no"}) {  // An insertion into an array rewrites the row.
    auto& langs = ada.at_pointer("/profile/langs").as_array();
    langs.insert(langs.begin(), first);
    work.put("User", ada);
    CHECK(work.save().fallbacks == 1);
  }
  const auto stored = *db.collection("User").get("ada");
  CHECK(stored.at("age") == 500);
  CHECK(stored.at("profile") == R"({"langs": ["no", "de", "en", "fr"], "pet": 1})"_json);
}

TEST_CASE("a save is refused if a member that it changes has changed") {
  const auto db = open_blog();
  const auto [path, theirs, ours] = GENERATE(table<std::string, json::value, json::value>(
      {{"/age", 6, 20}, {"/age", 6, 6}, {"/profile/langs/0", "de", "no"}}));
  auto first = db.unit_of_work();
  auto second = db.unit_of_work();
  auto one = *first.get("User", "ada");
  auto other = *second.get("User", "ada");
  one.at_pointer(path) = theirs;
  other.at_pointer(path) = ours;
  first.put("User", one);
  second.put("User", other);
  first.save();
  CHECK(CODE_OF(second.save()) == "JD2040");
  CHECK(db.collection("User").get("ada") == one);
}

TEST_CASE("two changes that are valid only apart conflict") {
  auto model = blog_model();
  model.at_pointer("/entities/Seat/schema").as_object()["not"] = R"({"required": ["x", "y"]})"_json;
  const auto db = store::open(model);
  const json::value key{{"row", "F"}, {"number", 2}};
  db.entity("Seat").create(key);
  auto work = db.unit_of_work();
  work.put("Seat", with(*work.get("Seat", key), {{"x", 1}}));
  db.entity("Seat").update(key, {{"y", 1}});
  CHECK(CODE_OF(work.save()) == "JD2040");
}

TEST_CASE("a removal is refused if the row has changed or gone since it was read") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  work.remove("Post", work.get("Post", 2)->at("id"));
  if (GENERATE(false, true))
    db.collection("Post").remove(2);
  else
    db.entity("Post").update(2, {{"stars", 9}});
  CHECK(CODE_OF(work.save()) == "JD2040");
}

TEST_CASE("a save is refused if the links that it changes have changed") {
  const auto db = open_blog();
  db.entity("Tag").create({{"name", "new"}});
  auto work = db.unit_of_work();
  const auto post = *work.get("Post", 4, with_tags);
  SECTION("by another unit") {
    auto other = db.unit_of_work();
    other.put("Post", with(*other.get("Post", 4, with_tags), {{"tags", json::array{"c++"}}}));
    other.save();
    work.put("Post", with(post, {{"tags", json::array{"new"}}}));
    CHECK(CODE_OF(work.save()) == "JD2040");
    CHECK(tags_of(db, 4) == json::array{"c++"});
  }
  SECTION("between the copy and a later read") {
    db.collection("Post_Tag").insert({{"Post_key", 4}, {"Tag_key", "new"}});
    work.get("Post", 4, with_tags);
    work.put("Post", with(post, {{"stars", 0}}));
    CHECK(CODE_OF(work.save()) == "JD2040");
    CHECK(tags_of(db, 4) == json::array{"new", "sql"});
  }
}

TEST_CASE("a change to links raises the version, so a copy from before it is stale anywhere") {
  const auto db = open_versioned_posts();
  const auto stale = *db.entity("Post").get(1, with_tags);
  const auto linked = with(stale, {{"tags", json::array{"a", "b"}}});
  if (GENERATE(false, true)) {
    db.collection("Post").put(linked);
  } else {
    auto other = db.unit_of_work();
    other.get("Post", 1, with_tags);
    other.put("Post", linked);
    other.save();
  }
  auto work = db.unit_of_work();
  auto fresh = *work.get("Post", 1, with_tags);
  CHECK(fresh.at("rev") == 1);
  work.put("Post", stale);
  CHECK(CODE_OF(work.save()) == "JD2040");
  work.discard("Post", 1);
  work.get("Post", 1, with_tags);
  work.put("Post", with(fresh, {{"tags", json::array{"a"}}}));
  CHECK(work.save().join_deleted == 1);
}

TEST_CASE("without a version, the latest read can be edited and an outdated copy cannot") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto outdated = *work.get("User", "kid");
  db.entity("User").update("kid", {{"age", 9}});
  const auto boss = work.get("User", "ada", R"({"include": {"reports": true}})"_json);
  const auto latest =
      GENERATE(false, true) ? *work.get("User", "kid") : boss->at_pointer("/reports/1");
  const auto changes =
      GENERATE(json::object{{"name", "Kim"}}, json::object{{"age", 8}}, json::object{{"age", 20}});
  const bool is_latest = GENERATE(false, true);
  work.put("User", with(is_latest ? latest : outdated, changes));
  if (is_latest)
    CHECK(work.save().updated == 1);
  else
    CHECK(CODE_OF(work.save()) == "JD2040");
}

TEST_CASE("a second read and put cannot undo the change that is pending") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto first = with(*work.get("User", "kid"), {{"age", 9}});
  const auto before = *work.get("User", "kid");
  work.put("User", first);
  for (const auto& other : {before, *work.get("User", "kid")})
    for (const auto& changes : {json::object{{"name", "Kim"}}, json::object{{"age", 10}}})
      CHECK(CODE_OF(work.put("User", with(other, changes))) == "MR2003");
  work.put("User", with(first, {{"age", 11}}));
  work.save();
  CHECK(db.collection("User").get("kid") == with(first, {{"age", 11}}));
}

TEST_CASE("a row that was made anew is another row, however alike") {
  const auto db = open_blog();
  const auto [entity, key] =
      GENERATE(table<std::string, json::value>({{"Card", 7}, {"User", "kid"}, {"Post", 4}}));
  auto work = db.unit_of_work();
  const auto copy = *work.get(entity, key);
  if (entity == "Post") {  // By a cascade.
    db.collection("User").remove("lin");
    db.collection("User").insert({{"id", "lin"}});
  } else {
    db.collection(entity).remove(key);
  }
  db.collection(entity).insert(copy);
  const auto made_anew = db.collection(entity).get(key);
  GENERATE(false, true) ? work.remove(entity, key) : work.put(entity, with(copy, {{"note", 1}}));
  CHECK(CODE_OF(work.save()) == "JD2040");
  CHECK(db.collection(entity).get(key) == made_anew);
}

TEST_CASE("once the file has forgotten the removals since a read, the whole row must be as read") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  work.put("User", with(*work.get("User", "kid"), {{"age", 9}}));
  auto bulk = db.unit_of_work();
  for (int i = 0; i <= 10'000; ++i) bulk.add("Post", {{"authorId", "lin"}});
  bulk.save();
  db.collection("User").remove("lin");
  if (GENERATE(false, true)) {
    db.entity("User").update("kid", {{"name", "Kim"}});
    CHECK(CODE_OF(work.save()) == "JD2040");
  } else {
    CHECK(work.save().updated == 1);
  }
}

TEST_CASE("a write that gives a version happens only at that version") {
  const auto db = open_blog();
  const auto cards = db.collection("Card");
  const auto current = db.entity("Card").update(7, {{"holder", "lin"}, {"version", 0}});
  const int other = GENERATE(0, 2);
  CHECK(CODE_OF(db.entity("Card").update(7, {{"holder", "kid"}, {"version", other}})) == "JD2040");
  CHECK(CODE_OF(cards.put(with(current, {{"version", other}}))) == "JD2040");
  CHECK(CODE_OF(db.apply({op::put{"Card", {{"id", 7}, {"version", other}}}})) == "JD2040");
  const json::value step{{"op", "replace"}, {"path", "/version"}, {"value", other}};
  CHECK(CODE_OF(cards.patch(7, json::array(1, step))) == "JD2040");
  CHECK(cards.get(7) == current);
  cards.put(with(current, {{"holder", "kid"}}));
  cards.put({{"id", 7}, {"holder", "ada"}});
  CHECK(cards.get(7)->at("version") == 3);
}

TEST_CASE("a related document that would not be stored is refused") {
  const auto db = open_blog();
  const auto [entity, document] = GENERATE(table<std::string, json::value>({
      {"User", R"({"id": "u", "posts": [{"title": "x"}]})"_json},
      {"User", R"({"id": "u", "posts": [{"id": 1}]})"_json},
      {"User", R"({"id": "u", "posts": [1]})"_json},
      {"User", R"({"id": "u", "card": {"id": 7}})"_json},
      {"User", R"({"id": "u", "card": 7})"_json},
      {"Post", R"({"id": 9, "authorId": "ada", "author": {"id": "lin"}})"_json},
      {"Post", R"({"id": 9, "authorId": "ada", "author": {"id": "ada", "age": 1}})"_json},
      {"Post", R"({"id": 9, "authorId": "ada", "tags": [{"name": "sql", "hue": 1}]})"_json},
  }));
  INFO(document);
  const auto before = db.position();
  CHECK(CODE_OF(db.entity(entity).create(document)) == "JD2003");
  CHECK(CODE_OF(db.collection(entity).insert(document)) == "JD2003");
  CHECK(CODE_OF(db.collection(entity).put(document)) == "JD2003");
  auto changes = document;
  changes.as_object().erase("id");
  CHECK(CODE_OF(db.entity(entity).update(entity == "User" ? json::value("kid") : 2, changes)) ==
        "JD2003");
  auto work = db.unit_of_work();
  CHECK(CODE_OF(work.add(entity, document), work.save()) == "JD2003");
  CHECK(db.position() == before);
}

TEST_CASE("an old copy does not pass for the row that was made anew and read since") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto old = *work.get("Card", 7);
  db.collection("Card").remove(7);
  db.collection("Card").insert(with(old, {{"holder", "lin"}}));
  work.load("Card");
  work.put("Card", with(old, {{"holder", "kid"}}));
  CHECK(CODE_OF(work.save()) == "JD2040");
}

TEST_CASE("a row that is made anew goes on from the version of the one that was removed") {
  const auto db = open_blog();
  const auto cards = db.collection("Card");
  const auto old = *cards.get(7);
  cards.remove(7);
  auto work = db.unit_of_work();
  SECTION("by create") {
    CHECK(db.entity("Card").create({{"id", 7}}).at("version") == 1);
  }
  SECTION("by put") {
    cards.put({{"id", 7}});
  }
  SECTION("by a unit of work") {
    work.add("Card", {{"id", 7}});
    work.save();
  }
  CHECK(cards.get(7)->at("version") == 1);
  CHECK(CODE_OF(cards.put(with(old, {{"note", 1}}))) == "JD2040");
  auto fresh = db.unit_of_work();
  fresh.get("Card", 7);
  fresh.put("Card", with(old, {{"note", 1}}));
  CHECK(CODE_OF(fresh.save()) == "JD2040");
  CHECK(db.entity("Card").create({{"id", 8}}).at("version") == 0);
}

TEST_CASE("a list of children that lacks one is refused") {
  const auto db = open_blog();
  auto ada = *db.entity("User").get("ada", R"({"include": {"posts": true}})"_json);
  db.collection("User").put(ada);
  for (auto& posts = ada.at("posts").as_array(); !posts.empty();) {
    posts.pop_back();
    CHECK(CODE_OF(db.collection("User").put(ada)) == "JD2003");
    CHECK(CODE_OF(db.entity("User").update("ada", ada)) == "JD2003");
  }
}

TEST_CASE("an update cannot empty a relation") {
  const auto db = open_blog();
  const auto users = db.entity("User");
  for (const auto& changes :
       {R"({"posts": []})"_json, R"({"posts": 2})"_json, R"({"card": null})"_json})
    CHECK(CODE_OF(users.update("ada", changes)) == "JD2003");
  CHECK(CODE_OF(db.entity("Post").update(1, {{"tags", nullptr}})) == "JD2003");
  const auto kid = *users.get("kid", R"({"include": {"posts": true, "card": true}})"_json);
  CHECK(users.update("kid", with(kid, {{"age", 9}})).at("age") == 9);
}

TEST_CASE("a loaded graph can be written back, but not with an included row edited") {
  const auto db = open_blog();
  const auto spec = R"({"include": {"tags": true, "author": {"include": {"card": true,
      "posts": {"include": {"tags": true}}}}}})"_json;
  auto work = db.unit_of_work();
  auto post = *work.get("Post", 1, spec);
  const auto* path = GENERATE("/tags/0", "/author", "/author/card", "/author/posts/0/tags/1");
  post.at_pointer(path).as_object()["note"] = "edited";
  CHECK_THAT(error_of([&] { db.collection("Post").put(post); }).what(),
             Contains("JD2003") && Contains("by itself"));
  CHECK(CODE_OF(work.put("Post", post), work.save()) == "JD2003");

  db.collection("Post").put(with(*db.entity("Post").get(1, spec), {{"authorId", "lin"}}));
  CHECK(db.collection("Post").get(1)->at("authorId") == "lin");
}

TEST_CASE("an included row may be edited in place if it is put as well") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  auto post = *work.get("Post", 4, with_tags);
  post.at_pointer("/tags/0").as_object()["hue"] = "red";
  work.put("Post", post);
  work.put("Tag", post.at_pointer("/tags/0"));
  CHECK(work.save().updated == 1);
  CHECK(db.collection("Tag").get("sql")->at("hue") == "red");
}

TEST_CASE("an allocated key is never given out again") {
  const temp_dir dir;
  const bool captured = GENERATE(false, true);
  {
    const auto db = store::open(shop_model(), {.path = dir / "db", .capture = captured});
    const auto notes = db.collection("notes");
    CHECK(notes.insert("one") == 1);
    notes.remove(notes.insert("two"));
    CHECK(notes.insert("three") == 3);
    notes.put("chosen", 10);
    for (const int key : {10, 3, 1}) notes.remove(key);
  }
  const auto db = store::open(shop_model(), {.path = dir / "db"});
  const auto notes = db.collection("notes");
  CHECK(notes.insert("after") == 11);
  notes.put("last", INT64_MAX);
  CHECK(CODE_OF(notes.insert("none left")) == "MR2002");

  const auto blog = open_blog();
  blog.collection("User").remove("lin");  // And so the highest post.
  auto work = blog.unit_of_work();
  for (int i = 0; i < 2; ++i) work.add("Post", {{"authorId", "kid"}});
  CHECK(work.save().allocated == json::array{5, 6});
}
