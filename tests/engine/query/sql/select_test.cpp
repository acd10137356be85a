#include <fmt/format.h>

#include "engine/query/evaluate.hpp"
#include "engine/query/source.hpp"
#include "engine/query/sql/compile.hpp"
#include "engine/query/sql/forms.hpp"
#include "millrace/query_syntax.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

const json::value& schemas() {
  static const auto all = R"({
    "Orders": {"properties": {
      "id": {"type": "integer"}, "customerId": {"type": ["string", "null"]},
      "total": {"type": "number"}, "qty": {"type": "integer"}, "paid": {"type": "boolean"},
      "order": {"type": "integer"}, "user": {"type": "string"}, "date": {"type": "string"},
      "ship": {"$ref": "#/$defs/address"}, "tags": {"type": "array", "items": {"type": "string"}}},
      "$defs": {"address": {"allOf": [{"properties": {"City": {}, "zip": {"type": "string"}}}]}}},
    "customers": {"additionalProperties": false,
                  "properties": {"customerId": {"type": "string"}, "name": {"type": "string"}}},
    "loose": {"type": "object"}})"_json;
  return all;
}

const json::value& documents() {
  static const auto all = R"({
    "Orders": [
      {"id": 1, "customerId": "a", "total": 7, "qty": 7, "paid": true, "order": 3, "user": "u",
       "ship": {"City": "Oslo", "zip": "150"}, "tags": ["x", "y"], "date": "2027-03-14"},
      {"id": 2, "customerId": "a", "total": 2.5, "qty": null, "paid": false},
      {"id": 3, "customerId": null, "note": "extra"},
      {"id": 4, "customerId": "z", "total": 0.5, "qty": 2}],
    "customers": [{"customerId": "a", "name": "Ann"}, {"customerId": "b"}],
    "loose": [{"k": 1, "v": 0.5}, {"k": "one", "v": 0.5}, {"k": null, "v": 2}, {"v": 4}]})"_json;
  return all;
}

query::program compiled(std::string_view sql, query::compile_options options = {}) {
  options.input = query::input_kind::store;
  options.collections = {"Orders", "customers", "loose"};
  return select::compile(sql, options, [](const auto& name) { return &schemas().at(name); });
}

json::array run(std::string_view sql, const json::object& parameters = {}) {
  query::value_source input{documents()};
  return results_of(compiled(sql), {.input = &input, .externals = &parameters});
}

// Rows with their names, as text, so that the order of members counts.
std::string rows(std::string_view sql) {
  return to_json(run(sql));
}

// Every value, row by row.
std::string values(std::string_view sql, const json::object& parameters = {}) {
  json::array all;
  for (const auto& row : run(sql, parameters))
    for (const auto& member : row.as_object()) all.push_back(member.value());
  return to_json(all);
}

std::string failure(std::string_view sql) {
  return error_of([&] { run(sql); }).what();
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

void check_values(std::initializer_list<std::pair<std::string_view, std::string_view>> cases) {
  for (const auto& [sql, expected] : cases) {
    CAPTURE(sql);
    CHECK(values(sql) == expected);
  }
}

}  // namespace

TEST_CASE("names keep their case, their length and their place") {
  CHECK(rows("SELECT customerId, o.ship.City, total AS Gross, qty  *  2, tags[-1] Last "
             "FROM Orders O LIMIT 1;") ==
        R"([{"customerId":"a","City":"Oslo","Gross":7,"qty  *  2":14,"Last":"y"}])");
  CHECK(rows(R"(select "order", o.user, date, 1 as "a ""b""", 2 as from from Orders o limit 1)") ==
        R"([{"order":3,"user":"u","date":"2027-03-14","a \"b\"":1,"from":2}])");
  const auto name = repeated("Näme", 30);
  CHECK(rows(fmt::format("/* é */ select 1 as {0}A, 2 as {0}B -- end", name)) ==
        fmt::format(R"([{{"{0}A":1,"{0}B":2}}])", name));
  CHECK(rows("select id is distinct from 1, (ship).City, id, id from Orders limit 1") ==
        R"([{"id is distinct from 1":false,"City":"Oslo","id":1,"id:1":1}])");
}

TEST_CASE("a star has explicit nulls, and loses no member") {
  CHECK(rows("select * from customers") ==
        R"([{"customerId":"a","name":"Ann"},{"customerId":"b","name":null}])");
  CHECK(rows("select * from loose limit 2 offset 2") == R"([{"k":null,"v":2},{"v":4}])");
  const auto third = run("select * from Orders where id = 3").at(0);
  CHECK(third.at("total").is_null());
  CHECK(third.at("note") == "extra");
  CHECK(rows("select * from customers a join customers b using (customerId) limit 1") ==
        R"([{"customerId":"a","name":"Ann","name:1":"Ann"}])");
  CHECK(rows("select * from loose a, loose b limit 1") == R"([{"k":1,"v":0.5,"k:1":1,"v:1":0.5}])");
  CHECK(values("select v from (select 1 as n, * from loose) q where n = k") == "[0.5]");
}

TEST_CASE("expressions") {
  check_values({
      {"select -5, - -5, -(3), 0, -9223372036854775808, 18446744073709551615, 1e2, .5",
       "[-5,5,-3,0,-9223372036854775808,18446744073709551615,100,0.5]"},
      {"select 7/2, 7/2.0, -7/2, 7%3, 1/0, 1%0, 9223372036854775807 + 1 > 0",
       "[3,3.5,-3,1,null,null,true]"},
      {"select total/2, qty/2, (total+1)/16 from Orders where id = 1", "[3.5,3,0.5]"},
      {"select 1!=-1, '!=', 1<>-1", R"([true,"!=",true])"},
      {"select (v+v)/2 from loose limit 1", "[0.5]"},
      {"select sum(v)/count(*) from loose", "[1.75]"},
      {"select sum(v)/4 from loose where v > 1", "[1]"},
      {"select null and false, null and true, null or true, not null, null = null, null is null",
       "[false,null,true,null,null,true]"},
      {"select 1 in (2, null), 1 in (1, null), 1 not in (2), null in (1), true = 1, 9 < '1'",
       "[null,true,true,null,true,false]"},
      {"select 'Éa%' like 'É_!%' escape '!', 'ABC' like 'a%c', 'É' like 'é', null like '%'",
       "[true,true,true,null]"},
      {"select null is true, null is not false, 'a' is false, null is not distinct from null",
       "[false,true,true,true]"},
      {"select case 2 when 1 then 'a' when 2 then 'b' end, case when null then 1 end, iif(0, 1, 2)",
       R"(["b",null,2])"},
      {"select substr('héllo', 2, 2), substr('hello', -3), trim('..a.', '.'), 'a' || 1 || 2.5",
       R"(["él","llo","a","a12.5"])"},
      {"select round(2.5), round(0.125, 2), round(2.675, 2), sqrt(-1), cast('12' as integer)",
       "[3,0.13,2.68,null,12]"},
      {"select id from Orders where ship.zip = 150 and qty = '7' and 'y' in (tags)", "[1]"},
      {"select id = any(array[1, 5]), ship->>'zip', greatest(1, 2), date '2027-01-01' "
       "from Orders where id = 1",
       R"([true,"150",2,"2027-01-01"])"},
      {"select coalesce('1010', date '2027-01-01')", R"(["1010"])"},
      {"select typeof(tags), json_array_length(tags), typeof(total) from Orders where id = 3",
       R"(["null",null,"null"])"},
  });
}

TEST_CASE("groups, aggregates and order") {
  check_values({
      {"select count(*), count(qty), sum(qty), avg(qty), min(qty), total(qty) from Orders where 0",
       "[0,0,null,null,null,0]"},
      {"select k, count(*) from loose group by k order by k", R"([null,2,1,1,"one",1])"},
      {"select min(k), max(k), count(distinct v), sum(distinct v) from loose",
       R"([1,"one",3,6.5])"},
      {"select count(*) filter (where paid), sum(total) filter (where id > 9) from Orders",
       "[1,null]"},
      {"select customerId c, sum(total) total from Orders group by c having total > 1",
       R"(["a",9.5])"},
      {"select id % 2 + 1, max(id) from Orders group by id % 2 order by 2 desc", "[1,4,2,3]"},
      {"select ship.City from Orders group by ship", R"(["Oslo",null])"},
      {"select distinct customerId from Orders order by customerId desc", R"(["z","a",null])"},
      {"select distinct count(*) from Orders group by customerId", "[2,1]"},
      {"select id from Orders order by total nulls last, id limit 2 offset 2", "[1,3]"},
      {"select id from Orders order by qty desc nulls first limit -1 offset -1", "[2,3,1,4]"},
      {"select v * 2 as v from loose where v > 2", "[8]"},
  });
}

TEST_CASE("an alias in WHERE is refused where it might hide a member") {
  CHECK(CODE_OF(compiled("select v * 2 as twice from loose where twice > 4")) == "MR0003");
}

TEST_CASE("joins and subqueries") {
  check_values({
      {"select id, name from Orders join customers using (customerId)", R"([1,"Ann",2,"Ann"])"},
      {"select c.customerId, count(id) from customers c left join Orders o "
       "on o.customerId = c.customerId and id > 1 group by 1",
       R"(["a",1,"b",0])"},
      {"select customerId from customers c "
       "where not exists (select * from Orders where customerId = c.customerId)",
       R"(["b"])"},
      {"select customerId not in (select customerId from Orders) from customers", "[false,null]"},
      {"select id from Orders where total > (select avg(total) from Orders)", "[1]"},
      {"select (select max(id) from Orders o where o.customerId = c.customerId) from customers c "
       "group by 1",
       "[2,null]"},
      {"select max(n) / 4 from (select sum(total) + 0.5 n from Orders group by customerId) T",
       "[2.5]"},
  });
}

TEST_CASE("parameters are values, and never text") {
  const auto given =
      R"({"Min": 1, "ids": [1, 2, 3], "n": 1, "zip": 150, "s": "' or 1 --"})"_json.as_object();
  CHECK(values("select id from Orders where id>:Min and id in (:ids) limit :n offset :n", given) ==
        "[3]");
  CHECK(values("select ':n', :s, id::text from Orders where ship.zip = :zip", given) ==
        R"([":n","' or 1 --","1"])");
  CHECK_THAT(failure("select :absent"), Contains("JQ2006") && Contains(":absent"));
  CHECK(CODE_OF(run("select 1 limit :s", given)) == "JQ2001");
  CHECK(CODE_OF(compiled("select :b", {.externals = {{"a"}}})) == "JQ0005");
}

TEST_CASE("a registered function can be called") {
  operator_registry registry;
  registry.add_function("twiceOf", [](auto args) { return json::value(2 * args[0]->as_int64()); });
  const auto program = compiled("select twiceOf(21) as n", {.registry = &registry});
  CHECK(to_json(results_of(program, {})) == R"([{"n":42}])");
}

TEST_CASE("dates follow a zone's clock") {
  check_values({
      {"select date_trunc('day', '2027-03-14T23:30:00-05:00'), date_trunc('WEEK', '2027-01-01')",
       R"(["2027-03-15T00:00:00Z","2026-12-28T00:00:00Z"])"},
      {"select date_trunc('month', '2001/02/03 04:05'), date_trunc('hour', 5400000), date(null)",
       R"(["2001-02-01T00:00:00Z","1970-01-01T01:00:00Z",null])"},
      {"select date_trunc('day', '2027-03-15T03:59:00Z', 'America/New_York')",
       R"(["2027-03-14T05:00:00Z"])"},
      {"select date_trunc('hour', '2027-11-07T06:30:00Z', 'America/New_York')",
       R"(["2027-11-07T06:00:00Z"])"},
      {"select date_trunc('hour', '2027-01-01T00:00:00', 'Asia/Kolkata')",
       R"(["2026-12-31T23:30:00Z"])"},
      // That day's midnight was skipped.
      {"select date_trunc('day', '2018-11-04T12:00:00Z', 'America/Sao_Paulo')",
       R"(["2018-11-04T03:00:00Z"])"},
      {"select date('2027-03-01', 'America/Denver'), date('2027-03-01T01:00Z', 'America/' || "
       "'Denver')",
       R"(["2027-03-01","2027-02-28"])"},
      {"select extract(year from '2027-03-14'), date_part('dow', '2027-03-14'), "
       "date_part('hour', 0, 'Asia/Tokyo'), date_part('epoch', 1000, 'Asia/Tokyo')",
       "[2027,0,9,1]"},
  });
}

TEST_CASE("an error has the place and the remedy") {
  CHECK(failure("select 'é',\n  totl from Orders") ==
        R"(MR0004: Orders has no member "totl"; did you mean "total"? (at line 2, column 3))");
  CHECK(
      failure("select 1 from orders") ==
      R"(JD2004: there is no collection "orders"; did you mean "Orders"? (at line 1, column 15))");
  CHECK_THAT(failure("select 'é', desc from Orders"), Contains(R"("desc" (at line 1, column 13))"));
  CHECK_THAT(failure("select sum(k) from loose"),
             Contains("JQ2001") && Contains(R"("one")") && Contains("column 12"));

  using refusal = std::array<const char*, 3>;
  for (const auto& [sql, code, words] : std::initializer_list<refusal>{
           {"select customerid from Orders", "MR0004", R"("customerId"?)"},
           {"select ship.city from Orders", "MR0004", R"("City"?)"},
           {"select x.id from Orders o", "MR0004", "did you mean"},
           {R"(select id from Orders where "user" = "ann")", "MR0004", "single quotes"},
           {"select id", "MR0004", "add FROM"},
           {"select order from Orders", "MR0003", R"(quotes: "order")"},
           {"select id from Orders where order > 1", "MR0003", R"(quotes: "order")"},
           {"select id, group from Orders", "MR0003", R"(quotes: "group")"},
           {"select User from Orders", "MR0003", R"(quotes: "User")"},
           {"select 1 from user", "MR0003", R"(quotes: "user")"},
           {"select `id` from Orders", "MR0003", "double quotes"},
           {"select id year from Orders", "MR0003", "AS"},
           {"select id from", "MR0003", "ends too soon"},
           {"select from Orders", "MR0003", "at least one column"},
           {"select 'a", "MR0003", "never closed"},
           {"select 1 /* /* */ */", "MR0003", "comment"},
           {"select E'\\''", "MR0003", "prefix"},
           {"select $$a$$", "MR0003", ":min"},
           {"select ?", "MR0003", ":min"},
           {"select '\xff'", "MR0003", "UTF-8"},
           {"select 1; delete from Orders", "MR0003", "one statement"},
           {"delete from Orders", "MR0003", "SELECT"},
           {"select 1 union select 2", "MR0003", "UNION"},
           {"select * from (with a as (select 1) select 2) b", "MR0003", "WITH"},
           {"select * from (values (1)) b", "MR0003", "VALUES"},
           {"select 1 into t", "MR0003", "INTO"},
           {"select id from Orders for update", "MR0003", "FOR UPDATE"},
           {"select distinct on (id) id from Orders", "MR0003", "DISTINCT ON"},
           {"select sum(id) over () from Orders", "MR0003", "OVER"},
           {"select id from Orders group by rollup (id)", "MR0003", "ROLLUP"},
           {"select 1 from Orders right join loose on 1", "MR0003", "LEFT JOIN"},
           {"select 1 from Orders full join loose on 1", "MR0003", "FULL JOIN"},
           {"select 1 from Orders natural join loose", "MR0003", "USING"},
           {"select 1 from Orders, lateral (select 1) a", "MR0003", "LATERAL"},
           {"select 1 from unnest(:a)", "MR0003", "function in FROM"},
           {"select 1 from loose, loose", "MR0003", "alias"},
           {"select customerId from Orders, customers", "MR0003", "Orders.customerId"},
           {"select id, count(*) from Orders", "MR0003", "GROUP BY"},
           {"select * from loose group by k", "MR0003", "GROUP BY"},
           {"select distinct id from Orders order by qty", "MR0003", "DISTINCT"},
           {"select id from Orders where count(*) > 1", "MR0003", "HAVING"},
           {"select sum(max(id)) from Orders", "MR0003", "subquery"},
           {"select (select max(o.id)) from Orders o", "MR0003", "outer"},
           {"select id from Orders order by 2", "MR0003", "no column 2"},
           {"select (select 1, 2)", "MR0003", "one column"},
           {"select 1 < any(select 2)", "MR0003", "IN"},
           {"select cast('12abc' as integer)", "JQ2001", "12abc"},
           {"select tags[1:2] from Orders", "MR0003", "tags[0]"},
           {"select 'a' collate nocase", "MR0003", "lower"},
           {"select lenght('a')", "MR0003", R"("length"?)"},
           {"select substr('a')", "MR0003", "2 or 3"},
           {"select sum(*) from Orders", "MR0003", "1 argument"},
           {"select current_date", "MR0003", "parameter"},
           {"select top 5 id from Orders", "MR0003", "LIMIT"},
           {"select id from Orders limit 1, 2", "MR0003", "OFFSET"},
           {"select id, from Orders", "MR0003", "remove the comma"},
           {"select id from Orders order id", "MR0003", "add BY"},
           {"select [id] from Orders", "MR0003", "double quotes"},
           {"select 1 where 'a' glob 'a*'", "MR0003", "LIKE"},
           {"select 1 is 1", "MR0003", "DISTINCT FROM"},
           {"select 1 in :a", "MR0003", "IN (:list)"},
           {"select year(date) from Orders", "MR0003", "date_part"},
           {"select median(id) from Orders", "MR0003", "avg"},
           {"with a as (select 1) select 2", "MR0003", "subquery in FROM"},
           {"select 1e999", "MR0003", "range"},
           {"select date_trunc('eon', 0)", "MR0003", "'year'"},
           {"select date_trunc('day', 0, '/etc/passwd')", "MR0003", "IANA"},
           {"select date_trunc('day', 'soon')", "JQ2001", "2027-03-14"},
           {"select 1e308 * 10", "JQ2001", "too large"},
       }) {
    CAPTURE(sql);
    CHECK_THAT(failure(sql), Catch::StartsWith(code) && Contains(words) && Contains("(at line 1"));
  }
}

TEST_CASE("size and nesting are bounded") {
  for (const auto& sql : {
           "select 1" + repeated("+1", 100'000),
           "select 1" + repeated("+1", 1999),
           "select " + repeated("not ", 1999) + "1",
           "select " + repeated("(", 5000) + "1" + repeated(")", 5000),
           "select " + repeated("case when 1 then ", 1999) + "1" + repeated(" end", 1999),
           "select 1" + repeated(" union select 1", 10'000),
           "select 1 from loose" + repeated(" cross join loose", 10'000),
           "select 1" + repeated(" isnull", 30'000),
           "select k" + repeated(".k", 100'000) + " from loose",
           "select " + repeated("(", 40) + "1" + repeated(" between 1 and 2)", 40),
           "select 1" + repeated(",1", 100'000),
           "select '" + repeated("a", 300'000) + "'",
       }) {
    CAPTURE(sql.substr(0, 40));
    CHECK(CODE_OF(compiled(sql)) == "JQ0011");
  }
  CHECK(values("select 1 in (0" + repeated(", -2", 20'000) + ", 1)") == "[true]");
  CHECK(values("select 1" + repeated(" and 1 = 1", 1000)) == "[true]");
  CHECK(CODE_OF(compiled("select 1 + (2 + (3 + 4))", {.limits = {.depth = 3}})) == "JQ0011");
}

TEST_CASE("the tree has the forms that planners look for") {
  const auto program = compiled(
      "select id from Orders o join customers c on o.customerId = c.customerId "
      "where qty between 1 and 5 and id in (1, :x) order by id limit 3");
  const auto& window = *program.root->as<query::call>();
  REQUIRE(window.op == &query::builtin("$subsequence"));
  std::vector<const query::operator_def*> conjuncts;
  for (const auto& each : window.args[0]->as<query::phrase>()->where->as<query::call>()->args) {
    conjuncts.push_back(each->as<query::call>()->op);
    CHECK(each->as<query::call>()->args[0]->as<query::path>()->singular);
  }
  CHECK(conjuncts ==
        std::vector{&select::equal, &select::at_least, &select::at_most, &select::in_fixed});
}

TEST_CASE("a view that has kept history since format 1 has the aggregates that it had then") {
  const auto program = compiled(
      "select min(date(date)), max(date_trunc('day', date)), max(date_part('year', date)) from "
      "Orders",
      {.times_as_text = true});
  CHECK(program.root->as<query::phrase>()->group->aggregates.size() == 3);
  query::value_source input{documents()};
  CHECK(to_json(results_of(program, {.input = &input}).at(0).as_object().begin()->value()) ==
        R"("2027-03-14")");
}

TEST_CASE("SQL is told from a document by its first word") {
  CHECK(is_select(" -- top five\nSeLeCt*from t"));
  CHECK_FALSE(is_select("selection"));
  CHECK_FALSE(is_select("$.select"));
  CHECK_FALSE(is_select(""));
  // Taken as a document, such a string would be its own result.
  for (const auto* sql :
       {"select 1", "WITH a AS (SELECT 1) SELECT 2", "delete from t", "(select 1)"})
    CHECK(is_sql_statement(sql));
  for (const auto* text : {"delete", "(1)", "$.with a", ""}) CHECK_FALSE(is_sql_statement(text));
}
