#include <random>

#include "millrace/simulation.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

const auto model = R"({"$model": "0.1", "collections": {
  "devices": {"key": "/id", "schema": {"properties": {"id": {"type": "integer"}}}},
  "beats": {"key": "/id", "schema": {"properties": {"id": {"type": "integer"},
    "device": {"type": "integer"}, "at": {"type": "string", "format": "date-time"}}}}}})"_json;

constexpr auto silent =
    "select id from devices d where not exists (select 1 from beats b where b.device = d.id "
    "and b.at > now() - interval '5 minutes')";

struct clocked_store {
  temp_dir folder;
  simulation sim{1};
  options settings{.path = folder / "a.db"};

  store open(const char* sql) {
    settings.views["v"] = {.query = sql, .incremental = true};
    return sim.open(model, settings);
  }

  static json::value beat(const store& db, int id, int device, std::chrono::seconds from_now) {
    const query_options given{.externals = {{"seconds", from_now.count()}}};
    const auto row = db.query("select now() + :seconds * interval '1 second' as at", given).next();
    return {{"id", id}, {"device", device}, {"at", row->at("at")}};
  }
};

TEST_CASE_METHOD(clocked_store, "a view that reads the clock equals its query as time passes") {
  const auto* sql = GENERATE(values<const char*>(
      {"select id from beats where at > now() - interval '1 hour' order by id",
       "select id from beats where at between now() - interval '1 hour' and now() order by id",
       "select id, now() - at >= interval '30 minutes' as old from beats order by id",
       "select count(*) as n from beats where date(at) = current_date",
       "select count(*) as n from beats where date(at, 'Asia/Tokyo') <> date(now(), 'Asia/Tokyo')",
       "select device, count(*) filter (where at < date_trunc('hour', now())) as n from beats "
       "group by device",
       "select id from beats where extract(epoch from at) * 2 > 2 * extract(epoch from now()) "
       "or device = 0 order by at desc, id limit 3",
       "select d.id, count(b.id) as n from devices d left join beats b on b.device = d.id "
       "and b.at <= now() group by d.id",
       "select a.id, b.id as other from beats a join beats b on a.device = b.device "
       "and a.at + (b.id * interval '1 minute') > now() order by 1, 2",
       "select count(*) as n from beats where at > current_date - interval '1 month'", silent}));
  CAPTURE(sql);
  if (GENERATE(false, true)) settings.path.clear();
  auto db = open(sql);
  std::mt19937 random{7};
  const auto below = [&](unsigned bound) { return static_cast<int>(random() % bound); };
  for (int id = 0; id < 3; ++id) db.collection("devices").insert({{"id", id}});
  std::set<std::string> answers;
  for (int round = 0; round < 60; ++round) {
    if (below(4) == 0)
      db.collection("beats").remove(below(12));
    else if (below(3) > 0)
      db.collection("beats").put(beat(db, below(12), below(3), (below(40) - 30) * 150s));
    sim.jump_clock(below(10) == 0 ? 9h : below(5) * 150s);
    if (round % 20 == 19 && !settings.path.empty()) {
      db.close();
      sim.jump_clock(10min);
      db = open(sql);
    }
    const auto fresh = to_json(db.query(sql).to_array());
    REQUIRE(to_json(db.view("v").rows()) == fresh);
    answers.insert(fresh);
  }
  CHECK(answers.size() > 2);
  CHECK_THAT(db.check().problems, Catch::Equals(std::vector<std::string>{}));
}

TEST_CASE_METHOD(clocked_store, "a row turns at its millisecond, for a query over the view too") {
  const auto db = open("select id from beats where at > now() - interval '1 minute'");
  db.collection("beats").put(beat(db, 1, 1, 0s));
  sim.jump_clock(59'999ms);
  CHECK(db.query("select id from v").to_array().size() == 1);
  sim.jump_clock(1ms);
  CHECK(db.view("v").read({.stale = true}).rows.to_array().size() == 1);
  CHECK(db.query("select v.id from v, beats").to_array().empty());

  INFO("and does not come back if the clock does");
  sim.jump_clock(-1s);
  db.collection("beats").put(beat(db, 2, 1, 0s));
  CHECK(db.view("v").rows() == R"([{"id": 2}])"_json);
}

TEST_CASE_METHOD(clocked_store, "time alone changes a view, once, and its watchers hear of it") {
  const auto db = open(silent);
  const auto other = open(silent);
  db.apply({op::put{"devices", {{"id", 1}}}, op::put{"beats", beat(db, 1, 1, 0s)}});
  CHECK(db.view("v").rows().empty());
  const auto watcher = db.watch({{.query = "select id from v"}});
  json::array rows;
  watcher.next().get().updates.front().apply_to(rows);
  const auto start = db.position();

  sim.advance(4min + 59s);
  CHECK(db.position() == start);
  sim.advance(2s);
  CHECK(db.position() == start + 1);
  watcher.next().get().updates.front().apply_to(rows);
  CHECK(rows == R"([{"id": 1}])"_json);
  CHECK_THAT(other.check().problems, Catch::Equals(std::vector<std::string>{}));
}

TEST_CASE_METHOD(clocked_store, "a comparison with the clock fails only where it is made") {
  const auto db = open(
      "select id from beats where case when device = 1 then (id || '')::timestamptz < now() end");
  db.collection("beats").put({{"id", 7}, {"device", 2}});
  CHECK(db.view("v").rows().empty());
  db.collection("beats").put({{"id", 7}, {"device", 1}});
  CHECK(CODE_OF(db.view("v").rows()) == "JQ2001");
  db.collection("beats").remove(7);
  CHECK(db.view("v").rows().empty());
}

TEST_CASE_METHOD(clocked_store, "a read-only store says that a view is behind the clock") {
  auto db = open(silent);
  db.apply({op::put{"devices", {{"id", 1}}}, op::put{"beats", beat(db, 1, 1, 0s)}});
  db.close();
  settings.read_only = true;
  db = open(silent);
  CHECK(db.view("v").rows().empty());
  sim.jump_clock(5min);
  CHECK_THAT(error_of([&] { db.view("v").rows(); }).what(), Contains("behind the clock"));
}

TEST_CASE_METHOD(clocked_store, "a reading of the clock that a view cannot follow is refused") {
  const auto [sql, remedy] = GENERATE(table<const char*, const char*>({
      {"select id, now() - at as age from beats", "in a query over the view"},
      {"select id from beats where age(at) > interval '1 day'", "compare it first"},
      {"select id from beats where extract(hour from now()) = device", "round it"},
      {"select id from beats where at > now() - interval '1 month'", "so many days"},
      {"select id from beats where now() - interval '1 hour' < date_trunc('hour', now())",
       "one side"},
      {"select d.id from devices d left join beats b on b.at + d.id * interval '1 hour' > now()",
       "one table's row"},
  }));
  const auto refusal = error_of([&, sql = sql] { open(sql); });
  CHECK(refusal.id() == "MR0003");
  CHECK_THAT(refusal.what(), Contains(remedy) && Contains("line 1, column"));
}

}  // namespace
}  // namespace millrace::test
