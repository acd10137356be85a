#include <map>

#include <fmt/format.h>

#include "tests/app/cli/shop.hpp"
#include "tests/app/column.hpp"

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
                        ",1e-3,007,,,,,,,poor,\n");
  INFO(done.err);
  REQUIRE(done.status == 0);
  CHECK_THAT(done.err, Contains(R"("score" is text, because of "poor" on line 4)"));
  CHECK(schema_in(folder / "model.json", "t") == R"({"type": "object", "properties": {
    "n": {"type": "integer"}, "price": {"type": "number"}, "agent": {"type": "string"},
    "shipZip": {"type": "string"}, "tel": {"type": "string"}, "ok": {"type": "boolean"},
    "blank": {"type": "string"}, "huge": {"type": "string"}, "code": {"type": "string"},
    "score": {"type": "string"}, "maybe": {"type": ["integer", "null"]}}})"_json);
  const auto rows = ok({"export", "t"});
  CHECK(rows.at(0).at("shipZip") == "90210");
  CHECK(rows.at(1).at("maybe").is_null());
  CHECK(rows.at(2) == R"({"_key": 3, "price": 0.001, "agent": "007", "score": "poor"})"_json);
}

TEST_CASE_METHOD(empty_folder, "a CSV column of dates or of times is declared as such") {
  ok({"import", "--create", "t", "-", "--text", "label"},
     "n,day,at,label,mixed,local,no_day,no_hour\n"
     "1,2024-01-31,2025-01-01 01:15+02,2024-01-31,2024-01-31,2024-01-31 09:30,2023-02-29,"
     "2024-01-31T25:00:00Z\n"
     "2,NA,2025-01-01T00:00:00.5Z,2024-02-01,2024-01-31T09:30:00Z,,2023-02-28,\n"
     "3,2024-02-29,null,,,,,\n");
  CHECK(schema_in(folder / "model.json", "t").at("properties") == R"({
    "n": {"type": "integer"}, "day": {"type": "string", "format": "date"},
    "at": {"type": ["string", "null"], "format": "date-time"}, "label": {"type": "string"},
    "mixed": {"type": "string"}, "local": {"type": "string"}, "no_day": {"type": "string"},
    "no_hour": {"type": "string"}})"_json);
  CHECK(ok({"query", "select day, at from t order by n"}) == R"([
    {"day": "2024-01-31", "at": "2025-01-01T01:15:00+02:00"},
    {"day": null, "at": "2025-01-01T00:00:00.5Z"}, {"day": "2024-02-29", "at": null}])"_json);
}

TEST_CASE_METHOD(empty_folder, "a JSON member that holds only dates or only times is declared") {
  ok({"import", "--create", "t", "-"}, R"(
    {"at": "2025-01-01T01:15:00+02:00", "in": {"days": ["2024-01-31"]}, "mixed": "2024-01-31",
     "loose": "2025-01-01 01:15:00Z", "late": "2024-01-31"}
    {"at": null, "mixed": 7, "late": "soon"})");
  CHECK(schema_in(folder / "model.json", "t").at("properties") == R"({
    "at": {"type": ["string", "null"], "format": "date-time"},
    "in": {"type": "object", "properties": {
      "days": {"type": "array", "items": {"type": "string", "format": "date"}}}},
    "mixed": {"type": ["string", "integer"]}, "loose": {"type": "string"},
    "late": {"type": "string"}})"_json);
}

TEST_CASE_METHOD(empty_folder, "cells that stand for no value do not make a column text") {
  ok({"import", "--create", "t", "-", "--missing", "?"}, "n\n9\nNA\n120\n?\n");
  CHECK(ok({"query", "select max(n) as most, count(n) as known, count(*) as all from t"}) ==
        R"([{"most": 120, "known": 2, "all": 4}])"_json);
}

TEST_CASE_METHOD(empty_folder, "a column's cells become numbers only where no text is lost") {
  const auto [name, cells, expected, notice] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"c", "\"12,500.00\"\n950.50\n\"1,200.25\"", "[12500, 950.5, 1200.25]", ""},
          {"c", "\"1,250\"\n980", "[1250, 980]", "was read as 1250"},
          {"c", "\"1.250\"\n\"2.500\"", "[1.25, 2.5]", ""},
          {"c", "12 500\n980", "[12500, 980]", ""},
          {"c", "555 123 456\n555 123 457", R"(["555 123 456", "555 123 457"])", "codes"},
          {"c", "192.168.100.200", R"(["192.168.100.200"])", "codes"},
          {"c", "192.168.100.200\n10.100.100.100", R"(["192.168.100.200", "10.100.100.100"])",
           "--decimal ,"},
          {"c", "\"1,250\"\n\"12,500\"\n900", "[1250, 12500, 900]", "--text 'c'"},
          {"c", "\"101,102\"\n\"103,104,105\"\n7", "[101102, 103104105, 7]", "--text 'c'"},
          {"c", "101 102\n103 104 105\n7", "[101102, 103104105, 7]", "--text 'c'"},
          {"c", "\"255,255,255\"\n\"12,100,200\"", "[255255255, 12100200]", "--text 'c'"},
          {"c", "NO\nNA\nNone\n-", R"(["NO", "NA", "None", "-"])", ""},
          {"c", "$5\n$6", R"(["$5", "$6"])", "no units"},
          {"c", "31.01.2024", R"(["31.01.2024"])", "as dates"},
          {"c", "91000000000000123.45\n1", R"(["91000000000000123.45", "1"])", "more digits"},
          {"c", "1.10\n1.9", "[1.1, 1.9]", "--text"},
          {"id", "1.0\n2.0", "[1, 2]", ""},
          {"version", "1.10\n1.1", R"(["1.10", "1.1"])", "labels"},
      }));
  CAPTURE(cells);
  write_file(folder / "in.csv", name + '\n' + cells);
  CHECK_THAT(run({"import", "--create", "t", "in.csv"}).err, Contains(notice));
  CHECK(column(ok({"export", "t"}), name) == parse_json(expected));
}

TEST_CASE_METHOD(empty_folder,
                 "the option --missing leaves text alone, unless it names the column") {
  const auto done = run(
      {"import", "--create", "t", "-", "--missing", "NA", "--missing", "note=NA", "--text", "n"},
      "country,note,kg,n\nNA,NA,NA,1\nNO,ok,2,2\n");
  CHECK_THAT(done.err, Contains("--missing 'country=NA'"));
  CHECK(ok({"export", "t"}) == R"([{"_key": 1, "country": "NA", "n": "1"},
      {"_key": 2, "country": "NO", "note": "ok", "kg": 2, "n": "2"}])"_json);
}

TEST_CASE_METHOD(empty_folder, "a first row of data is not taken for the header") {
  const std::string text = GENERATE("Tide tables,Harbour Press,1998\nKnots,Quay,2004\n",
                                    "Tide tables,1998,2001\nKnots,2004,2005\n",
                                    "Tide tables,Quay,2024-01-31\nKnots,Dock,2024-02-01\n",
                                    "Tide tables,Quay,true\nKnots,Dock,false\n",
                                    "Tide tables,Quay,a@b.org\nKnots,Dock,c.d@e.org\n",
                                    "Tide tables,Quay,new\nKnots,Dock,new\n");
  CAPTURE(text);
  CHECK_THAT(fails({"import", "--create", "t", "-"}, text),
             Contains("line 1") && Contains("--columns"));
  ok({"import", "--create", "t", "-", "--columns", "title,b,c"}, text);
  CHECK(column(ok({"export", "t"}), "title") == R"(["Tide tables", "Knots"])"_json);
}

TEST_CASE_METHOD(empty_folder, "points group thousands beside semicolons, with a notice") {
  CHECK_THAT(run({"import", "--create", "t", "-"}, "a;n\nx;1.250.000\ny;900\n").err,
             Contains("--text 'n'"));
  CHECK(column(ok({"export", "t"}), "n") == json::array{1'250'000, 900});
}

TEST_CASE_METHOD(empty_folder, "a header that the user did not name is pointed out") {
  const std::string text = GENERATE("Tide tables,Harbour Press,unknown\nKnots,Sea Books,2001\n",
                                    "Tide tables,1998,1999\nKnots,3,4\n");
  CHECK_THAT(run({"import", "--create", "t", "-"}, text).err,
             Contains("line 1 was taken as the header"));
  CHECK_THAT(run({"import", "--create", "u", "-", "--header-line", "1"}, text).err,
             !Contains("taken as the header"));
}

TEST_CASE_METHOD(empty_folder, "years, blanks and repeats can head columns") {
  ok({"import", "--create", "t", "-"}, "land,2019,2020\nNO,5.3,5.4\n");
  CHECK(ok({"export", "t"}) == R"([{"_key": 1, "land": "NO", "2019": 5.3, "2020": 5.4}])"_json);
  ok({"import", "--create", "u", "-"}, ",fruit,kg,kg,\n0,fig,2,3,\n");
  CHECK(ok({"query", "select column1, fruit, kg, kg_2 from u"}) ==
        R"([{"column1": 0, "fruit": "fig", "kg": 2, "kg_2": 3}])"_json);
  CHECK(schema_in(folder / "model.json", "u").at("properties").as_object().size() == 4);
}

TEST_CASE_METHOD(empty_folder, "a title that is as wide as the header is pointed out") {
  const std::string text = "Sales, first quarter\nname,total\nann,5\n";
  CHECK_THAT(run({"import", "--create", "t", "-"}, text).err, Catch::Contains("--header-line 2"));
  ok({"import", "--create", "u", "-", "--header-line", "2"}, text);
  CHECK(ok({"export", "u"}) == R"([{"_key": 1, "name": "ann", "total": 5}])"_json);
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
  CHECK(ok({"export", "b"}) == R"([{"_key": 1, "x": 1}, {"_key": 2, "x": "one"}])"_json);
  ok({"import", "--create", "c", "-", "--encoding", "latin1", "--decimal", ","}, "\xe9;p\na;1,5\n");
  CHECK(ok({"export", "c"}) == R"([{"_key": 1, "é": "a", "p": 1.5}])"_json);
  ok({"import", "--create", "b", "-"}, R"({"x": 2})");
  CHECK(ok({"check"}).at(0).at("documents") == 20'005);
}

TEST_CASE_METHOD(shop, "a collection is added to the model wherever that is") {
  auto config = parse_json(read_file(folder / "millrace.json"));
  config.at("model") = parse_json(read_file(folder / "model.json"));
  write_file(folder / "inline.json", to_json(config));
  ok({"import", "--create", "notes", "-", "-c", "inline.json"}, "text\nhello\n");
  CHECK(ok({"export", "notes", "-c", "inline.json"}) == R"([{"_key": 1, "text": "hello"}])"_json);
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
           {"t", "a,b\n\"12,50\",2\n", "--decimal ,"},
           {"t", "{\"a\": 91000000000000123.45}", "--round"},
           {"t", "a,b\nkg,m\n1,2\n", "units"},
           {"t", "a,b,c\n,$,-\nx,1,2\n", "units"},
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
