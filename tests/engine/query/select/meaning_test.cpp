// Numbers, times and text mean what the user wrote, in a query and in a view alike.
#include "tests/engine/query/select/ledger.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

store three_bills(const options& settings = {}) {
  auto db = store::open(ledger_model(), settings);
  const auto bills = R"([
    {"id": 1, "total": 1.10, "at": "2025-03-01T05:00:00.250Z", "note": "ab"},
    {"id": 2, "total": 2.20, "at": "2025-03-01T05:00:00Z", "note": "malmö"},
    {"id": 3, "total": -3.30, "at": "2025-03-01T09:00:00+09:00", "note": "Örebro"}])"_json;
  for (const auto& bill : bills.as_array()) db.collection("bills").insert(bill);
  return db;
}

TEST_CASE("money is exact, times are instants, and text is Unicode") {
  using example = std::pair<const char*, const char*>;
  for (const auto& [sql, expected] : std::initializer_list<example>{
           {"select round(809 * 0.015, 2) from bills where id = 1", "[12.14]"},
           {"select sum(total), avg(total) from bills", "[0,0]"},
           {"select total * 3 from bills where id = 1", "[3.3]"},
           {"select 0.07 <= 0.06 + 0.01, total + 2.2 = 3.3 from bills where id = 1", "[true,true]"},
           {"select 7::numeric / 2, 1.23456::numeric(10, 2) from bills where id = 1", "[3.5,1.23]"},
           {"select id from bills order by at", "[3,2,1]"},
           {"select at from bills where at = '2025-03-01T00:00:00Z'",
            R"(["2025-03-01T09:00:00+09:00"])"},
           {"select min(at), max(at) from bills",
            R"(["2025-03-01T00:00:00Z","2025-03-01T05:00:00.25Z"])"},
           {"select '2025-03-01' >= date_trunc('month', '2025-03-10') from bills where id = 1",
            "[true]"},
           {"select date('2025-01-01 01:15:00+02') from bills where id = 1", R"(["2024-12-31"])"},
           {"select upper(note) from bills where id = 2", R"(["MALMÖ"])"},
           {"select id from bills where note ilike 'öre%'", "[3]"},
           {"select id from bills where note == 'a' || 'b'", "[1]"},
           {"select count(*) from bills where extract(year from at) = '2025' having count(*) > '2'",
            "[3]"},
           {"select id from bills where total * 100 < '200' and id + 0 in ('1', '2')", "[1]"},
           {"select id from bills where to_char(at, 'HH24') < 1", "[3]"},
           {"select id from bills where to_char(at, 'HH24') in (0, 1)", "[3]"},
           {"select to_json(true) #>> '{}' = true, '{\"n\": 3}'::jsonb ->> 'n' > 20",
            "[true,false]"},
           {"select nullif(0, '0'), greatest(5, '3'), coalesce(null + 1, '007')",
            R"([null,5,"007"])"},
           {"select coalesce(json_agg(id), '[]'), coalesce(array_agg(id), '{1}'), "
            "coalesce(sum(total), '0') from bills where id < 0",
            "[[],[1],0]"},
           {"select array[1, 2] = '{1,2}', array[1, 2] @> '{1}'", "[true,true]"},
           {"select count(*) / sum(count(*)) over () from bills where id < 3 group by id",
            "[0.5,0.5]"},
           {"select regexp_replace('Malmö 1', '[^[:alpha:][:digit:]]', '', 'g')", R"(["Malmö1"])"},
           {"select '2025-03-09 12:00' at time zone 'America/New_York'",
            R"(["2025-03-09T08:00:00Z"])"},
       }) {
    CAPTURE(sql);
    const auto db = three_bills({.views = {{"v", {sql}}}});
    CHECK(answer(db, sql) == expected);
    CHECK(values_in(db.view("v").rows()) == expected);
  }
}

TEST_CASE("a value that would be misread is an error") {
  using example = std::pair<const char*, const char*>;
  for (const auto& [sql, words] : std::initializer_list<example>{
           {"select cast('12,500.00' as real) from bills", "12,500.00"},
           {"select cast(note as integer) from bills", "JQ2001"},
           {"select id from bills where at > 2025-03-01", "in quotes"},
           {"select 20250301::date", "in quotes"},
           {"select 1 from tumble(bills, at, '1 month')", "date_trunc"},
           {"select date(1741600000) from bills", "to_timestamp"},
           {"select date(1741600000 + id) from bills", "to_timestamp"},
       }) {
    CAPTURE(sql);
    const options settings{.views = {{"v", {sql}}}};
    CHECK_THAT(error_of([&, sql = sql] { answer(three_bills(), sql); }).what(), Contains(words));
    CHECK_THAT(error_of([&] { three_bills(settings).view("v").rows(); }).what(), Contains(words));
  }
}

TEST_CASE("an increment is decimal") {
  const auto db = three_bills();
  CHECK(db.collection("bills").increment(1, "/total", 2.20).at("total") == 3.3);
  CHECK(db.collection("bills").increment(1, "/total", -3.30).at("total") == 0);
}

TEST_CASE("a test that is grouped can be repeated within a larger one") {
  CHECK(answer(three_bills(),
               "select id between 2 and 3 and true, count(*) from bills "
               "group by id between 2 and 3 having id between 2 and 3") == "[true,2]");
}

TEST_CASE("a view is rebuilt when a member becomes a time") {
  const temp_dir folder;
  const options settings{.path = folder / "a.db",
                         .views = {{"v", {"select id from bills order by at"}}}};
  auto as_text = ledger_model();
  as_text.at_pointer("/collections/bills/schema/properties/at").as_object().erase("format");
  {
    const auto db = store::open(as_text, settings);
    db.collection("bills").insert({{"id", 1}, {"at", "2025-03-01T05:00:00Z"}});
    db.collection("bills").insert({{"id", 2}, {"at", "2025-03-01T09:00:00+09:00"}});
    CHECK(values_in(db.view("v").rows()) == "[1,2]");
  }
  migrate(ledger_model(), settings);
  CHECK(values_in(store::open(ledger_model(), settings).view("v").rows()) == "[2,1]");
}

TEST_CASE("SQL that is not supported is refused at its place, with an alternative") {
  const auto db = three_bills();
  using refusal = std::pair<const char*, const char*>;
  for (const auto& [sql, remedy] : std::initializer_list<refusal>{
           {"select tags[1:2] from bills", "unnest"},
           {"select 1 from bills tablesample system (1)", "LIMIT"},
           {"select 1 from main.bills", "collection alone"},
           {"select 1 into copy", "view"},
           {"select id from bills for update", "transaction"},
           {"select id from bills order by id using <", "ASC or DESC"},
           {"select note collate nocase from bills", "lower"},
           {"select id::money from bills", "NUMERIC"},
           {"select count(distinct who) over () from bills", "subquery"},
           {"select sum(id) over (rows id preceding) from bills", "constant"},
           {"select 1 from bills b right join lateral (select b.id) l on true", "LEFT JOIN"},
           {"select 1 from bills b full join people p on exists (select 1 where b.id = p.id)",
            "UNION ALL"},
           {"with gone as (delete from bills returning id) select 1", "SELECT"},
           {"with recursive t(n) as (select 1 union all select (select n from t)) select n from t",
            "FROM"},
       }) {
    CAPTURE(sql);
    const auto failure = error_of([&, text = fmt::format("\n{}", sql)] { answer(db, text); });
    CHECK_THAT(failure.what(),
               Catch::StartsWith("MR0003") && Contains(remedy) && Contains("(at line 2, column"));
  }
}

}  // namespace
}  // namespace millrace::test
