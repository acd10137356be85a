#include "tests/engine/entities/two_entities.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE("the links that a document lists meet the schema, as they are or as keys") {
  auto model = two_entities(R"("p": {"minItems": 1, "maxItems": 2, "items": {"type": "integer"},
      "uniqueItems": true, "contains": {"maximum": 2}, "x-entity": {"relation": {"to": "B", "many": true}}})");
  model.at_pointer("/entities/A/schema").as_object()["required"] = json::array{"p"};
  const auto db = store::open(model);
  for (const int id : {1, 2, 3}) db.entity("B").create({{"id", id}});
  const auto too_many = R"({"id": 1, "p": [1, 2, 3]})"_json;
  CHECK_THAT(error_of([&] { db.collection("A").put(too_many); }).what(),
             Contains("/p") && Contains("at most 2"));
  CHECK(CODE_OF(db.entity("A").create(R"({"id": 1, "p": [1, 1]})"_json)) == "JD2003");
  auto work = db.unit_of_work();
  for (const auto& document : {too_many, R"({"id": 1, "p": []})"_json, R"({"id": 1})"_json,
                               R"({"id": 1, "p": null})"_json})
    CHECK(CODE_OF(work.add("A", document)) == "JD2003");
  work.put("A", *work.add("A", R"({"id": 1, "p": [1]})"_json));
  CHECK(work.save().join_inserted == 1);
  CHECK(CODE_OF(work.put("A", too_many)) == "JD2003");
  work.put("A", R"({"id": 1, "p": [2, {"id": 3}]})"_json);
  CHECK(work.save().join_inserted == 2);
  CHECK(CODE_OF(db.entity("A").update(1, too_many)) == "JD2003");

  // A part of the list may be shorter than the whole must be.
  db.entity("A").update(1, R"({"p": [3]})"_json);
  auto other = db.unit_of_work();
  other.get("A", 1, R"({"include": {"p": {"take": 1}}})"_json);
  other.put("A", R"({"id": 1, "p": []})"_json);
  CHECK(other.save().join_deleted == 1);
}

TEST_CASE("a schema may ask for linked documents, and tie its members to its links") {
  auto model = two_entities(
      R"("p": {"items": {"type": "object"}, "x-entity": {"relation": {"to": "B", "many": true}}})");
  model.at_pointer("/entities/A/schema").as_object()["dependentRequired"] = R"({"p": ["n"]})"_json;
  const auto db = store::open(model);
  db.entity("B").create({{"id", 1}});
  auto work = db.unit_of_work();
  CHECK(CODE_OF(work.add("A", R"({"id": 1, "p": [{"id": 1}]})"_json)) == "JD2003");
  CHECK(CODE_OF(work.add("A", R"({"id": 1, "p": [1], "n": 1})"_json)) == "JD2003");
  work.put("A", *work.add("A", R"({"id": 1, "p": [{"id": 1}], "n": 1})"_json));
  CHECK(work.save().join_inserted == 1);
}

TEST_CASE("two relations may share a foreign key if they agree") {
  const auto children = R"("to": "B", "many": true, "via": "a")";
  const auto db = store::open(
      two_entities(relation(children + cascade) + ", " + relation(children + cascade, "q")));
  db.apply({op::put{"A", {{"id", 1}}}, op::put{"B", {{"id", 2}, {"a", 1}}}});
  CHECK(db.entity("A").get(1, R"({"include": {"p": {"count": true}, "q": true}})"_json) ==
        R"({"id": 1, "p": 1, "q": [{"id": 2, "a": 1}]})"_json);
  const auto other = relation(children + std::string{R"(, "onDelete": "restrict")"}, "q");
  CHECK(CODE_OF(store::open(two_entities(relation(children + cascade) + ", " + other))) ==
        "JD0031");
}

TEST_CASE("an entity links to itself, and each relation has its own links") {
  const auto db = store::open(
      two_entities(relation(R"("to": "A", "many": true)", "follows") + ", " +
                   relation(R"("to": "A", "many": true, "through": "Block")", "blocks")),
      {.capture = true});
  const auto people = db.collection("A");
  people.insert({{"id", 1}});
  people.insert(R"({"id": 2, "follows": [1]})"_json);
  auto work = db.unit_of_work();
  work.add("A", R"({"id": 3, "follows": [2], "blocks": [1]})"_json);
  work.save();
  CHECK(db.entity("A")
            .load(R"({"include": {"follows": true, "blocks": {"count": true}}})"_json)
            .rows ==
        R"([{"id": 1, "follows": [], "blocks": 0}, {"id": 2, "follows": [{"id": 1}], "blocks": 0},
            {"id": 3, "follows": [{"id": 2}], "blocks": 1}])"_json);
  CHECK(db.collection("Block").all().to_array() == R"([{"A_key": 3, "related_key": 1}])"_json);
  people.remove(2);
  CHECK(db.collection("A_A").all().to_array().empty());
  CHECK(db.check().problems.empty());
}

TEST_CASE("setNull empties a required member, which creating and editing must still give") {
  const std::string type = GENERATE(R"("integer")", R"(["integer", "null"])");
  auto model =
      two_entities(relation(R"("to": "B", "many": true, "via": "a", "onDelete": "setNull")"),
                   R"("a": {"type": )" + type + "}");
  auto& schema = model.at_pointer("/entities/B/schema").as_object();
  schema["$defs"] = R"({"child": {"required": ["a"]}})"_json;
  if (GENERATE(false, true))
    schema["allOf"] = R"([{"$ref": "#/$defs/child"}])"_json;
  else
    schema["required"] = json::array{"a"};
  const auto db = store::open(model);
  db.entity("A").create({{"id", 1}});
  CHECK(CODE_OF(db.entity("B").create({{"id", 2}})) == "JD2003");
  db.entity("B").create({{"id", 2}, {"a", 1}});
  CHECK(CODE_OF(db.collection("B").patch(2, R"([{"op": "remove", "path": "/a"}])"_json)) ==
        "JD2003");
  db.collection("A").remove(1);
  CHECK(db.entity("B").update(2, {{"n", 1}}) == R"({"id": 2, "n": 1})"_json);
  CHECK(db.check().problems.empty());
}

TEST_CASE("an update stores no relation, and adds the links that it lists or changes nothing") {
  const auto db = open_blog();
  const auto posts = db.entity("Post");
  auto loaded = posts.get(4, R"({"include": {"author": true, "tags": true}})"_json).value();
  loaded.at("stars") = 1;
  loaded.at("tags").as_array().push_back("c++");
  const auto before = db.position();
  const auto stored = R"({"id": 4, "authorId": "lin", "title": "joins", "stars": 1})"_json;
  CHECK(posts.update(4, loaded) == stored);
  posts.update(2, R"({"tags": ["sql"]})"_json);
  CHECK(CODE_OF(posts.update(4, R"({"stars": 2, "tags": ["none"]})"_json)) == "JD2005");
  CHECK(CODE_OF(posts.update(4, {{"tags", "sql"}})) == "JD2003");
  CHECK(CODE_OF(db.collection("Post").put({{"authorId", "lin"}, {"tags", "sql"}})) == "JD2003");
  CHECK(CODE_OF(posts.update(9, R"({"tags": ["sql"]})"_json)) == "JD2006");
  CHECK(db.collection("Post").get(4) == stored);
  CHECK(events_after(db, before) ==
        lines{"MODIFY Post 4", "INSERT Post_Tag 4/c++", "INSERT Post_Tag 2/sql"});
}

TEST_CASE("cascades and set-null reach the log and views as whole documents") {
  options settings{.capture = true};
  settings.views["perAuthor"] = {R"({"$for": {"p": "$.Post[*]"}, "$groupby": {"a": "$p.authorId"},
      "$return": {"author": "$a", "posts": {"$count": "$p"}}})"_json};
  settings.views["links"] = {R"({"$count": "$.Post_Tag[*]"})"_json};
  const auto db = store::open(blog_model(), settings);
  db.apply(parse_transaction(R"([
      {"op": "insert", "in": "Card", "doc": {"id": 5}},
      {"op": "insert", "in": "Tag", "doc": {"name": "c++"}},
      {"op": "insert", "in": "User", "doc": {"id": "u", "cardId": 5, "profile": {"a": 1}}},
      {"op": "insert", "in": "Post", "doc": {"authorId": "u", "title": "one", "tags": ["c++"]}},
      {"op": "insert", "in": "Post", "doc": {"authorId": "u", "title": "two"}}])"_json));
  CHECK(db.view("perAuthor").rows() == R"([{"author": "u", "posts": 2}])"_json);
  CHECK(db.view("links").rows() == json::array{1});

  db.collection("Card").remove(5);
  CHECK(all_changes(db).back().old_image ==
        R"({"id": "u", "cardId": 5, "profile": {"a": 1}})"_json);
  CHECK(all_changes(db).back().new_image == R"({"id": "u", "profile": {"a": 1}})"_json);

  const auto before = db.position();
  db.collection("User").remove("u");
  CHECK(events_after(db, before) ==
        lines{"REMOVE User u", "REMOVE Post 1", "REMOVE Post_Tag 1/c++", "REMOVE Post 2"});
  const auto removals = db.changes({.after = before}).changes;
  CHECK(removals.back().old_image == R"({"id": 2, "authorId": "u", "title": "two"})"_json);
  for (const auto& one : removals) CHECK(one.ends_transaction == (&one == &removals.back()));
  CHECK(db.view("perAuthor").rows().empty());
  CHECK(db.check().problems.empty());
}

TEST_CASE("a write that breaks a foreign key leaves nothing behind") {
  const auto db = store::open(blog_model(), {.capture = true});
  db.collection("User").insert({{"id", "boss"}});
  db.collection("User").insert({{"id", "clerk"}, {"bossId", "boss"}});
  const auto orphan = error_of([&] { db.collection("Post").insert({{"authorId", "nobody"}}); });
  CHECK(orphan.id() == "JD2005");
  CHECK_THAT(orphan.reason(), Contains("authorId must be the key of a stored User"));
  CHECK_THAT(error_of([&] { db.collection("User").remove("boss"); }).reason(),
             Contains("restrict"));
  CHECK(CODE_OF(db.collection("Post").insert(R"({"authorId": "boss", "tags": ["none"]})"_json)) ==
        "JD2005");
  CHECK(db.collection("Post").all().to_array().empty());
  CHECK(db.position() == 2);
}

TEST_CASE("a changed relation is drift, and a view backfills from entities") {
  const temp_dir dir;
  options settings{.path = dir / "db"};
  store::open(blog_model(), settings).collection("Seat").insert({{"row", "A"}, {"number", 1}});
  settings.views["rows"] = {"$.Seat[*].row"};
  CHECK(store::open(blog_model(), settings).view("rows").rows() == R"(["A"])"_json);
  auto changed = blog_model();
  changed.at_pointer("/entities/User/schema/properties/card/x-entity/relation/onDelete") =
      "cascade";
  CHECK(CODE_OF(store::open(changed, settings)) == "JD0002");
}
