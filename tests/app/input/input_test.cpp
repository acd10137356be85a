#include "app/input/json_parser.hpp"
#include "app/input/lines.hpp"
#include "tests/app/input/reading.hpp"

namespace millrace::test {
namespace {

using namespace app;
using namespace std::string_literals;
using Catch::Contains;

json::value json_file(const std::string& text) {
  return reading{.name = "in.json"}(text);
}

// The first lines and the documents, when the text arrives `size` bytes at a time.
json::value in_pieces(record_parser& parser, std::string_view text, std::size_t size) {
  std::vector<record> records;
  for (std::size_t at = 0; at < text.size(); at += size)
    parser.feed(text.substr(at, size), records);
  parser.finish(records);
  json::array found;
  for (const auto& each : records) found.push_back(json::array{each.start.line, each.document});
  return found;
}

TEST_CASE("JSON gives the same documents however it was saved") {
  const std::string text =
      GENERATE(R"([{"a":1},{"b":"]}\"\\"}])",
               "\xEF\xBB\xBF [\r\n {\"a\": 1},\r\n {\"b\": \"]}\\\"\\\\\"}]\n",
               "{\"a\":1}\n\n  \n{\"b\":\"]}\\\"\\\\\"}", "{\"a\":1}\r{\"b\":\"]}\\\"\\\\\"}\r",
               "{\n  \"a\": 1\n}\n{\n  \"b\": \"]}\\\"\\\\\"\n}\n");
  const std::string name = GENERATE("in.json", "in.JSONL", "in");
  CHECK(reading{.name = name}(text) == R"([{"a": 1}, {"b": "]}\"\\"}])"_json);
}

TEST_CASE("any JSON value can be a record") {
  CHECK(json_file(R"([1,-2.5 ,"x",[[]],null,true])") == R"([1, -2.5, "x", [[]], null, true])"_json);
  CHECK(reading{.name = "in.jsonl", .schema = R"({"type": "array"})"_json}("[1]\n[2]\n3") ==
        "[[1], [2], 3]"_json);
  CHECK(json_file(" [ ] ") == "[]"_json);
  CHECK(json_file("") == "[]"_json);
  CHECK(csv("") == "[]"_json);
}

TEST_CASE("where the text is cut makes no difference") {
  const auto size = GENERATE(range<std::size_t>(1, 9));
  CHECK(in_pieces(*make_json_parser(), "[12,\r\n{\"a\":\"\\\\\\\"\"}\r,\n\n345]", size) ==
        R"([[1, 12], [2, {"a": "\\\""}], [5, 345]])"_json);
  const auto schema = people();
  CHECK(
      in_pieces(*make_csv_parser(schema, {}), "id;age\r\n\"é\r\n\"\"\";1\r\n\r\nb;2\rc;3", size) ==
      R"([[2, {"id": "é\r\n\"", "age": 1}], [5, {"id": "b", "age": 2}],
            [6, {"id": "c", "age": 3}]])"_json);
}

TEST_CASE("bad JSON names its line and cause") {
  const auto [text, words] = GENERATE(table<std::string, std::string>({
      {"{}\n{\"a\": nope}\n", "line 2: invalid JSON at column"},
      {"{}\n{\"a\": 1\n{}\n", "line 2: invalid JSON at line 3, column 1"},
      {"{}\n{\"a\": \"x\n{}\n", "line 2: invalid JSON at column 9"},
      {"{}\n{\"a\": 1", "line 2: invalid JSON at column 8: the text ends"},
      {"[{}, {\"a\" 1}]", "line 1, item 2: invalid JSON at column 11"},
      {"[{},\n{},\n]", "line 3: invalid JSON at column 1: the array ends with a comma"},
      {"[{}\n{}]", "line 2: invalid JSON at column 1: expected , or ] after item 1"},
      {"{\"a\": NaN}", "syntax error near `NaN}`"},
      {"[{}, 12", "cut short"},
      {"[{},,{}]", "item 2: invalid JSON"},
      {"[1]\n[2]", "--format jsonl"},
      {"{}\n\xEF\xBB\xBF{}\n", "line 2: a byte-order mark"},
      {"{}\n{\"a\": [91000000000000123.45]}", "line 2: 91000000000000123.45 has more digits"},
      {R"({"a": {"b": 1, "b": 2}})", R"(the member "b" is repeated)"},
      {"{}}", "invalid JSON at column 3"},
      {"{}\n{\"a\": \"caf\xE9\"}", "line 2: the text is not UTF-8; name its encoding with --enc"},
      {"[\0{\0}\0]\0"s, "--encoding"},
      {"{\"a\": 123456789012345678901234567}", "more digits than 64 bits hold"},
  }));
  CHECK_THROWS_WITH(json_file(text), Contains("in.json, line") && Contains(words));
}

TEST_CASE("a record past a limit is refused") {
  const auto nested = [](std::size_t depth) {
    return "[" + std::string(depth, '[') + std::string(depth, ']') + "]";
  };
  CHECK(json_file(nested(128)).as_array().size() == 1);
  CHECK(CODE_OF(json_file(nested(129))) == "MR2002");

  const std::string huge(max_record_bytes + 2, ' ');
  CHECK(CODE_OF(json_file("\"" + huge)) == "MR2002");
  CHECK(CODE_OF(json_file(huge)) == "MR2002");
  CHECK(CODE_OF(csv("id\nx" + huge)) == "MR2002");
  const auto half = huge.substr(max_record_bytes / 2);
  CHECK_THROWS_WITH(csv("id\n\"" + half + "\n" + half + "\n"), Contains("line 2: a record may"));
  CHECK_THROWS_WITH(csv("id" + std::string(20000, ',')), Contains("at most 16384 cells"));
  CHECK_THROWS_WITH(csv("id," + std::string(2000, 'x')), Contains("at most 1024 bytes"));
}

TEST_CASE("CSV cells take the schema's types exactly") {
  const auto [column, cell, expected] = GENERATE(table<std::string, std::string, std::string>({
      {"name", "007", R"({"name": "007"})"},
      {"name", "null", R"({"name": "null"})"},
      {"name", R"(" a ""b"", c ")", R"({"name": " a \"b\", c "})"},
      {"name", "", "{}"},
      {"name", R"("")", "{}"},
      {"age", "9007199254740993", R"({"age": 9007199254740993})"},
      {"age", "9007199254740993.0", R"({"age": 9007199254740993})"},
      {"age", "18446744073709551615", R"({"age": 18446744073709551615})"},
      {"age", "+007", R"({"age": 7})"},
      {"score", "-.5", R"({"score": -0.5})"},
      {"score", "1.250", R"({"score": 1.25})"},
      {"score", "1.5E+3", R"({"score": 1500})"},
      {"score", "NULL", R"({"score": null})"},
      {"active", "TRUE", R"({"active": true})"},
      {"active", "0", R"({"active": false})"},
      {"rank", "2", R"({"rank": 2})"},
      {"code", "7", R"({"code": 7})"},
      {"code", "007", R"({"code": "007"})"},
      {"code", "1.5", R"({"code": "1.5"})"},
      {"tags", R"("[1, ""a""]")", R"({"tags": [1, "a"]})"},
      {"home", R"("{""floor"": 1}")", R"({"home": {"floor": 1}})"},
      {"Home.Zip,home.floor", "01234,3", R"({"home": {"zip": "01234", "floor": 3}})"},
      {"GRÖSSE", "2", R"({"größe": 2})"},
      {"other,name.x", "12,true", R"({"other": "12", "name.x": "true"})"},
  }));
  auto document = parse_json(expected);
  document.as_object()["id"] = "k";
  CHECK(csv("id," + column + "\nk," + cell + "\n").at(0) == document);
}

TEST_CASE("an empty cell under a required member is null where it may be") {
  const reading read{.schema =
                         R"({"required": ["a", "b"], "additionalProperties": {"type": "number"},
      "properties": {"a": {"type": ["integer", "null"]}, "b": {"type": "string"}}})"_json};
  CHECK(read("a,b,c\n,,1\n,\"\",2") ==
        R"([{"a": null, "c": 1}, {"a": null, "b": "", "c": 2}])"_json);
}

TEST_CASE("CSV gives the same documents however it was saved") {
  const std::string text =
      GENERATE("id,name,age\na,,1\nb,B b,2\n", "\xEF\xBB\xBFid,name,age\r\na,,1\r\nb,B b,2",
               "id,name,age\ra,,1\rb,B b,2\r", "\n\nid,name,age\n  \na,,1\n\n,,\nb,B b,2\n,,\n\n",
               "id;name;age\na;;1\nb;B b;2\n", "id\tname\tage\na\t\t1\nb\tB b\t2\n",
               "id|name|age\na||1\nb|B b|2\n", "ID , Name,\"AGE \"\na, , 1\nb, B b , 2\n",
               "\"id\",\"name\",\"age\"\n\"a\",\"\",\"1\"\n\"b\",\"B b\",\"2\"\n",
               "age,name,id,\n1,,a,\n2,B b,b,\n", "name\tid\tage\n\ta\t1\nB b\tb\t2\n");
  const std::string name = GENERATE("in.csv", "in.txt");
  CHECK(reading{.name = name}(text) ==
        R"([{"id": "a", "age": 1}, {"id": "b", "name": "B b", "age": 2}])"_json);
}

TEST_CASE("a sep= line names the delimiter") {
  const std::string text = GENERATE(
      "sep=;\nid;x,y\na;b\n", "\xEF\xBB\xBFSEP=;\r\n\r\nid;x,y\r\na;b", "\"sep=;\"\nid;x,y\na;b\n",
      "\nsep=\t\nid\tx,y\na\tb\n", "sep=: \nid:x,y\na:b\n", "sep=,\nid,\"x,y\"\na,b\n");
  const auto expected = R"([{"id": "a", "x,y": "b"}])"_json;
  CHECK(csv(text) == expected);
  CHECK(reading{.options = {.csv = {.header_line = 3}}}("sep=;\nTitle\nid;x,y\na;b") == expected);
  CHECK(reading{.options = {.csv = {.delimiter = '|'}}}("sep=;\nid|x,y\na|b") == expected);
  CHECK(csv("\"x\r\ny, z\";id\r\nb;a\r\n").at(0).at("id") == "a");
  CHECK(csv("id\nsep=;\n") == R"([{"id": "sep=;"}])"_json);
  CHECK(csv("sep=x,id\nb,a\n") == R"([{"sep=x": "b", "id": "a"}])"_json);
}

TEST_CASE("CSV that could be misread names its line and cause") {
  const auto [text, words] = GENERATE(table<std::string, std::string>({
      {"id,age\na,1\nb,old\n", R"(line 3: column "age": expected an integer, but found "old")"},
      {"id,score\na,inf\n", "expected a number or null"},
      {"id,score\na,0x10\n", "expected a number"},
      {"id,score\na,1e999\n", "outside the range"},
      {"id,age\na,123456789012345678901234567\n", "more digits"},
      {"id,active\na,maybe\n", "true or false"},
      {"id,tags\na,[1\n", R"(column "tags": invalid JSON)"},
      {"id,age\na,1.000\n", "decimals or thousands"},
      {"id;score\na;1.234\n", "decimals or thousands"},
      {"id;score\na;1,500\n", "--decimal ,"},
      {"id;score\na;1,5\nb;2.5\n",
       R"(line 3: column "score": expected a number written like "1,5")"},
      {"id,score\na,\"1,50,0\"\n", "expected a number"},
      {"id,score\na,91000000000000123.45\n", "would become 91000000000000128"},
      {"id,tags\na,[1.000000000000000001]\n", "would become 1;"},
      {"id,born\na,2024-01-31\nb,01/02/2024\n", R"(line 3: column "born": 01/02/2024 could have)"},
      {"id,born\na,31/01/2024\nb,01/31/2024\n", R"(written like "31/01/2024" on line 2)"},
      {"a,1\nid,age\nb,2\n", "line 1 could be a row"},
      {"id,age\na,1\nb\n", "line 3: the row has 1 cell, but the header on line 1 has 2"},
      {"id,name\na,Smith, J\n", "line 2: the row has 3 cells"},
      {"id,ID\na,b\n", "fill the same member"},
      {"id,home.zip,home\n", "fill the same member"},
      {"id,name\na,\"x\nb,y\n", "line 2: a quote in this row is never closed"},
      {"id,name\na,\"5\" nail\"\n", "line 2: a quote is out of place"},
      {"a,b\nc,d\n", "line 1: this is no header"},
      {"id,score\na,\"1,000.50\"\nb,2\nTotal,\"1,002.50\"\n", "line 4: this row totals"},
      {"id,score\na,0.1\nb,0.2\nTotal:,0.3\n", "line 4: this row totals those above it"},
      {"id,score\na,5\nb,6\nSubtotal,11\nTotal,11\n", "line 4: this row totals"},
      {"id,name,score\na,x,5\nb,y,6\nTotal January,,11\n", "line 4: this row totals"},
      {"id,score\na,5\nb,6\nSumme,11\n", "line 4: this row totals"},
      {"id,name,score\na,x,5\n,x Total,5\n", "line 3: this row totals"},
      {"sep=§\nid§name\n", "line 1: after sep= must come one ASCII character"},
      {"sep= \nid name\n", "line 1: after sep= must come one ASCII character"},
      {"sep=;\nid;age\na;x\n", R"(line 3: column "age")"},
      {"id;price, EUR\n", "--delimiter"},
      {"id,name\na,b\n\xEF\xBB\xBFid,name\n", "line 3: the header appears again"},
      {"id,name\na,b\nc,caf\xE9\n", "line 3: the text is not UTF-8"},
      {"i\0d\0\n\0"s, "--encoding"},
  }));
  CHECK_THROWS_WITH(csv(text), Contains("in.csv, line") && Contains(words));
}

TEST_CASE("a title is noticed even if the schema declares no members") {
  const std::string text = GENERATE("People\nid,name\n", "People\nid;name\n", "People,\nid,name\n");
  CHECK_THROWS_WITH(reading{.schema = "{}"_json}(text), Contains("--header-line"));
}

TEST_CASE("options settle what a CSV file leaves in doubt") {
  const reading german{.options = {.csv = {';', ',', 3}}};
  CHECK(german("Liste \"A, B\r\n\r\nid;score;x, y\r\na;1,234;z\r\n") ==
        R"([{"id": "a", "score": 1.234, "x, y": "z"}])"_json);
  CHECK_THROWS_WITH(german("\n\nid;score\na;1.23\n"), Contains("expected a number"));
  CHECK_THROWS_WITH(german("id;score\n"), Contains("no header from line 3"));
  CHECK(csv("id,age\na,1\nb,2\nTotal Recall,3\n").as_array().size() == 3);
  CHECK(csv("id,age\na,1\nb,2\ntotal,4\n").as_array().size() == 3);
  CHECK(reading{.options = {.csv = {.keep_totals = true}}}("id,age\na,1\nb,2\ntotal,3\n")
            .as_array()
            .size() == 3);
  CHECK(reading{.options = {.csv = {.decimal_mark = '.'}}}("id;score\na;1.234\n") ==
        R"([{"id": "a", "score": 1.234}])"_json);
}

TEST_CASE("a spreadsheet's headings find their members, and its formatted numbers are explained") {
  const reading read{
      .schema = R"({"properties": {"placedAt": {}, "unit_price": {"type": "number"}}})"_json};
  CHECK(read("Placed At,Unit Price,Gift Note\nnow,2.5,hi\n") ==
        R"([{"placedAt": "now", "unit_price": 2.5, "Gift Note": "hi"}])"_json);
  CHECK_THAT(error_of([&] { read("Unit Price\n$30.00\n"); }).what(), Contains("with no units"));
}

TEST_CASE("another encoding is converted when it is named") {
  CHECK(reading{.encoding = "windows-1252"}("id\ncaf\xE9 \x80\n") == R"([{"id": "café €"}])"_json);
  CHECK_THROWS_WITH(reading{.encoding = "ascii"}("id\na\n\xE9\n"), Contains("line 3: the text is"));
  CHECK(CODE_OF(reading{.encoding = "klingon"}("id\n")) == "MR0001");

  // Long enough that some of these surrogate pairs straddle two reads.
  auto wide = "\xFF\xFEi\0d\0\n\0"s;
  for (int i = 0; i < 40000; ++i) wide += "\x3D\xD8\x00\xDE\n\0"s;
  const reading utf16{.encoding = "utf-16"};
  CHECK(utf16(wide) == json::array(40000, R"({"id": "😀"})"_json));
  CHECK_THROWS_WITH(utf16(wide + "x"), Contains("line 40002: the text is not utf-16"));
  CHECK_THROWS_WITH(csv(wide), Contains("line 1: the text is not UTF-8"));
}

}  // namespace
}  // namespace millrace::test
