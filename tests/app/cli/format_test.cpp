// The files in tests/formats were written by the first release of each format. Never write them
// again.
#include "engine/storage/sqlite/connection.hpp"
#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

TEST_CASE_METHOD(shop, "a file of format 1 opens whole, and every feature in it goes on") {
  using enum std::filesystem::copy_options;
  copy(MILLRACE_SOURCE_DIR "/tests/formats/1", folder.path(), overwrite_existing | recursive);
  const auto expected = parse_json(read_file(folder / "expected.json"));
  for (const auto& one : expected.as_array()) {
    arguments command;
    for (const auto& word : one.at("command").as_array()) command.emplace_back(word.as_string());
    INFO(to_json(one.at("command")));
    const auto* input = one.as_object().if_contains("input");
    const auto printed = ok(command, input != nullptr ? to_json(*input) : "");
    if (const auto* prints = one.as_object().if_contains("prints")) CHECK(printed == *prints);
  }
}

TEST_CASE_METHOD(shop, "a file of format 1 is upgraded by writing, and keeps its positions") {
  using enum std::filesystem::copy_options;
  copy(MILLRACE_SOURCE_DIR "/tests/formats/1", folder.path(), overwrite_existing | recursive);
  const auto format = [&](const char* file) {
    return sqlite::connection{{.path = folder / file, .read_only = true}}.scalar(
        "SELECT value FROM _millrace_meta WHERE name = 'format'");
  };
  const auto position = [&] { return ok({"status"}).at_pointer("/0/log/position").as_int64(); };
  const auto before = position();
  ok({"backup", "copy.db"});
  CHECK(format("shop.db") == 1);
  CHECK(format("copy.db") == 1);
  ok({"apply"});
  CHECK(format("shop.db") == 2);
  CHECK(position() < before + 100);

  ok({"--db", "restored.db", "restore", "copy.db"});
  ok({"--db", "restored.db", "apply"});
  CHECK_THAT(fails({"--db", "restored.db", "changes", "--after", std::to_string(before + 1)}),
             Catch::Contains("was lost"));
}

TEST_CASE_METHOD(shop,
                 "the views of a format 1 file are worked out again, and consumers are told") {
  using enum std::filesystem::copy_options;
  copy(MILLRACE_SOURCE_DIR "/tests/formats/1", folder.path(), overwrite_existing | recursive);
  auto config = parse_json(read_file(folder / "millrace.json"));
  config.as_object().erase("consumers");
  write_file(folder / "millrace.json", to_json(config));
  // Two views get a sum that binary arithmetic could have given, and the consumer reads one.
  sqlite::connection{{.path = folder / "shop.db"}}.execute(R"(
    UPDATE revenue SET doc = jsonb_set(doc, '$.total', 30.100000000000005)
      WHERE doc ->> 'customer' = 'ann';
    UPDATE stocked SET doc = jsonb_set(doc, '$.n', 7.000000000000001);
    UPDATE _millrace_definitions SET body = json_set(body, '$.from[#]', 'revenue')
      WHERE name = 'audit')");
  const auto before = to_json(ok({"status"}).at_pointer("/0/log/position"));
  ok({"apply"});
  CHECK(ok({"query", "select total from revenue"}) == R"([{"total": 30.1}, {"total": 5}])"_json);
  CHECK(ok({"query", "select n from stocked"}) == R"([{"n": 7}])"_json);
  CHECK(ok({"view", "regions"}).at_pointer("/0/total") == 30.1);
  const auto told = ok({"changes", "--from", "revenue", "--after", before}).as_array();
  REQUIRE(told.size() == 1);
  CHECK(told[0].at_pointer("/newImage/total") == 30.1);
  ok({"check"});
  // An upgrade is no change of definition, so the configuration is still the current one.
  CHECK(run({"apply"}).err.empty());
  CHECK(ok({"view", "usage"}) == R"([{"units": 42, "least": 2}])"_json);
}

TEST_CASE_METHOD(shop, "a file of format 1 gives out no key that it has had") {
  using enum std::filesystem::copy_options;
  copy(MILLRACE_SOURCE_DIR "/tests/formats/1", folder.path(), overwrite_existing | recursive);
  // The key 2 is in use. Once it has gone before the upgrade, only the log knows of it.
  if (GENERATE(false, true))
    ok({"apply"}, R"({"op": "delete", "in": "events", "key": 2})");
  else
    sqlite::connection{{.path = folder / "shop.db"}}.run("DELETE FROM events");
  const auto made = ok(
      {"apply"},
      R"({"op": "insert", "in": "events",)"
      R"(                                      "doc": {"at": "9000-01-01T00:00:00Z", "units": 1}})");
  CHECK(made.at_pointer("/0/results/0") == 3);
}

}  // namespace
}  // namespace millrace::test
