#include <random>

#include "millrace/millrace.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

const auto model = R"({"$model": "0.1", "collections": {
  "a": {"key": "/id", "schema": {"properties": {"id": {"type": "integer"}, "k": {}, "x": {},
                                                "at": {"format": "date-time"}}}},
  "b": {"key": null, "identity": "integer", "schema": {"type": "object"}}}})"_json;

store with_view(const char* sql, options settings = {}) {
  settings.views["v"] = {.query = sql, .incremental = true};
  return store::open(model, settings);
}

json::value row(int id, const json::value& k, const json::value& x) {
  return {{"id", id}, {"k", k}, {"x", x}};
}

TEST_CASE("views of many rows equal their queries, from a backfill and through changes") {
  const auto* sql = GENERATE(
      "select id, rank() over (order by x desc) as place from a where id % 3 = 0",
      "select id, lag(x, 2) over w as before, sum(x) over (w rows between 1 preceding and 2 "
      "following) as near from a window w as (partition by k % 2 order by x)",
      "select * from (select id, dense_rank() over (partition by k order by x / 100) as place "
      "from a) t where place < 3",
      "select distinct on (k) k, id from a order by k, x desc",
      "select k, percentile_cont(0.95) within group (order by x) as p95, "
      "count(distinct x) as kinds, (array_agg(id))[7] as seventh from a group by k",
      "select count(*) as n, sum(id) as ids from a where x > (select avg(x) from a)",
      "select bands.n, count(a.id) as within from generate_series(0, 9) as bands(n) left join a "
      "on a.x between bands.n * 100 and bands.n * 100 + 49 group by 1",
      "select x from a where k = 1 except all select x from a where k = 2 order by 1 offset 5",
      "with twice as (select id, x from a, generate_series(1, 2)) "
      "select * from twice order by x, id limit 20 offset 3000");
  CAPTURE(sql);
  const temp_dir folder;
  std::mt19937 random{3};
  const auto some_row = [&](int id) { return row(id, random() % 5, random() % 1000); };
  auto db = store::open(model, {.path = folder / "a.db"});
  db.transaction([&] {
    for (int id = 0; id < 6000; ++id) db.collection("a").insert(some_row(id));
  });
  db.close();
  db = with_view(sql, {.path = folder / "a.db"});
  for (const int changes : {0, 1, 3, 1500}) {
    db.transaction([&] {
      for (int i = 0; i < changes; ++i) {
        db.collection("a").put(some_row(static_cast<int>(random() % 7000)));
        db.collection("a").remove(random() % 7000);
      }
    });
    REQUIRE(json_equal(db.view("v").rows(), db.query(sql).to_array()));
  }
  CHECK_THAT(db.check().problems, Catch::Equals(std::vector<std::string>{}));
}

TEST_CASE("a view's collection keeps each row of a write that is stored in pieces") {
  const auto db =
      with_view("select id, k, x, row_number() over (partition by k order by id) from a");
  for (const auto* partition : {"b", "a"}) {
    db.transaction([&] {
      for (int id = 0; id < 20'000; ++id)
        db.collection("a").put(row(id, partition, std::string(300, 'x').c_str()));
    });
    CHECK(db.query("select count(*) as n from v").next()->at("n") == 20'000);
  }
}

TEST_CASE("groups whose keys differ beyond a double's digits are two rows") {
  const auto db = with_view("select 1 + id * 1e-20 as k, median(id) from a group by 1");
  for (const int id : {1, 2}) db.collection("a").put(row(id, 0, 0));
  CHECK(db.query("select * from v").to_array().size() == 2);
}

TEST_CASE("a view fails while a document makes it, and then heals") {
  const auto* sql =
      GENERATE("select x::integer as x from a union all select 0",
               "select k, sum(x), median(k) from a group by rollup (k)", "select median(x) from a",
               "select sum(x) over (order by id rows 1 preceding) from a",
               "select a.id from a full join a c on a.id = c.id and a.x + c.x > 0",
               "select a.id from a full join a c on a.x + 1 = c.id");
  CAPTURE(sql);
  const auto db = with_view(sql);
  const auto a = db.collection("a");
  for (int id = 1; id < 20; ++id) a.put(row(id, 1, id));
  CHECK_FALSE(db.view("v").rows().empty());
  for (int id = 1; id < 20; ++id) a.put(row(id, 1, "many"));
  CHECK_THAT(error_of([&] { db.view("v").rows(); }).what(), Contains("JQ2001") && Contains("many"));
  for (int id = 1; id < 20; ++id) {
    a.put(row(id, 1, 2 * id));
    if (id < 10) CHECK(CODE_OF(db.query("select * from v")) == "JQ2001");
  }
  CHECK(db.view("v").rows().size() == db.query(sql).to_array().size());
  CHECK_THAT(db.check().problems, Catch::Equals(std::vector<std::string>{}));
}

TEST_CASE("a row keeps its document's key, and only rows that change are logged") {
  const auto db = with_view(
      "select _key as id, n, (select max(x) from a) as most from b order by n desc limit 2");
  for (const int n : {5, 7, 6}) db.collection("b").insert({{"n", n}});
  CHECK(db.query("select _key from v order by 1").to_array() ==
        R"([{"_key": 2}, {"_key": 3}])"_json);
  const auto start = db.position();
  db.collection("b").increment(3, "/n", 4);
  CHECK(db.view("v").rows().at(0).at("n") == 10);
  CHECK(db.position() == start + 2);
  CHECK(db.collection("v").get(3) == R"({"id": 3, "n": 10, "most": null})"_json);
}

TEST_CASE("a view's times are times to the queries and the views above it") {
  const auto db = store::open(
      model,
      {.views = {{"plain", {"select id, at from a"}},
                 {"merged", {"select * from plain union select * from plain where id > 9"}},
                 {"latest", {"with plain as (select * from merged) select max(at) from plain"}}}});
  db.collection("a").put({{"id", 1}, {"at", "2026-03-01T09:00:00+09:00"}});
  db.collection("a").put({{"id", 2}, {"at", "2026-03-01T01:00:00Z"}});
  CHECK(db.query("select id from plain order by at").next()->at("id") == 1);
  CHECK(db.view("latest").rows() == R"x([{"max(at)": "2026-03-01T01:00:00Z"}])x"_json);
}

TEST_CASE("an array that SQL makes starts at 1 in a view, as in a query") {
  const auto db = with_view(
      GENERATE("select (string_to_array(x, ','))[1] as first from a",
               "select parts[1] as first from (select string_to_array(x, ',') as parts from a) t"));
  db.collection("a").put(row(1, 0, "p,q"));
  CHECK(db.view("v").rows() == R"([{"first": "p"}])"_json);
}

TEST_CASE("what a circuit cannot keep is refused, with what would work") {
  const auto refusal = [](const view_definition& view) -> std::string {
    return error_of([&] { store::open(model, {.views = {{"v", view}}}); }).what();
  };
  CHECK_THAT(refusal({"with recursive r as (select 1 union select 2 from r) select * from r"}),
             Contains("MR0003") && Contains("recur in a query"));
  CHECK_THAT(refusal({"values (:x)"}), Contains("JQ0005"));
  CHECK_THAT(refusal({"select median(x) from a limit (select 1)"}), Contains("row_number"));
  CHECK_THAT(refusal({.query = "select median(x) from a", .on_error = on_error::skip}),
             Contains("JD0051") && Contains("a view over it"));
}

TEST_CASE("a live query takes any SELECT that does not read the clock") {
  const auto db = store::open(model, {.capture = true});
  const live_query chain{
      .query =
          "with recursive up as (select id, k from a where id = :start union "
          "select a.id, a.k from a join up on a.id = up.k) select count(*) as n from up",
      .externals = {{"start", 1}}};
  const auto watcher = db.watch({chain});
  json::array rows;
  watcher.next().get().updates.front().apply_to(rows);
  db.apply({op::put{"a", row(1, 2, 0)}, op::put{"a", row(2, 1, 0)}});
  watcher.next().get().updates.front().apply_to(rows);
  CHECK(rows == R"([{"n": 2}])"_json);
  CHECK(db.explain_live(chain).at("mode") == "rerun");
  CHECK(CODE_OF(db.watch({{.query = chain.query}})) == "JQ2006");
  CHECK_THAT(
      error_of([&] { return db.watch({{.query = "select id from a where at < now()"}}); }).what(),
      Contains("watch a view") && Contains("column 29"));
}

}  // namespace
}  // namespace millrace::test
