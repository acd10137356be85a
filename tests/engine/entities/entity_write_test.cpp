#include "tests/engine/entities/two_entities.hpp"

using namespace millrace;
using namespace millrace::test;

TEST_CASE("create returns the completed document, and takes only what is the entity's own") {
  const auto db = open_blog();
  const auto post = db.entity("Post").create(
      R"({"authorId": "kid", "author": {"id": "kid"}, "tags": ["sql"], "stars": 2})"_json);
  CHECK(post == R"({"id": 5, "authorId": "kid", "stars": 2})"_json);
  CHECK(db.collection("Post").get(5) == post);
  CHECK(db.collection("Post_Tag").get({{"Post_key", 5}, {"Tag_key", "sql"}}));
  const auto card = db.entity("Card").create_async({{"id", 8}, {"version", 40}}).get();
  CHECK(card.at("version") == 0);
  CHECK(db.collection("Card").get(8) == card);
  CHECK(CODE_OF(db.entity("Card").create({{"id", 8}})) == "JD2001");
  CHECK(CODE_OF(db.entity("User").create_async({{"age", -1}}).get()) == "JD2003");
  CHECK(CODE_OF(db.entity("User").create(5)) == "JD2003");
}

TEST_CASE("a new entity must give a required member that may be null, and a read one need not") {
  const std::string column =
      GENERATE("", R"(, "format": "date", "x-entity": {"column": "integer"})");
  auto model =
      two_entities(R"("n": {"type": "integer"}, "p": {"type": ["string", "null"])" + column + "}");
  model.at_pointer("/entities/A/schema").as_object()["required"] = json::array{"p"};
  const auto db = store::open(model);
  CHECK(CODE_OF(db.entity("A").create({{"id", 1}})) == "JD2003");
  CHECK(CODE_OF(db.unit_of_work().add("A", {{"id", 1}})) == "JD2003");
  auto work = db.unit_of_work();
  work.put("A", *work.add("A", {{"id", 2}, {"p", nullptr}}));
  CHECK(work.save().inserted == 1);
  const auto read = db.entity("A").create({{"id", 1}, {"p", nullptr}});
  CHECK(read == R"({"id": 1})"_json);
  CHECK(db.entity("A").update(1, {{"n", 2}}).at("n") == 2);
  db.entity("A").update(1, {{"p", "2027-03-14"}});
  CHECK(CODE_OF(db.collection("A").patch(1, R"([{"op": "remove", "path": "/p"}])"_json)) ==
        "JD2003");
  db.collection("A").put({{"id", 1}, {"p", nullptr}});
  CHECK(db.collection("A").get(1) == read);
  CHECK(store::open(model).collection("A").insert(read) == 1);  // As an import of an export does.
  CHECK(store::open(model, {.compile_schema = {}}).entity("A").create(read) == read);
}

TEST_CASE("a member that a write removes gets its default again, and a null stays") {
  const auto db = store::open(two_entities(R"("n": {"type": "integer"},
      "p": {"type": ["string", "null"], "x-entity": {"default": {"value": "usual"}}})"));
  db.entity("A").create({{"id", 1}, {"p", "own"}});
  auto work = db.unit_of_work();
  work.get("A", 1);
  work.put("A", {{"id", 1}});
  work.save();
  CHECK(db.collection("A").get(1)->at("p") == "usual");
  db.entity("A").update(1, {{"p", nullptr}});
  CHECK(db.entity("A").update(1, {{"n", 2}}) == R"({"id": 1, "n": 2})"_json);
}

TEST_CASE("a version starts at its default or its minimum, and each update raises it") {
  const std::string start = GENERATE(R"(}, "minimum": 1)", R"(}, "exclusiveMinimum": 0)",
                                     R"(, "default": {"value": 1}})");
  const auto db = store::open(two_entities(
      R"("n": {"type": "integer"}, "rev": {"type": "integer", "x-entity": {"version": true)" +
      start + "}"));
  db.collection("A").insert({{"id", 1}, {"n", 5}});
  CHECK(db.collection("A").get(1)->at("rev") == 1);
  CHECK(db.entity("A").update(1, {{"n", 5}}).at("rev") == 2);
  CHECK(db.collection("A").increment(1, "/n", 0).at("rev") == 3);
  CHECK(db.collection("A").get(1) == R"({"id": 1, "n": 5, "rev": 3})"_json);

  // An import of an export keeps its versions, and a unit of work gives its own.
  db.collection("A").insert({{"id", 2}, {"rev", 77}});
  CHECK(db.collection("A").get(2)->at("rev") == 77);
  CHECK(db.unit_of_work().add("A", {{"id", 3}, {"rev", 77}})->at("rev") == 1);
}

TEST_CASE("an explicit update that changes nothing still stamps the row") {
  const temp_dir dir;
  const std::string column = GENERATE("", R"(, "column": "json")", R"(, "column": "integer")");
  const auto db = store::open(
      two_entities(
          R"("at": {"type": "string", "format": "date", "x-entity": {"default": "updated")" +
          column + "}}"),
      {.path = dir / "db"});
  db.collection("A").insert({{"id", 1}});
  back_door(dir / "db")
      .run(column.empty() ? "UPDATE A SET at = '2000-01-01'"
                          : R"(UPDATE A SET doc = jsonb('{"at": "2000-01-01"}'))");
  const auto updated = db.entity("A").update(1, json::object{});
  CHECK(updated.at("at") != "2000-01-01");
  CHECK(db.collection("A").get(1) == updated);
}

TEST_CASE("defaults complete a document, and the store keeps its version") {
  const auto db = store::open(blog_model(), {.capture = true});
  const auto author = db.collection("User").insert(json::object{});
  CHECK(author.as_string().size() == 36);
  CHECK(db.collection("Post").insert({{"authorId", author}}) == 1);
  CHECK(db.collection("Post").put({{"authorId", author}}, 7) == 7);
  CHECK(db.collection("Post").get(7)->at("id") == 7);

  const auto cards = db.collection("Card");
  cards.insert({{"id", 1}, {"changed", "2000-01-01T00:00:00Z"}, {"issued", "2000-01-01"}});
  const auto card = *cards.get(1);
  CHECK(card.at("label") == "for nobody");
  CHECK(card.at("version") == 0);
  CHECK(card.at("changed") != "2000-01-01T00:00:00Z");

  const auto before = db.position();
  cards.put({{"id", 1}, {"version", 0}});
  CHECK(db.position() == before);
  cards.put({{"id", 1}, {"holder", "ada"}});
  CHECK(cards.get(1)->at("issued") == "2000-01-01");
  CHECK(cards.get(1)->at("version") == 1);
  const auto patched = cards.patch(1, R"([{"op": "add", "path": "/notes", "value": [1]},
                                          {"op": "remove", "path": "/version"}])"_json);
  CHECK(patched.at("version") == 2);
  CHECK(cards.get(1) == patched);
  CHECK(CODE_OF(cards.increment(1, "/id")) == "JD2002");
}

TEST_CASE("a put over an entity derives from the stamps that it keeps, and is valid as stored") {
  const auto db = store::open(two_entities(R"(
      "copy": {"type": "string", "x-entity": {"default": {"query": "$.token"}}},
      "token": {"type": "string", "x-entity": {"default": "uuid"}},
      "rev": {"type": "integer", "maximum": 1, "x-entity": {"version": true}})"));
  const auto rows = db.collection("A");
  rows.insert({{"id", 1}});
  const auto first = rows.get(1).value();
  CHECK(first.at("copy") == first.at("token"));
  rows.put({{"id", 1}});
  CHECK(rows.get(1) == first);
  rows.put({{"id", 1}, {"n", 1}});
  CHECK(rows.get(1)->at("copy") == first.at("token"));
  CHECK(CODE_OF(rows.put({{"id", 1}, {"n", 2}})) == "JD2003");
}

TEST_CASE("a put over an entity is completed and checked with the nulls that it was given") {
  auto model = two_entities(R"("n": {"type": ["string", "null"]},
      "early": {"x-entity": {"default": {"query": "$.given"}}},
      "given": {"x-entity": {"default": {"query": {"$count": "$.n"}}}},
      "rev": {"type": "integer", "x-entity": {"version": true}})");
  model.at_pointer("/entities/A/schema").as_object()["dependentRequired"] = R"({"m": ["n"]})"_json;
  const auto db = store::open(model);
  for (const int m : {1, 1, 2}) {
    db.collection("A").put({{"id", 1}, {"n", nullptr}, {"m", m}});
    CHECK(db.collection("A").get(1) ==
          json::value{{"id", 1}, {"rev", m - 1}, {"m", m}, {"given", 1}});
  }
}

TEST_CASE("a write's error points into the model") {
  const auto db = store::open(two_entities(""));
  const auto rows = db.collection("A");
  rows.insert({{"id", 1}});
  CHECK(error_of([&] { rows.insert({{"id", 1}}); }).details().doc_path == "/entities/A");
  CHECK(error_of([&] { rows.increment(2, "/n"); }).details().doc_path == "/entities/A");
  CHECK(error_of([&] { rows.insert({{"id", "x"}}); }).details().doc_path == "/entities/A/schema");
}
