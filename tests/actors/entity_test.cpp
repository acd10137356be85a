#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

// A model of A, with these properties beside its key, and B, with those.
json::value two_entities(const std::string& a, const std::string& b = {}) {
  const auto entity = [](const std::string& more) {
    return R"({"schema": {"properties": {"id": {"type": "integer", "x-entity": {"key": true}})" +
           (more.empty() ? "" : ", " + more) + "}}}";
  };
  return parse_json(R"({"$model": "0.1", "entities": {"A": )" + entity(a) + R"(, "B": )" +
                    entity(b) + "}}");
}

std::string relation(const std::string& members, const std::string& name = "p") {
  return '"' + name + R"(": {"x-entity": {"relation": {)" + members + "}}}";
}

const std::string cascade = R"(, "onDelete": "cascade")";

}  // namespace

TEST_CASE("a faulty entity is refused at the member at fault") {
  const auto [a, b, code,
              place] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {R"("p": {"x-entity": {"uniqe": true}})", "", "JD0030", "/uniqe"},
      {R"("p": {"x-entity": {"index": true}, "type": "object"})", "", "JD0005", "/index"},
      {R"("p": {"x-entity": {"version": true}, "type": "string"})", "", "JD0005", "/version"},
      {R"("p": {"x-entity": {"column": "integer"}, "type": "string"})", "", "JD0005", ""},
      {R"("p": {"x-entity": {"default": "auto"}, "type": "integer"})", "", "JD0005", "/default"},
      {R"("p": {"x-entity": {"default": "later"}})", "", "JD0005", "/default"},
      {R"("p": {"x-entity": {"default": {"query": "$x"}}})", "", "JD0005", "/default/query"},
      {relation(R"("to": "C", "many": true)"), "", "JD0005", "/relation/to"},
      {relation(R"("to": "B", "via": "b")"), "", "JD0005", "/relation/onDelete"},
      {relation(R"("to": "B", "many": true, "lazy": 1)"), "", "JD0030", "/relation/lazy"},
      {relation(R"("to": "B", "many": true)") + ", " + relation(R"("to": "B", "many": true)", "q"),
       "", "JD0031", "/relation"},
      {relation(R"("to": "B", "many": true, "via": "a")" + cascade), R"("a": {"type": "string"})",
       "JD0005", "/relation/via"},
      {relation(R"("to": "B", "many": true, "via": "a")" + cascade),
       R"("a": {"type": "integer", "x-entity": {"unique": true}})", "JD0031", "/relation"},
      {relation(R"("to": "B", "many": true, "via": "a")" + cascade),
       relation(R"("to": "A", "via": "other")" + cascade), "JD0031", "/relation"},
      {relation(R"("to": "B", "many": true, "via": "a")" + cascade),
       relation(R"("to": "A", "via": "a", "onDelete": "restrict")"), "JD0031", "/relation"},
      {relation(R"("to": "B", "many": true, "through": "X")"),
       relation(R"("to": "A", "many": true)"), "JD0031", "/relation"},
  }));
  const auto refusal = error_of([model = two_entities(a, b)] { store::open(model); });
  CHECK(refusal.id() == code);
  CHECK(refusal.details().doc_path == "/entities/A/schema/properties/p/x-entity" + place);
}

TEST_CASE("a directive that would have no effect, or a name that is taken, is refused") {
  CHECK(CODE_OF(explain_mapping(two_entities(
            R"("p": {"properties": {"q": {"x-entity": {"index": true}}}})"))) == "JD0030");
  CHECK(CODE_OF(explain_mapping(two_entities(R"("Id": {"type": "string"})"))) == "JD0005");
  const auto db = store::open(two_entities(R"("loop": {"allOf": [{"$ref": "#/properties/loop"}]},
                                              "p": {"properties": {"x-entity": {}}})"),
                              {.compile_schema = {}});
  CHECK(db.collection("A").insert({{"id", 1}}) == 1);
}

TEST_CASE("a member named as the table's own columns are can be a key, an index or a reference") {
  const auto model = R"({"$model": "0.1", "entities": {
    "A": {"schema": {"properties": {"doc": {"type": "string", "x-entity": {"key": true}},
      "ROWID": {"type": "integer", "x-entity": {"index": true}},
      "bs": {"x-entity": {"relation": {"to": "B", "many": true, "via": "doc", "onDelete": "cascade"}}}}}},
    "B": {"schema": {"properties": {"rowid": {"type": "string", "x-entity": {"key": true}}}}}}})"_json;
  const auto db = store::open(model, {.capture = true});
  const auto written = R"([{"doc": "y", "ROWID": 9, "more": [1]}, {"doc": "x", "ROWID": 3}])"_json;
  for (const auto& one : written.as_array()) db.collection("A").insert(one);
  db.collection("B").insert({{"rowid", "b"}, {"doc", "x"}});
  CHECK(db.collection("A").all().to_array() == written);
  CHECK(db.entity("A").load().rows == written);
  CHECK(db.changes().changes.at(0).new_image == written.at(0));
  const auto low =
      R"({"$for": {"a": "$[*]"}, "$where": {"$lt": ["$a.ROWID", 5]}, "$return": "$a.doc"})"_json;
  CHECK(db.collection("A").query(low).to_array() == R"(["x"])"_json);
  CHECK(db.collection("A").explain(low).at("indexes") == R"(["A_ROWID"])"_json);
  CHECK(db.entity("A")
            .load(R"({"orderBy": "$it.ROWID", "take": 1, "include": {"bs": true}})"_json)
            .rows == R"([{"doc": "x", "ROWID": 3, "bs": [{"rowid": "b", "doc": "x"}]}])"_json);
  CHECK(db.collection("A").increment("y", "/ROWID").at("ROWID") == 10);
  db.collection("A").remove("x");
  CHECK(!db.collection("B").get("b"));
}

TEST_CASE("directives beside a reference add to its target's, and none goes unread") {
  auto model = two_entities(R"("p": {"$ref": "#/$defs/code", "x-entity": {"index": true}})");
  auto& schema = model.at_pointer("/entities/A/schema").as_object();
  schema["$defs"] = R"({"code": {"type": "string", "x-entity": {"unique": true}}})"_json;
  const auto db = store::open(model);
  db.collection("A").insert({{"id", 1}, {"p", "x"}});
  CHECK(CODE_OF(db.collection("A").insert({{"id", 2}, {"p", "x"}})) == "JD2005");

  const auto refusal = [&](const json::value& property) {
    schema.at("properties").at("p") = property;
    const auto failure = error_of([&] { explain_mapping(model); });
    return std::string{failure.id()} + ' ' + failure.details().doc_path.value();
  };
  CHECK(refusal(R"({"$ref": "#/$defs/code", "x-entity": {"unique": false}})"_json) ==
        "JD0005 /entities/A/schema/$defs/code/x-entity/unique");
  CHECK(refusal(R"({"properties": {"q": {"$ref": "#/$defs/code"}}})"_json) ==
        "JD0030 /entities/A/schema/$defs/code/x-entity");
  CHECK(CODE_OF(store::open(R"({"$model": "0.1", "collections": {"t": {"key": "/id", "schema":
      {"properties": {"p": {"x-entity": {"unique": true}}}}}}})"_json)) == "JD0030");
}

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

TEST_CASE("a definition with a name of its own may require a member that can be null") {
  auto model = two_entities(R"("p": {"type": ["string", "null"]})");
  auto& schema = model.at_pointer("/entities/A/schema").as_object();
  schema["$defs"] = R"({"named": {"$anchor": "named", "required": ["p"]}})"_json;
  schema["allOf"] = R"([{"$ref": "#/$defs/named"}])"_json;
  CHECK(store::open(model).collection("A").insert({{"id", 1}, {"p", "x"}}) == 1);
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

TEST_CASE("the mapping is explained as data") {
  const json::value mapping = explain_mapping(blog_model());
  CHECK(mapping.at_pointer("/entities/User/foreignKeys") == R"([
      {"column": "cardId", "references": "Card", "referencesKey": "id", "onDelete": "setNull", "unique": true},
      {"column": "bossId", "references": "User", "referencesKey": "id", "onDelete": "restrict", "unique": false}])"_json);
  CHECK(mapping.at_pointer("/entities/User/document") == R"(["motto", "profile"])"_json);
  CHECK(
      mapping.at_pointer("/entities/User/columns/7") ==
      R"x({"name": "joined", "storage": "integer", "source": "epoch(document)", "key": false})x"_json);
  CHECK(mapping.at_pointer("/entities/Seat/keys") == R"(["row", "number"])"_json);
  CHECK(mapping.at_pointer("/entities/Card/version") == "version");
  CHECK(mapping.at_pointer("/joinTables/Post_Tag/right/column") == "Tag_key");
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
  cards.put({{"id", 1}, {"version", 40}});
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

TEST_CASE("an allocated key is never required, though a shared definition keeps its rule") {
  auto model =
      two_entities(R"("part": {"$ref": "#/$defs/named"}, "name": {"type": ["string", "null"]})");
  auto& schema = model.at_pointer("/entities/A/schema");
  schema.at_pointer("/properties/id/x-entity").as_object()["default"] = "auto";
  schema.as_object()["allOf"] = R"([{"required": ["id", "p"]}, {"$ref": "#/$defs/named"}])"_json;
  schema.as_object()["$defs"] = R"({"named": {"required": ["name"]}})"_json;
  const auto db = store::open(model);
  CHECK(db.collection("A").insert({{"p", 1}, {"name", "a"}}) == 1);
  CHECK(CODE_OF(db.collection("A").insert(R"({"p": 1, "name": "a", "part": {}})"_json)) ==
        "JD2003");
  CHECK(CODE_OF(db.collection("A").insert({{"name", "a"}})) == "JD2003");
}

TEST_CASE("a write's error points into the model") {
  const auto db = store::open(two_entities(""));
  const auto rows = db.collection("A");
  rows.insert({{"id", 1}});
  CHECK(error_of([&] { rows.insert({{"id", 1}}); }).details().doc_path == "/entities/A");
  CHECK(error_of([&] { rows.increment(2, "/n"); }).details().doc_path == "/entities/A");
  CHECK(error_of([&] { rows.insert({{"id", "x"}}); }).details().doc_path == "/entities/A/schema");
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

TEST_CASE("a time in an epoch column can be a key, and no other spelling stands for it") {
  const temp_dir dir;
  const bool composite = GENERATE(false, true);
  auto model = R"({"$model": "0.1", "entities": {"Reading": {"schema": {"properties": {
    "at": {"type": "string", "format": "date-time", "x-entity": {"key": true, "column": "integer"}},
    "probe": {"type": "string", "x-entity": {}}}}}}})"_json;
  auto& properties = model.at_pointer("/entities/Reading/schema/properties").as_object();
  properties.at("probe").at("x-entity").as_object()["key"] = composite;
  const auto reading = [](const char* at) { return json::value{{"at", at}, {"probe", "p"}}; };
  const auto key_at = [&](const char* at) { return composite ? reading(at) : json::value(at); };
  const auto* time = "1969-12-31T23:59:59.0001Z";
  const auto* twin = "1969-12-31T23:59:59.0002Z";
  options settings{.path = dir / "db", .capture = true};
  settings.views["times"] = {"$.Reading[*].at"};
  auto db = store::open(model, settings);
  const auto rows = db.collection("Reading");
  CHECK(rows.insert(reading(time)) == key_at(time));
  CHECK(back_door(dir / "db").scalar("SELECT at FROM Reading") == -1000);
  CHECK(rows.parse_key(composite ? to_json(reading(time)) : time) == key_at(time));
  CHECK(all_changes(db).at(0).key == key_at(time));

  CHECK(CODE_OF(rows.insert(reading(time))) == "JD2001");
  CHECK(CODE_OF(rows.put(reading(twin))) == "JD2002");
  CHECK(CODE_OF(rows.increment(key_at(twin), "/n")) == "JD2006");
  for (const auto* other : {twin, "soon"}) {
    CHECK(!rows.get(key_at(other)));
    CHECK(!db.entity("Reading").get(key_at(other)));
    CHECK(!rows.remove(key_at(other)));
  }

  auto work = db.unit_of_work();
  auto next = *work.get("Reading", key_at(time));
  next.as_object()["n"] = 1;
  work.put("Reading", next);
  work.add("Reading", reading("2027-03-14T07:00:00Z"));
  CHECK(work.save().updated == 1);
  const auto first = db.entity("Reading").load(R"({"orderBy": "$it.probe", "take": 1})"_json);
  CHECK(first.rows == json::array({next}));
  CHECK(
      db.entity("Reading").load({{"orderBy", "$it.probe"}, {"after", first.cursor.value()}}).rows ==
      json::array({reading("2027-03-14T07:00:00Z")}));

  db.close();
  properties["n"] = R"({"type": "integer"})"_json;
  migrate(model, settings);
  db = store::open(model, settings);
  CHECK(db.collection("Reading").get(key_at(time)) == next);
  CHECK(db.collection("Reading").remove(key_at(time)));
  CHECK(db.view("times").rows() == R"(["2027-03-14T07:00:00Z"])"_json);
  CHECK(db.check().problems.empty());

  properties["peers"] = R"({"x-entity": {"relation": {"to": "Reading", "many": true}}})"_json;
  CHECK(CODE_OF(store::open(model)) == "JD0005");
}

TEST_CASE("a composite key is an object") {
  const auto db = store::open(blog_model(), {.capture = true});
  const auto seats = db.collection("Seat");
  const auto key = seats.parse_key(R"({"number": 2, "row": "F"})");
  CHECK(seats.insert({{"number", 2}, {"row", "F"}}) == key);
  CHECK(seats.increment(key, "/price", 2.5).at("price") == 2.5);
  CHECK(!seats.get({{"row", "F"}, {"number", "2"}}));
  CHECK(CODE_OF(seats.get("F")) == "JD2002");
  CHECK(CODE_OF(seats.get({{"row", "F"}})) == "JD2002");
  CHECK(CODE_OF(seats.parse_key("F")) == "JD2002");
  CHECK(db.check().problems.empty());
  CHECK(seats.remove(key));
  CHECK(events_after(db, 0) == lines{"INSERT Seat F/2", "MODIFY Seat F/2", "REMOVE Seat F/2"});
  CHECK(all_changes(db).back().key == key);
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
