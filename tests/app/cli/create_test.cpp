#include <map>

#include <fmt/format.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

struct empty_folder : shop {
  empty_folder() {
    fs::remove(folder / "model.json");
    fs::remove(folder / "millrace.json");
  }
};

json::value schema_in(const fs::path& model, std::string_view name) {
  return parse_json(read_file(model)).at("collections").at(name).at("schema");
}

std::map<fs::path, std::string> contents_of(const temp_dir& folder) {
  std::map<fs::path, std::string> files;
  for (const auto& file : fs::directory_iterator{folder.path()}) files[file] = read_file(file);
  return files;
}

TEST_CASE_METHOD(empty_folder, "a CSV column is text unless every cell says otherwise") {
  const auto done = run({"import", "--create", "t", "-"},
                        "n,price,agent,shipZip,tel,ok,blank,huge,code,score,maybe\n"
                        "1,2.0,12,90210,+47,TRUE,,1,12E3,1,3\n"
                        "-2,3,13,10001,+46,false,,99999999999999999999999,4E1,2,NULL\n"
                        ",1e-3,007,,,,,,,N/A,\n");
  INFO(done.err);
  REQUIRE(done.status == 0);
  CHECK_THAT(done.err, Contains(R"("score" is text, because of "N/A" on line 4)"));
  CHECK(schema_in(folder / "model.json", "t") == R"({"type": "object", "properties": {
    "n": {"type": "integer"}, "price": {"type": "number"}, "agent": {"type": "string"},
    "shipZip": {"type": "string"}, "tel": {"type": "string"}, "ok": {"type": "boolean"},
    "blank": {"type": "string"}, "huge": {"type": "string"}, "code": {"type": "string"},
    "score": {"type": "string"}, "maybe": {"type": ["integer", "null"]}}})"_json);
  const auto rows = ok({"export", "t"});
  CHECK(rows.at(0).at("shipZip") == "90210");
  CHECK(rows.at(1).at("maybe").is_null());
  CHECK(rows.at(2) == R"({"price": 0.001, "agent": "007", "score": "N/A"})"_json);
}

TEST_CASE_METHOD(empty_folder, "cells that stand for no value do not make a column text") {
  ok({"import", "--create", "t", "-", "--missing", "NA", "--missing", "-"}, "n\n9\nNA\n10\n-\n");
  CHECK(ok({"query", "select max(n) as most, count(n) as known, count(*) as all from t"}) ==
        R"([{"most": 10, "known": 2, "all": 4}])"_json);
}

TEST_CASE_METHOD(empty_folder, "a title that is as wide as the header is pointed out") {
  const std::string text = "Sales, first quarter\nname,total\nann,5\n";
  CHECK_THAT(run({"import", "--create", "t", "-"}, text).err, Catch::Contains("--header-line 2"));
  ok({"import", "--create", "u", "-", "--header-line", "2"}, text);
  CHECK(ok({"export", "u"}) == R"([{"name": "ann", "total": 5}])"_json);
}

TEST_CASE_METHOD(empty_folder, "the whole file decides, in any format and encoding") {
  std::string lines;
  for (int i = 0; i < 20'000; ++i)
    lines += fmt::format(R"({{"a": {0}, "by": {{"k{0}": 1}}}})", i) + '\n';
  write_file(folder / "a.jsonl",
             lines + R"({"a": 0.5, "b": [{"c": null}, {"c": "x"}], "d": null})");
  CHECK(ok({"import", "a", "a.jsonl", "--create"}).at(0).at("imported") == 20'001);
  CHECK(schema_in(folder / "model.json", "a") == R"({"type": "object", "properties": {
    "a": {"type": "number"}, "by": {"type": "object"}, "d": {},
    "b": {"type": "array", "items": {"type": "object",
                                     "properties": {"c": {"type": ["string", "null"]}}}}}})"_json);

  ok({"import", "--create", "b", "-"}, R"([{"x": 1}, {"x": "one"}])");
  CHECK(ok({"export", "b"}) == R"([{"x": 1}, {"x": "one"}])"_json);
  ok({"import", "--create", "c", "-", "--encoding", "latin1", "--decimal", ","}, "\xe9;p\na;1,5\n");
  CHECK(ok({"export", "c"}) == R"([{"é": "a", "p": 1.5}])"_json);
  ok({"import", "--create", "b", "-"}, R"({"x": 2})");
  CHECK(ok({"check"}).at(0).at("documents") == 20'005);
}

TEST_CASE_METHOD(shop, "a collection is added to the model wherever that is") {
  auto config = parse_json(read_file(folder / "millrace.json"));
  config.at("model") = parse_json(read_file(folder / "model.json"));
  write_file(folder / "inline.json", to_json(config));
  ok({"import", "--create", "notes", "-", "-c", "inline.json"}, "text\nhello\n");
  CHECK(ok({"export", "notes", "-c", "inline.json"}) == R"([{"text": "hello"}])"_json);
  CHECK(parse_json(read_file(folder / "inline.json")).at("views") == config.at("views"));

  ok({"import", "--create", "pins", "-", "--batch", "1"}, "n\n1\n2\nx\n");
  CHECK(ok({"export", "pins"}).as_array().size() == 3);
  CHECK(schema_in(folder / "model.json", "orders") ==
        config.at("model").at("collections").at("orders").at("schema"));
}

TEST_CASE_METHOD(shop, "an import that fails creates nothing") {
  if (GENERATE(true, false))
    ok({"import", "orders", "-"}, "id\na\n");
  else
    fs::remove(folder / "millrace.json");
  const auto before = contents_of(folder);
  using refusal = std::array<const char*, 3>;
  for (const auto& [name, text, words] : std::initializer_list<refusal>{
           {"t", "a,b\n1,2\n3\n", "line 3"},
           {"t", "{\"a\": 1}\n{\"a\": \n", "MR2001"},
           {"t", "", "no documents"},
           {"t", "a;b\n1.250;2\n", "--decimal"},
           {"t", "a;b\n12,50;2\n", "--decimal ,"},
           {"t", "ann,1.5\nbo,2\n", "--header-line"},
           {"my-data", "a\n1\n", "letters"},
           {"ORDERS", "a\n1\n", "case does not count"},
       }) {
    CAPTURE(text);
    CHECK_THAT(fails({"import", "--create", name, "-"}, text), Contains(words));
    CHECK(contents_of(folder) == before);
  }
}

}  // namespace
}  // namespace millrace::test
