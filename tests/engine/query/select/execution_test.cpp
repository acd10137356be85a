// How a SELECT is run does not change its answer, and `explain` tells how it was.
#include <algorithm>

#include "tests/engine/query/select/ledger.hpp"

namespace millrace::test {
namespace {

store filled_ledger(int bills) {
  auto db = store::open(ledger_model());
  fill_ledger(db, bills);
  return db;
}

TEST_CASE("groups, sorts and joins that spill give the same answers") {
  const auto db = filled_ledger(5000);
  const query_options cramped{.spill_bytes = 8 << 10};
  for (const std::string_view sql : {
           "select id, note, tags from bills order by note desc, total, id",
           "select id from bills order by total",
           "select id from bills order by note, id limit 3000 offset 1000",
           "select id % 2500, count(*), sum(total), min(note), count(distinct who) from bills "
           "group by 1 order by 1",
           "select id % 2500, string_agg(note, ',' order by id), median(total) from bills "
           "group by 1 order by 1",
           "select distinct note, who from bills order by 1, 2",
           "select id, sum(total) over (partition by who order by id) from bills order by id",
           "select count(*), sum(a.id * b.total) from bills a join bills b on a.note = b.note",
           "select count(*), count(b.id) from bills a left join bills b "
           "on a.note = b.note and a.total < b.total",
           "select count(*), count(a.id), count(b.id) from bills a full join bills b "
           "on a.id + 2000 = b.id + 0",
           "select sum(id) from bills a where not exists "
           "(select 1 from bills b where b.note = a.note and b.total > a.total)",
           "select count(*) from (select note, id from bills except select note, who from bills) e",
       }) {
    CAPTURE(sql);
    CHECK(measured(db, sql, "spilledBytes") == 0);
    CHECK(measured(db, sql, "spilledBytes", cramped) > 0);
    CHECK((answer(db, sql, cramped) == answer(db, sql)));
  }
}

TEST_CASE("the order in which tables are written does not change the work") {
  const auto db = filled_ledger(5000);
  std::array<std::string_view, 3> tables{"bills b", "people boss", "people p"};
  std::set<std::string> answers;
  do {
    const auto sql = fmt::format(
        "select count(*), sum(total) from {} "
        "where b.who = p.id and p.boss = boss.id and boss.name = 'person 7'",
        fmt::join(tables, ", "));
    CAPTURE(sql);
    answers.insert(answer(db, sql));
    // One boss has three people, who have ten bills each.
    CHECK(measured(db, sql, "rows") < 100);
    CHECK(db.explain(json::value(sql)).at("indexes") == json::array{"bills_who"});
  } while (std::ranges::next_permutation(tables).found);
  CHECK(answers.size() == 1);
}

TEST_CASE("explain runs a SELECT only to analyze it") {
  const auto db = filled_ledger(100);
  const auto* sql = "select tenant, count(*) from bills where id < 30 group by 1";
  const auto planned = db.explain(sql);
  CHECK_THAT(to_json(planned.at("tree")), Catch::Contains("scan") && Catch::Contains("aggregate"));
  CHECK_FALSE(planned.at("plan").as_object().contains("rows"));

  const auto analyzed = db.explain(sql, {.analyze = true});
  const auto* step = &analyzed.at("plan");
  CHECK(step->at("rows") == 2);
  CHECK(step->at("milliseconds").is_number());
  while (!step->at("inputs").as_array().empty()) step = &step->at("inputs").at(0);
  CHECK(step->at("operator") == "scan");
  CHECK(step->at("rows") == 30);

  const auto* failing = "select cast(note as integer) from bills";
  CHECK_NOTHROW(db.explain(failing));
  CHECK(CODE_OF(db.explain(failing, {.analyze = true})) == "JQ2001");
  CHECK(CODE_OF(db.explain("$.bills[*]", {.analyze = true})) == "MR2003");
}

}  // namespace
}  // namespace millrace::test
