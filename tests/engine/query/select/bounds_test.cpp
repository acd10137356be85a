// Profiles and timeouts bind every construct of SQL.
#include "tests/engine/query/select/ledger.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

constexpr std::array constructs{
    "select count(*) from bills",
    "select sum(total), max(note) from bills",
    "with b as (select who, total from bills) select count(*), (select sum(total) from b) from b",
    "with recursive t(id) as (select 0 union select p.id from people p join t on p.boss = t.id) "
    "select count(*), sum(id) from t",
    "select count(*) from (select id from people union all select id from bills) u",
    "select id from people intersect select who from bills order by 1",
    "select who from bills except select id from people order by 1",
    "select sum(l.id) from people p, "
    "lateral (select id from bills where who = p.id order by id desc limit 2) l",
    "select count(*), count(b.id) from bills b right join people p on b.who = p.id",
    "select count(*), count(b.id), count(p.id) from bills b full join people p on b.who = p.id",
    "select count(*) from people p join bills b on b.who = p.id where p.id = 7",
    "select sum((select count(*) from bills where who = p.id)) from people p",
    "select count(*) from bills where who not in (select id from people)",
    "select count(*) from bills b where exists (select 1 from people where id = b.who)",
    "select count(*) from people where id > all (select who from bills where id < 3)",
    "select count(*) from people p join people q on q.id = (select min(who) from bills "
    "where id > p.id)",
    "select who from bills group by who having count(*) > (select count(*) / 40 from people) "
    "order by (select name from people where id = who), who",
    "select id from bills order by id limit (select count(*) from people where id < 9)",
    "values ((select count(*) from people)), ((select max(id) from bills))",
    "select array(select id from people where id < 9 order by id)",
    "select id, rank() over (order by id), count(*) over () from people order by id",
    "select distinct on (who) id from bills order by who, id desc",
    "select tenant, count(*) from bills group by rollup (tenant) order by 1",
    "select tag, count(*) from bills, unnest(tags) tag group by 1 order by 1",
    "select count(p.id) from generate_series(0, 20) n left join people p on p.id = n",
    // A hidden row must not even cause an error.
    "select count(*) from bills where cast(case when tenant = 'b' then note end as integer) = 1",
};

TEST_CASE("a tenant sees what it would in a store of its own") {
  const auto tenant =
      parse_profile(R"({"predicates": {"people": "tenant = 'a'", "bills": "tenant = 'a'"}})"_json);
  const bool binds_store = GENERATE(false, true);
  const temp_dir folder;
  const auto shared = store::open(ledger_model(), {.path = folder / "a.db", .capture = true});
  fill_ledger(shared, 3000);
  const auto restricted = store::open(ledger_model(), {.path = folder / "a.db", .profile = tenant});
  const auto own = store::open(ledger_model());
  fill_ledger(own, 3000, "a");
  for (const std::string_view sql : constructs) {
    CAPTURE(sql);
    const auto expected = answer(own, sql);
    // These runs also leave every tenant's rows in the column cache.
    if (sql != constructs.back())
      for (int run = 0; run < 3; ++run) CHECK(answer(shared, sql) != expected);
    for (int run = 0; run < 3; ++run)
      CHECK((binds_store ? answer(restricted, sql) : answer(shared, sql, {.profile = tenant})) ==
            expected);
  }
  const auto plan = shared.explain(constructs[1], {.profile = tenant});
  CHECK(total_of(plan.at("plan"), "estimatedRows") == 0);
}

TEST_CASE("a collection that a profile does not list is refused wherever it is named") {
  const auto db = store::open(ledger_model());
  const query_options only_people{.profile = parse_profile(R"({"collections": ["people"]})"_json)};
  for (const std::string_view sql : constructs) {
    CAPTURE(sql);
    if (sql.find("bills") != std::string_view::npos)
      CHECK(CODE_OF(answer(db, sql, only_people)) == "JD0011");
  }
}

TEST_CASE("a query that makes rows without end is stopped") {
  const std::string_view sql = GENERATE(
      "with recursive t(n) as (select 1 union all select n + 1 from t) select count(*) from t",
      "with recursive t(n) as (select 1 union select n + 1 from t) select max(n) from t",
      "select count(*) from generate_series(1, 1000000000000)",
      "select count(*) from generate_series(timestamp '1000-01-01', timestamp '9000-01-01', "
      "interval '1 second')",
      "select count(*) from generate_series(1, 100000) a, generate_series(1, 100000) b "
      "where a + b < 0");
  CAPTURE(sql);
  const auto db = store::open(ledger_model());
  CHECK(CODE_OF(answer(db, sql, {.timeout = 20ms})) == "MR2011");
  CHECK(CODE_OF(answer(db, sql, {.profile = profile{.steps = 5000, .timeout = 1h}})) == "JQ2009");
  CHECK(answer(db, "select 1") == "[1]");
}

TEST_CASE("a profile bounds what a recursion or a series returns and holds") {
  const auto db = store::open(ledger_model());
  const query_options small{.profile = profile{.result_items = 100, .memory_bytes = 1 << 20}};
  const std::string counting = "with recursive t(n) as (select 1 union all select n + 1 from t) ";
  CHECK(answer(db, counting + "select n from t limit 3", small) == "[1,2,3]");
  CHECK(CODE_OF(answer(db, counting + "select n from t", small)) == "JQ2009");
  CHECK(CODE_OF(answer(db, "select generate_series(1, 101)", small)) == "JQ2009");
  CHECK(CODE_OF(answer(db,
                       "with recursive t(s) as (select 'a' union all select s || s from t) "
                       "select max(length(s)) from t",
                       small)) == "JQ2009");
}

}  // namespace
}  // namespace millrace::test
