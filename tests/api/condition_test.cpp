#include <fmt/format.h>

#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

json::value market_model() {
  return R"({"$model": "0.1", "collections": {
    "lots": {"key": "/id", "schema": {"type": "object", "additionalProperties": false, "properties": {
      "id": {"type": "integer"}, "status": {"type": "string"}, "paid": {"type": "boolean"}}}},
    "notes": {"schema": {}, "key": null, "identity": "integer"}}})"_json;
}

store open_market(const options& settings = {}) {
  auto db = store::open(market_model(), settings);
  for (const auto* name : {"lots", "notes"}) {
    db.collection(name).insert(R"({"id": 1, "status": "open"})"_json);
    db.collection(name).insert(R"({"id": 2, "status": "sold", "paid": true})"_json);
  }
  return db;
}

json::value ids_where(std::string_view collection, const json::value& condition) {
  return {{"$for", json::object{{"it", fmt::format("$.{}[*]", collection)}}},
          {"$where", condition},
          {"$return", "$it.id"}};
}

json::value each_id(const json::array& rows) {
  json::array ids;
  for (const auto& row : rows) ids.push_back(row.at("id"));
  return ids;
}

/// Each change that the consumer gets, as its position.
json::value positions_for(const store& db, const std::string& name) {
  json::array seen;
  db.consumer(name)
      .start([&](record_batch& batch) {
        for (const auto& record : batch) seen.emplace_back(record.position);
      })
      .drain();
  return seen;
}

consumer_definition consumer_of(std::string source, const json::value& where) {
  return {.from = {std::move(source)}, .where = where, .shard_count = 1};
}

}  // namespace

TEST_CASE("a condition that tests nothing is refused wherever one is taken") {
  const auto blog = open_blog();
  const auto market = open_market();
  const auto conditions = R"([{"id": "sold"}, {"id": "$it.id"}, {}, [], ["$it.id"], "id", "", 1, 0,
    {"$eq": ["id", "sold"]}, {"$exists": "id"}, {"$const": {"id": 1}}, {"$map": [["id", "$it.id"]]},
    {"$exists": {"$eq": ["$it.id", 1]}}, {"$empty": {"$gt": ["$it.id", 1]}},
    {"$not": {"id": 1}}, {"$and": [{"$gt": ["$it.id", 0]}, {"id": 1}]},
    {"$or": [{"$gt": ["$it.id", 0]}, {"$not": {"$eq": ["it.id", 1]}}]}, {"$and": ["id = 1"]},
    {"$if": [{"id": 1}, "$it.id", false]}, {"$some": {"x": "$it.id"}, "$satisfies": {"x": 1}},
    "'id' = 'sold'", "1 = 1", "id = 'sold' or 'held'", "not 'sold'"])"_json;
  for (const auto& where : conditions.as_array()) {
    INFO(where);
    const auto refused = [](const std::function<void()>& action) {
      CHECK_THAT(error_of(action).what(),
                 Contains("MR2003") && Contains("tests nothing") && Contains(R"({"$eq": ["$)"));
    };
    const auto users = blog.entity("User");
    const json::value spec{{"where", where}};
    const json::value including{{"include", json::object{{"reports", spec}}}};
    refused([&] { users.load(spec); });
    refused([&] { users.load(including); });
    refused([&] { (void)blog.watch({{.query = spec, .from = "User", .kind = live_kind::load}}); });
    const auto query = ids_where("notes", where);
    refused([&] { market.query(query); });
    refused([&] { open_market({.views = {{"ids", {.query = query}}}}); });
    refused([&] { market.collection("notes").remove_where(where); });
    refused([&] { blog.collection("User").update_where(where, {{"age", 1}}); });
    refused([&] { open_market({.consumers = {{"bill", consumer_of("notes", where)}}}); });
    refused([&] { open_market({.jobs = {{"mail", {.on = job_trigger{{"notes"}, {}, where}}}}}); });
  }
}

TEST_CASE("a condition must read the document, though a part of it may read only parameters") {
  const auto db = open_market();
  const query_options given{.externals = {{"s", "sold"}}};
  for (const auto& where : {R"({"$eq": ["status", "$s"]})"_json, json::value(":s = 'sold'"),
                            R"({"$eq": ["$its.status", "sold"]})"_json})
    CHECK(CODE_OF(db.query(ids_where("lots", where), given)) == "MR2003");
  for (const auto& where :
       {R"({"$and": [true, {"$or": [{"$eq": ["$s", null]}, {"$eq": ["$it.status", "$s"]}]}]})"_json,
        json::value(":s is null or status = :s"), json::value("paid"), json::value("$it.paid"),
        json::value("lots.status = 'sold' and it._key > 0 -- A comment.")})
    CHECK(db.query(ids_where("lots", where), given).to_array() == json::array{2});
  for (const auto& where : {json::value(true), json::value("true")})
    CHECK(db.query(ids_where("lots", where)).to_array() == json::array{1, 2});
  CHECK(db.query(ids_where("lots", "$s"), given).to_array() == json::array{1, 2});
  CHECK(CODE_OF(db.collection("lots").remove_where("$s", {.externals = given.externals})) ==
        "MR2003");
  const auto of_input = consumer_of("lots", R"({"$eq": ["$.status", "sold"]})"_json);
  CHECK(CODE_OF(open_market({.consumers = {{"bill", of_input}}})) == "MR2003");
}

TEST_CASE("a load's SQL condition picks the rows that a SELECT does") {
  const auto db = open_blog();
  db.collection("User").insert(R"({"id": "zed", "active": true, "score": 1.5, "motto": null,
    "role": "admin", "joined": "2026-01-05T10:00:00Z", "profile": {"n": true, "m": "7"}})"_json);
  db.collection("User").insert(R"({"id": "off", "active": false, "score": 2, "motto": "hi",
    "profile": {"n": 3, "m": null}})"_json);
  const query_options given{.externals = {{"ids", json::array{"ada", "zed", nullptr}}, {"n", 36}}};
  for (const auto* where : {"age > 8",
                            "age = :n",
                            "age = '36'",
                            "age <> 36",
                            "not (age = 36)",
                            "age is null",
                            "age < 'x'",
                            "age = null",
                            "age between 8 and 40",
                            "age + 1 = 9",
                            "id in (:ids)",
                            "id not in ('ada', 'kid')",
                            "name like 'a%'",
                            "active",
                            "not active",
                            "active = true",
                            "active <> 1",
                            "active >= 0",
                            "score > 1.6",
                            "motto is null",
                            "motto is not null",
                            "motto <> 'x'",
                            "profile.n = 1",
                            "profile.n < 'a'",
                            "profile.m > 9",
                            "profile.m < 'z'",
                            "profile.langs[0] = 'en'",
                            "role = 'admin' or age < 10",
                            "joined >= '2026-01-01'",
                            "joined > 5",
                            "_key = 'lin'"}) {
    INFO(where);
    const auto select = fmt::format(R"(select id from "User" where {})", where);
    CHECK(each_id(db.entity("User").load({{"where", where}}, given).rows) ==
          each_id(db.query(json::value(select), given).to_array()));
  }
  const auto found = db.entity("User").load(
      R"({"where": "name = 'Ada'", "include": {"posts": {"where": "stars >= 3"}}})"_json);
  REQUIRE(found.rows.size() == 1);
  CHECK(each_id(found.rows[0].at("posts").as_array()) == json::array{1, 3});
}

TEST_CASE("a SQL condition is one test of one document, and says where it is wrong") {
  const auto db = open_blog();
  const auto load = [&](const char* where) { db.entity("User").load({{"where", where}}); };
  for (const auto* where :
       {"age > 1 limit 1", "age > 1 order by id", "age > 1; select 1", "age >",
        "age > 1 union select 1", "age in (select 1)", "count(*) > 1", "select 1", "sold out"}) {
    INFO(where);
    CHECK(CODE_OF(load(where)) == "MR0003");
  }
  const auto misspelt = error_of([&] { load("age > 1 and nmae = 'Ada'"); });
  CHECK_THAT(misspelt.what(), Contains("MR0004") && Contains(R"(did you mean "name")"));
  CHECK(misspelt.details().doc_path == "/where, line 1, column 13");
}

TEST_CASE("a consumer's SQL condition reads the document, its images and its key") {
  const auto* source = GENERATE("lots", "notes");
  const std::map<std::string, json::value> expected{
      {"status = 'sold'", json::array{2, 3, 4}},
      {"new.status = 'sold' and old.status <> 'sold'", json::array{3}},
      {"old is null", json::array{1, 2}},
      {"new is null and it.paid = true", json::array{4}},
      {"_key = 1", json::array{1, 3}}};
  for (const auto& [where, positions] : expected) {
    INFO(where);
    const auto db = open_market({.consumers = {{"bill", consumer_of(source, json::value(where))}}});
    db.collection(source).update_where("status = 'open'", {{"status", "sold"}});
    db.collection(source).remove_where("_key = :k", {.externals = {{"k", 2}}});
    CHECK(positions_for(db, "bill") == positions);
  }
}

TEST_CASE("a record for which a condition raises an error is a dead letter, and is not handled") {
  const json::value where = "n + extra > 1 and status = 'sold'";
  const auto db = open_market({.consumers = {{"bill", consumer_of("notes", where)}},
                               .jobs = {{"mail", {.on = job_trigger{{"notes"}, {}, where}}}}});
  json::array sound;
  for (int id = 3; id < 12; ++id) {
    const bool is_sound = id % 3 == 0;
    db.collection("notes").insert({{"id", id},
                                   {"n", 1},
                                   {"status", is_sound ? "sold" : "new"},
                                   {"extra", is_sound ? json::value(1) : json::value("text")}});
    if (is_sound) sound.emplace_back(db.position());
  }
  CHECK(positions_for(db, "bill") == sound);
  db.jobs().drain({});
  CHECK(db.jobs().list().size() == sound.size());
  for (const auto* name : {"bill", "job.mail"}) {
    const auto letters = db.consumer(name).dead_letters();
    REQUIRE(letters.size() == 6);
    CHECK_THAT(letters.front().reason, Contains("its where failed"));
  }
  db.consumer("bill").redrive();
  CHECK(positions_for(db, "bill") == json::array{});
  CHECK(db.consumer("bill").dead_letters().size() == 6);
}

TEST_CASE("a file whose consumer tests nothing opens, and takes a new definition") {
  const temp_dir folder;
  options settings{.path = folder / "a.db", .consumers = {{"bill", consumer_of("lots", true)}}};
  open_market(settings).close();
  REQUIRE(back_door(settings.path).run(R"(UPDATE _millrace_definitions
                      SET body = json_set(body, '$.where', json('{"status": "sold"}'))
                      WHERE name = 'bill')") == 1);
  auto as_found = store::open(market_model(), {.path = settings.path});
  CHECK(as_found.consumers().size() == 1);
  CHECK(CODE_OF(positions_for(as_found, "bill")) == "MR2003");
  as_found.close();
  settings.consumers["bill"].where = "status = 'sold'";
  CHECK(positions_for(store::open(market_model(), settings), "bill") == json::array{2});
}

TEST_CASE("a member that a closed schema lacks is refused in a query document") {
  const auto db = open_market();
  const auto misspelt = R"({"$not": {"$eq": ["$it.stauts", "sold"]}})"_json;
  CHECK_THAT(error_of([&] { db.query(ids_where("lots", misspelt)); }).what(),
             Contains("MR0004") && Contains(R"(did you mean "status")"));
  CHECK(CODE_OF(db.collection("lots").query("$[?@.stauts]")) == "MR0004");
  CHECK(CODE_OF(db.query("$.lots[*].stauts")) == "MR0004");
  CHECK(CODE_OF(open_market({.consumers = {{"bill", consumer_of("lots", misspelt)}}})) == "MR0004");
  CHECK(db.query("$.lots[*]['stauts']").to_array().empty());
  CHECK(db.query(ids_where("notes", misspelt)).to_array().size() == 2);
}

TEST_CASE("a sort key that names no member, and an invalid pattern, are refused") {
  const auto db = open_blog();
  for (const auto& key : {json::value("name"), R"({"name": "desc"})"_json,
                          R"(["$it.age", {"$key": "name", "$dir": "desc"}])"_json}) {
    auto query = ids_where("User", true);
    query.as_object()["$orderby"] = key;
    CHECK(CODE_OF(db.query(query)) == "MR2003");
    CHECK(CODE_OF(db.entity("User").load({{"orderBy", key}})) == "MR2003");
  }
  for (const auto* query :
       {"select id from Post order by 'title'", "select id from Post order by :by",
        "select count(*) from Post group by 'title'"})
    CHECK(CODE_OF(db.query(query, {.externals = {{"by", "title"}}})) == "MR0003");

  const auto digits = R"({"$search": ["$it.status", "\\d"]})"_json;
  CHECK(CODE_OF(open_market({.consumers = {{"bill", consumer_of("lots", digits)}}})) == "JQ0003");
  CHECK(CODE_OF(db.query(ids_where("User", R"({"$match": ["$it.id", "$p"]})"_json),
                         {.externals = {{"p", "\\w+"}}})) == "JQ2001");
}
