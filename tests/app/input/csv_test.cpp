#include "tests/app/column.hpp"
#include "tests/app/input/reading.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

TEST_CASE("a quote inside a cell is text") {
  const auto expected = R"([{"id": "a", "name": "pipe 3\" wide"}])"_json;
  CHECK(csv("id\tname\na\tpipe 3\" wide\n") == expected);
  CHECK(csv("id,name\n\"a\",pipe 3\" wide\n") == expected);
  CHECK(csv("id\tname\na\t\"pipe 3\"\" wide\"\n") == expected);
  CHECK(csv("id\tname\na\t\"Heroes\" (live)\n").at(0).at("name") == "\"Heroes\" (live)");
  CHECK(csv("id\tname\na\t\"two\r\nlines\"\n").at(0).at("name") == "two\r\nlines");
}

TEST_CASE("quotes never join rows silently") {
  const auto titles = R"(["\"Open road", "Middle", "The single 12\""])"_json;
  const std::string text = GENERATE("name\n\"Open road\nMiddle\nThe single 12\"\n",
                                    "id\tname\r\na\t\"Open road\r\nb\tMiddle\r\nc\tThe single 12\"",
                                    "name|id\n\"Open road|a\nMiddle|b\nThe single 12\"|c\n");
  reading read{.name = text.find('|') == std::string::npos ? "in.tsv" : "in.txt"};
  CHECK_THROWS_WITH(read(text), Contains("line 2") && Contains("--quotes no"));
  read.options.csv.quotes = false;
  CHECK(column(read(text), "name") == titles);
  read.options.csv.quotes = true;
  CHECK(read(text).as_array().size() == 1);
}

TEST_CASE("a doubt about quotes is a notice where they are standard, and an error elsewhere") {
  const reading read;
  CHECK(read("id,name\na,\"1 Main St\nOslo, Norway\"\n").as_array().size() == 1);
  CHECK_THAT(read.notes, Contains("line 2") && Contains("--quotes no"));
  CHECK_THROWS_WITH(csv("id\tname\na\t\"Heroes\"\nb\t12\" single\n"), Contains("--quotes no"));
}

TEST_CASE("quotes that swallow rows are refused, and ordinary cells of several lines are not") {
  const std::string text =
      GENERATE("id\tname\tx\n1\t\"Open road\tq\n2\tMiddle\n3\tThe single 12\"\tz\n",
               "id,name\n1,\"Open road\n2,Middle\n3,The single 12\"\n");
  CHECK_THROWS_WITH(csv(text), Contains("line 2") && Contains("--quotes no"));
  CHECK(reading{.options = {.csv = {.quotes = true}}}(text).as_array().size() == 1);
  for (const std::string cell : {"Flat 2\n12, Baker St\nLondon, UK", "Price\n1,200", "a\nb\nc"})
    CHECK(csv("id,name\n1,\"" + cell + "\"\n").at(0).at("name").as_string() == cell);
}

TEST_CASE("a title above a header that names the schema's members is skipped") {
  const std::string title =
      GENERATE("People\n\n", "People,\n,\n", "People; all, by age\r\n", "The 12\" list\n",
               "\"Two\nlines\"\n", "Report\nExported,2024-01-31\nName,Ann\n\n", "Name:,Ann\n",
               "Sales report,2024\n");
  const reading read;
  CHECK(read(title + "id,age\na,1\n") == R"([{"id": "a", "age": 1}])"_json);
  CHECK_THAT(read.notes, Contains("above the header"));
}

TEST_CASE("a first row that names one member is the header unless a wider one follows") {
  CHECK(csv("id,x\nname,age\n") == R"([{"id": "name", "x": "age"}])"_json);
  CHECK(csv("Name,Ann\nid,age,x\na,1,b\n") == R"([{"id": "a", "age": 1, "x": "b"}])"_json);
}

TEST_CASE("columns with no name of their own get one") {
  const reading read;
  CHECK(read(",id,x,x,x_2,\n0,a,b,c,d,\n") ==
        R"([{"column1": "0", "id": "a", "x": "b", "x_3": "c", "x_2": "d"}])"_json);
  CHECK_THAT(read.notes, Contains("column1") && Contains("x_3") && !Contains("column6"));
}

TEST_CASE("given column names stand in for a header, or replace one") {
  reading read{.options = {.csv = {.columns = {"name", "age"}}}};
  const auto expected = R"([{"name": "a, b, c", "age": 1}])"_json;
  CHECK(read("a, b, c;1\n") == expected);
  CHECK_THROWS_WITH(read("a,1,2\n"), Contains("--columns names 2"));
  read.options.csv.header_line = 1;
  CHECK(read("Navn;Alder\na, b, c;1\n") == expected);
}

TEST_CASE("any cell of a column can settle how its numbers and dates are written") {
  const auto [name, cells, expected] = GENERATE(table<std::string, std::string, std::string>({
      {"score", "1,250\n;12,500.00", "[1250, 12500]"},
      {"score", "1,250\n;12,5", "[1.25, 12.5]"},
      {"score", "1.250\n;7\n;1.200,25", "[1250, 7, 1200.25]"},
      {"score", "1\u00A0234,5\n;\u22121 000", "[1234.5, -1000]"},
      {"score", "1'234.5\n;12,34,567", "[1234.5, 1234567]"},
      {"age", "1.250\n;1.000.000", "[1250, 1000000]"},
      {"born", "31.01.2024\n;2024/1/31\n;31 Jan 2024\n;January 31, 2024\n;31-JAN-2024 00:00:00",
       R"(["2024-01-31", "2024-01-31", "2024-01-31", "2024-01-31", "2024-01-31"])"},
      {"born", "01/02/2024\n;13/02/2024", R"(["2024-02-01", "2024-02-13"])"},
      {"born", "01/02/2024\n;1/13/2024", R"(["2024-01-02", "2024-01-13"])"},
      {"born", "02/02/2024", R"(["2024-02-02"])"},
      {"born", "30.02.2024\n;31.01.24\n;31 Foo 2024",
       R"(["30.02.2024", "31.01.24", "31 Foo 2024"])"},
      {"seen", "2024-01-31 09:15:00.5+01\n;31.01.2024 9:15 UTC\n;2024-01-31T09:15:00-0530",
       R"(["2024-01-31T09:15:00.5+01:00", "2024-01-31T09:15:00Z", "2024-01-31T09:15:00-05:30"])"},
  }));
  CHECK(column(csv("id;" + name + "\n;" + cells), name) == parse_json(expected));
}

TEST_CASE("other columns or an option settle what a column cannot") {
  CHECK(csv("score;größe\n1.250;2,5\n").at(0).at("score") == 1250);
  const reading american{.options = {.csv = {.dates = app::date_order::month_first}}};
  CHECK(american("born\n01/02/2024\n").at(0).at("born") == "2024-01-02");
  CHECK_THROWS_WITH(american("born\n31/01/2024\n"), Contains("--date-order"));
}

TEST_CASE("rows that wait for a late cell keep their order") {
  constexpr std::size_t waiting = 12'000;
  const std::string padding(1000, 'x');  // Enough that they overflow to a file.
  std::string text = "age,born,name\n";
  for (std::size_t i = 0; i < waiting; ++i)
    text += std::to_string(i) + ",01/02/2024," + padding + '\n';
  const auto rows = csv(text + "-1,13/02/2024,\n-2,03/02/2024,\n").as_array();
  REQUIRE(rows.size() == waiting + 2);
  std::size_t in_place = 0;
  while (rows[in_place].at("age") == in_place && rows[in_place].at("born") == "2024-02-01")
    ++in_place;
  CHECK(in_place == waiting);
  CHECK(rows.back().at("born") == "2024-02-03");
}

TEST_CASE("NA is no value, except where text is allowed") {
  const reading read{.options = {.csv = {.missing = {"?"}}}};
  CHECK(read("id,name,age,born,active\nNA,?,NA,?,n/a\n") == R"([{"id": "NA", "name": "?"}])"_json);
  CHECK_THAT(read.notes, Contains(R"("NA" on line 2 were read as no value)"));
}

TEST_CASE("digits change only with a notice, or when asked") {
  const auto [name, long_number, own_digits] =
      GENERATE(table<std::string, std::string, std::string>({
          {"in.csv", "score\n1.000000000000000001", "score\n0.10000000000000001"},
          {"in.json", R"({"score": 1.000000000000000001})", R"({"score": 0.10000000000000001})"},
      }));
  reading read{.name = name};
  CHECK(read(own_digits) == R"([{"score": 0.1}])"_json);
  CHECK_THAT(read.notes, Contains("0.10000000000000001"));
  CHECK_THROWS_WITH(read(long_number), Contains("--round"));
  read.options.round = true;
  CHECK(read(long_number) == R"([{"score": 1}])"_json);
}

}  // namespace
}  // namespace millrace::test
