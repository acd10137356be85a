#include "tests/engine/entities/two_entities.hpp"

using namespace millrace;
using namespace millrace::test;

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
