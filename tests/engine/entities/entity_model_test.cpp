#include "tests/engine/entities/two_entities.hpp"

using namespace millrace;
using namespace millrace::test;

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

TEST_CASE("a definition with a name of its own may require a member that can be null") {
  auto model = two_entities(R"("p": {"type": ["string", "null"]})");
  auto& schema = model.at_pointer("/entities/A/schema").as_object();
  schema["$defs"] = R"({"named": {"$anchor": "named", "required": ["p"]}})"_json;
  schema["allOf"] = R"([{"$ref": "#/$defs/named"}])"_json;
  CHECK(store::open(model).collection("A").insert({{"id", 1}, {"p", "x"}}) == 1);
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
