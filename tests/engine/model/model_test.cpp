#include "engine/model/model.hpp"

#include <fmt/format.h>

#include "engine/model/tables.hpp"
#include "engine/storage/sqlite/dialect.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

model model_of(const std::string& collection) {
  return parse_model(parse_json(R"({"$model": "0.1", "collections": {"t": )" + collection + "}}"));
}

collection_model indexed(const std::string& indexes) {
  return model_of(R"({"key": "/id", "schema": {"properties": {
      "id": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
      "s": {"type": ["null", "string"]}, "o": {"properties": {"a b": {"type": "integer"}}},
      "list": {"prefixItems": [{"type": "string"}], "items": {"type": "integer"}}}},
      "indexes": )" +
                  indexes + "}")
      .collections.front();
}

}  // namespace

TEST_CASE("an invalid model is refused at the member at fault") {
  const auto [collection, place] = GENERATE(table<std::string, std::string>({
      {"[]", ""},
      {R"({"key": "/id"})", "/schema"},
      {R"({"schema": true, "key": "/id"})", "/schema"},
      {R"({"schema": {}})", "/key"},
      {R"({"schema": {}, "key": ""})", "/key"},
      {R"({"schema": {}, "key": "id"})", "/key"},
      {R"({"schema": {}, "key": null})", "/identity"},
      {R"({"schema": {}, "key": null, "identity": "ulid"})", "/identity"},
      {R"({"schema": {}, "key": "/id", "identity": "uuid"})", "/identity"},
      {R"({"schema": {}, "key": "/id", "indices": []})", "/indices"},
      {R"({"schema": {}, "key": "/id", "indexes": {}})", "/indexes"},
      {R"({"schema": {}, "key": "/id", "indexes": [{"name": "a-b", "path": "$.a"}]})",
       "/indexes/0/name"},
      {R"({"schema": {}, "key": "/id", "indexes": [{"name": "a", "path": []}]})",
       "/indexes/0/path"},
      {R"({"schema": {}, "key": "/id", "indexes": [{"name": "a", "path": "$.a", "unique": 1}]})",
       "/indexes/0/unique"},
      {R"({"schema": {}, "key": "/id", "indexes": [{"name": "a", "path": "$.a"}, {"name": "A", "path": "$.b"}]})",
       "/indexes/1/name"},
  }));
  const auto refusal = error_of([text = collection] { model_of(text); });
  CHECK(refusal.id() == "JD0005");
  CHECK(refusal.details().doc_path == "/collections/t" + place);
}

TEST_CASE("a model needs its version and well-named collections") {
  const auto place = [](const json::value& document) {
    return error_of([&] { parse_model(document); }).details().doc_path;
  };
  CHECK(place(R"({"$model": "0.2", "collections": {}})"_json) == "/$model");
  CHECK(place(R"({"$model": "0.1", "collections": {}})"_json) == "/collections");
  CHECK(place(R"({"$model": "0.1", "collections": {"a b": {}}})"_json) == "/collections/a b");
  CHECK(place(R"({"$model": "0.1", "collections": {"_millrace_log": {}}})"_json) ==
        "/collections/_millrace_log");
}

TEST_CASE("an index path must select one member that SQLite can name") {
  const std::string path = GENERATE("$", "$.a[*]", "$..a", "$.a[0:1]", "$.a[?@.b]", "$['a','b']",
                                    "a.b", "$x.a", "$.a[", "$['a\"b']", "$['a\\nb']");
  const auto refusal =
      error_of([&] { indexed(R"([{"name": "x", "path": )" + to_json(path.c_str()) + "}]"); });
  CHECK(refusal.id() == "JD0004");
  CHECK_THAT(refusal.reason(), Contains(path));
}

TEST_CASE("each distinct path gets one column, typed by the schema") {
  const auto collection = indexed(R"([
      {"name": "x", "path": ["$.n", "$.b", "$.s", "$.o['a b']", "$.o.a.b"], "unique": true},
      {"name": "y", "path": ["$['n']", "$.list[0]", "$.list[-1]", "$['it\\'s']", "$['é']"]}])");
  const auto column = [](std::string_view head, std::string_view path) {
    return fmt::format(R"(, {} GENERATED ALWAYS AS (jsonb_extract("doc", '{}')) VIRTUAL)", head,
                       path);
  };
  CHECK(sql::create_table(collection) ==
        R"(CREATE TABLE "t" ("key" TEXT PRIMARY KEY, "doc" BLOB NOT NULL)" +
            column(R"("gx_n" REAL)", R"($."n")") + column(R"("gx_b" INTEGER)", R"($."b")") +
            column(R"("gx_s" TEXT)", R"($."s")") +
            column(R"("gx_o_a_b" INTEGER)", R"($."o"."a b")") +
            column(R"("gx_o_a_b_2" ANY)", R"($."o"."a"."b")") +
            column(R"("gx_list_0" TEXT)", R"($."list"[0])") +
            column(R"("gx_list_1" INTEGER)", R"($."list"[#-1])") +
            column(R"("gx_it_s" ANY)", R"($."it''s")") + column(R"("gx_" ANY)", R"($."é")") +
            ") STRICT");
  CHECK(sql::create_index(collection, collection.indexes[0]) ==
        R"(CREATE UNIQUE INDEX "t_x" ON "t" ("gx_n", "gx_b", "gx_s", "gx_o_a_b", "gx_o_a_b_2"))");
}

TEST_CASE("any difference that decides behaviour is drift") {
  const auto collection = indexed(R"([{"name": "x", "path": ["$.n", "$.s"]}])");
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {" PRIMARY KEY", ""},
      {" NOT NULL", ""},
      {"NOT NULL", "NOT NULL DEFAULT 0"},
      {" STRICT", ""},
      {" STRICT", " STRICT, WITHOUT ROWID"},
      {"REAL", "INTEGER"},
      {R"($."n")", R"($."b")"},
      {"VIRTUAL)", "VIRTUAL, CHECK (1))"},
      {"CREATE INDEX", "CREATE UNIQUE INDEX"},
      {R"(("gx_n", "gx_s"))", R"(("gx_s", "gx_n"))"},
      {R"("gx_s");)", R"("gx_s" DESC);)"},
      {R"("gx_s");)", R"("gx_s") WHERE gx_n > 0;)"},
      {"CREATE INDEX", "-- "},
      {"CREATE INDEX", "CREATE INDEX extra ON t (doc); CREATE INDEX"},
      {"CREATE INDEX", "CREATE TRIGGER audit AFTER INSERT ON t BEGIN SELECT 1; END; CREATE INDEX"},
  }));
  auto ddl = sql::create_table(collection) + ";" +
             sql::create_index(collection, collection.indexes[0]) + ";";
  sqlite::connection db{{}};
  db.execute(ddl.replace(ddl.find(from), from.size(), to));
  CAPTURE(ddl);
  CHECK(CODE_OF(ensure_table(db, collection)) == "JD0002");
}

TEST_CASE("column order and the guards are not drift") {
  sqlite::connection db{{}};
  ensure_table(db,
               indexed(R"([{"name": "x", "path": "$.n"}, {"name": "y", "path": "$['a,(b']"}])"));
  db.execute(sql::create_guards("t"));
  CHECK_NOTHROW(ensure_table(
      db, indexed(R"([{"name": "y", "path": "$['a,(b']"}, {"name": "x", "path": "$.n"}])")));
  CHECK_THAT(
      error_of([&] { ensure_table(db, indexed(R"([{"name": "x", "path": "$.n"}])")); }).reason(),
      Contains("does not declare") && Contains("gx_a_b"));
}

TEST_CASE("a collection's indexes may list a thousand paths") {
  json::array indexes;
  for (int i = 0; i < 500; ++i)
    indexes.push_back(json::object{{"name", fmt::format("i{}", i)},
                                   {"path", json::array{"$.n", fmt::format("$.a{}", i)}}});
  CHECK(indexed(to_json(indexes)).columns.size() == 501);
  indexes.push_back(json::object{{"name", "more"}, {"path", "$.n"}});
  const auto failure = error_of([&] { indexed(to_json(indexes)); });
  CHECK(failure.id() == "JD0005");
  CHECK(failure.details().doc_path == "/collections/t/indexes/500/path");
}
