#include <fmt/format.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

TEST_CASE_METHOD(shop, "others can write while an import waits for its input") {
  auto importing = start(GENERATE(arguments{"import", "orders", "-"},
                                  arguments{"import", "orders", "-", "--batch", "100000"},
                                  arguments{"import", "pins", "-", "--create"}));
  // More than the pipe and the reader hold, so the import is under way when this returns.
  std::string lines;
  for (int i = 0; i < 2000; ++i) lines += fmt::format("{{\"id\": \"{:0500}\"}}\n", i);
  REQUIRE(importing.send(lines));

  ok({"apply"}, R"({"op": "put", "in": "counters", "doc": {"id": 1}})");
  CHECK(ok({"export", "orders"}) == "[]"_json);
  CHECK(importing.finish(R"({"id": "last"})").items().at(0).at("imported") == 2001);
}

TEST_CASE_METHOD(shop, "an import from a pipe is all or nothing") {
  CHECK_THAT(fails({"import", "orders", "-"}, "id\na\nb\na\n"),
             Contains("JD2001") && Contains("line 4"));
  CHECK(ok({"export", "orders"}) == "[]"_json);
}

TEST_CASE_METHOD(shop, "apply refuses a number that would lose digits, unless it may round") {
  const auto* line =
      R"({"op": "put", "in": "orders", "doc": {"id": "a", "x": 1.000000000000000001}})";
  CHECK_THAT(fails({"apply"}, line), Contains("--round"));
  ok({"apply", "--round"}, line);
  CHECK(ok({"export", "orders"}) == R"([{"id": "a", "x": 1}])"_json);
}

TEST_CASE_METHOD(shop, "an import says why times with no offset stay text") {
  const auto [format, file] = GENERATE(table<const char*, const char*>(
      {{"csv", "n,at\n1,2025-01-01 09:00:00\n"}, {"jsonl", R"({"at": "2001/01/01 00:47"})"}}));
  CHECK_THAT(run({"import", "visits", "-", "--create", "--format", format}, file).err,
             Catch::Contains(R"("at"::timestamptz)"));
}

TEST_CASE_METHOD(shop, "a view's rows are exported as they are") {
  ok({"import", "orders", "-"}, "id,customer,total\na,ann,5\n");
  const auto rows = ok({"view", "revenue"});
  CHECK(ok({"export", "revenue"}) == rows);
}

// Two collections whose keys the store allocates.
struct allocating : shop {
  allocating() {
    write_file(folder / "model.json", R"({"$model": "0.1", "collections": {
      "integer": {"key": null, "identity": "integer", "schema": {}},
      "uuid": {"key": null, "identity": "uuid", "schema": {}}}})");
    configure("{}");
  }
};

TEST_CASE_METHOD(allocating, "allocated keys survive an export and an import") {
  const std::string name = GENERATE("integer", "uuid");
  const auto documents =
      R"([{"gone": 1}, {"a": 1}, 7, null, [1], {"_key": 1}, {"_doc": 2}, {}])"_json;
  json::array inserts;
  for (const auto& doc : documents.as_array())
    inserts.push_back({{"op", "insert"}, {"in", name}, {"doc", doc}});
  const auto keys = ok({"apply"}, to_json(inserts)).at(0).at("results").as_array();
  ok({"apply"}, to_json({{"op", "delete"}, {"in", name}, {"key", keys[0]}}));

  const auto exported = run({"export", name}).out;
  ok({"import", name, "-", "--db", "copy.db"}, exported);
  ok({"import", "made", "-", "--create", "--db", "copy.db"}, exported);
  for (const auto& copy : {name, std::string{"made"}}) {
    CHECK(run({"export", copy, "--db", "copy.db"}).out == exported);
    for (std::size_t i = 1; i < keys.size(); ++i) {
      const auto key = keys[i].is_string() ? std::string{keys[i].get_string()} : to_json(keys[i]);
      CHECK(ok({"get", copy, key, "--db", "copy.db"}).at(0) == documents.at(i));
    }
  }
}

TEST_CASE_METHOD(allocating, "an imported key replaces no document") {
  ok({"import", "integer", "-"}, "_key,a\n5,x\n");
  CHECK_THAT(fails({"import", "integer", "-"}, "_key,a\n4,y\n5,z\n"),
             Contains("JD2001") && Contains("line 3") && Contains("--new-keys"));
  ok({"import", "integer", "-", "--new-keys"}, "_key,a\n5,z\n");
  CHECK(ok({"export", "integer"}) == R"([{"_key": 5, "a": "x"}, {"_key": 6, "a": "z"}])"_json);
}

}  // namespace
}  // namespace millrace::test
