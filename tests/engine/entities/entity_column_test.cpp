#include "tests/engine/entities/two_entities.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE("an enum of one scalar type is a checked column") {
  const auto [values, storage] =
      GENERATE(table<std::string, std::string>({{R"(["a", "b", null])", "string"},
                                                {"[1, 2]", "integer"},
                                                {"[0.5, 2]", "number"},
                                                {"[true]", "boolean"}}));
  const auto model =
      two_entities(R"("p": {"enum": )" + values + R"(, "x-entity": {"index": true}})");
  const auto column = json::value(explain_mapping(model)).at_pointer("/entities/A/columns/1");
  CHECK(column.at("storage").as_string() == storage);
  const auto db = store::open(model);
  const json::value document{{"id", 1}, {"p", column.at_pointer("/check/0")}};
  db.collection("A").insert(document);
  CHECK(db.collection("A").get(1) == document);
}

TEST_CASE("an enum of several types is a column that keeps each value's own") {
  const auto values =
      GENERATE(R"(["1", 1, 0, 0.5, "a", "a\u0000b"])"_json, R"([true, false, "1", 2, 0.5])"_json,
               R"([true, 1, "true", 0, false])"_json,
               R"([18446744073709551615, 18446744073709551614, "a"])"_json);
  const auto property = R"("p": {"enum": )" + to_json(values) + R"(, "x-entity": {"index": true}})";
  const auto db = store::open(two_entities(property), {.compile_schema = {}, .capture = true});
  const auto as_entity = db.collection("A");
  const auto plain = store::open(two_entities(""));
  json::array written;
  for (const auto& value : values.as_array()) {
    written.push_back({{"id", written.size()}, {"p", value}});
    as_entity.insert(written.back());
    plain.collection("A").insert(written.back());
    CHECK(db.changes().changes.back().new_image == written.back());
  }
  CHECK(as_entity.all().to_array() == written);
  CHECK(as_entity.query("$[*]").to_array() == written);
  for (const json::value& other : {json::value(1), json::value(true), json::value("b")})
    if (std::ranges::count(values.as_array(), other) == 0)
      CHECK(CODE_OF(as_entity.insert({{"id", 9}, {"p", other}})) == "JD2003");
  const auto operands = R"([true, false, 0, 1, 2, "1", "b", null])"_json;
  for (const auto* test : {"$eq", "$ne", "$lt", "$ge"})
    for (const auto& operand : operands.as_array()) {
      const json::value where = json::object{{test, json::array{"$it.p", operand}}};
      const json::value query{
          {"$for", json::object{{"it", "$[*]"}}}, {"$where", where}, {"$return", "$it"}};
      const json::value spec{{"where", where}, {"orderBy", "$it.p"}};
      CAPTURE(where);
      CHECK(as_entity.query(query).to_array() == plain.collection("A").query(query).to_array());
      CHECK(db.entity("A").load(spec).rows == plain.entity("A").load(spec).rows);
    }
}

TEST_CASE("SQLite itself checks an enum, whatever its column holds") {
  const auto [property, first, second, held] =
      GENERATE(table<std::string, json::value, json::value, std::string>(
          {{R"("enum": [true, 1], "x-entity": {)", true, 1, "'1'"},
           {R"("enum": ["a", "a\u0000"], "x-entity": {)", "a", json::string(std::string{"a\0", 2}),
            "'a' || char(0)"},
           {R"("type": "string", "format": "date", "enum": ["1970-01-01", "1970-01-02", "never"],
               "x-entity": {"column": "integer", )",
            "1970-01-01", "1970-01-02", "86400000"}}));
  const temp_dir dir;
  const auto db = store::open(two_entities(R"("p": {)" + property + R"("unique": true}})"),
                              {.path = dir / "db"});
  const auto rows = db.entity("A");
  rows.create({{"id", 1}, {"p", first}});
  CHECK(CODE_OF(rows.create({{"id", 2}, {"p", first}})) == "JD2005");
  CHECK(rows.update(1, {{"p", second}}).at("p") == second);
  rows.create({{"id", 2}, {"p", first}});
  CHECK(back_door(dir / "db").scalar("SELECT id FROM A WHERE p = " + held) == 1);
  CHECK_THROWS_WITH(back_door(dir / "db").run("UPDATE A SET p = 7"), Contains("CHECK"));
  CHECK(db.check().problems.empty());
}

TEST_CASE("an entity reads, and reaches the log, exactly as it was written") {
  const auto db = store::open(blog_model(), {.capture = true});
  const auto users = db.collection("User");
  auto user = R"({"id": "u\u0000é", "name": "a \"long\"\n name\\", "age": 9007199254740993,
      "score": 0.30000000000000004, "active": false, "role": "it's me", "motto": null,
      "joined": "2026-01-05T10:00:00.25Z", "profile": {"a": [1, null]}, "undeclared": 1e300})"_json;
  const auto key = users.insert(user);
  CHECK(users.get(key) == user);
  CHECK(users.all().to_array() == json::array({user}));
  CHECK(all_changes(db).at(0).new_image == user);
  CHECK(all_changes(db).at(0).key == key);
  CHECK(CODE_OF(users.insert(user)) == "JD2001");

  user.at("score") = nullptr;
  users.put(user);
  users.put(user);
  user.as_object().erase("score");
  CHECK(users.get(key) == user);
  CHECK(all_changes(db).size() == 2);
  CHECK(db.check().problems.empty());
}

TEST_CASE("a column refuses what it cannot hold exactly, even with validation off") {
  const auto db = store::open(blog_model(), {.compile_schema = {}});
  const auto documents = R"([{"age": "5"}, {"age": 1.5}, {"age": 18446744073709551615}, {"name": 5},
        {"score": 9007199254740993}, {"active": 1}, {"joined": "2026-01-05T10:00:00+01:00"},
        {"joined": "2026-01-05"}, {"joined": 5}, [], {"posts": [{"title": "lost"}]}])"_json;
  for (const auto& bad : documents.as_array())
    CHECK(CODE_OF(db.collection("User").insert(bad)) == "JD2003");
  CHECK(error_of([&] { db.collection("User").insert({{"id", "u"}, {"joined", "x"}}); })
            .details()
            .key == "u");
  CHECK(
      error_of([&] { db.collection("Seat").insert({{"row", "F"}, {"number", 2}, {"price", "x"}}); })
          .details()
          .key == R"({"row": "F", "number": 2})"_json);
  CHECK(CODE_OF(db.collection("User").insert({{"role", "other"}})) == "JD2005");
  CHECK(CODE_OF(db.collection("Tag").insert({{"name", nullptr}})) == "JD2002");
  CHECK(CODE_OF(db.collection("Post_Tag").insert({{"Post_key", 1}, {"Tag_key", "t"}, {"x", 1}})) ==
        "JD2003");
  CHECK(db.collection("User").all().to_array().empty());
}

TEST_CASE("an epoch column follows its text") {
  const temp_dir dir;
  const auto db = store::open(blog_model(), {.path = dir / "db"});
  const auto epoch = [&] { return back_door(dir / "db").scalar("SELECT joined FROM User"); };
  db.collection("User").insert({{"id", "u"}, {"joined", "1970-01-01T00:00:01Z"}});
  CHECK(epoch() == 1000);
  db.collection("User").patch(
      "u", R"([{"op": "replace", "path": "/joined", "value": "1969-12-31T23:59:59.5Z"}])"_json);
  CHECK(epoch() == -500);
  db.collection("User").put({{"id", "u"}});
  CHECK(epoch().is_null());
}
