#include <thread>

#include "millrace/simulation.hpp"
#include "tests/support/blog.hpp"
#include "tests/support/random_view.hpp"
#include "tests/support/shop.hpp"
#include "tests/support/view_cases.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

/// A watcher, and a client's copy of each query's rows.
struct client {
  watcher source;
  std::map<std::string, json::array> rows;
  std::map<std::string, std::string> failures;
  std::vector<live_event> events;  // Of the last `sync`.

  void apply(const live_event& event) {
    for (const auto& update : event.updates) {
      failures[update.id] = update.failure ? update.failure->id() : "";
      if (!update.failure) update.apply_to(rows[update.id]);
    }
  }

  const json::array& sync(const std::string& id = "") {
    events.clear();
    source.catch_up().get();
    while (auto event = source.poll()) apply(events.emplace_back(*std::move(event)));
    return rows[id];
  }

  json::array patch() {
    sync();
    REQUIRE(events.size() == 1);
    REQUIRE(events[0].updates.at(0).patch);
    return *events[0].updates[0].patch;
  }
};

store open_shop(options settings = {}) {
  settings.capture = true;
  return store::open(shop_model(), settings);
}

client watch(const store& db, const json::value& query, const live_options& options = {}) {
  client made{db.watch({{.query = query}}, options)};
  made.sync();
  return made;
}

// Generated live queries against stored views of the same queries, which another test compares with
// the evaluator, since a fresh query lists its groups in another order.
int compare_live(std::uint64_t seed, std::map<std::string, int>& modes) {
  random_view random{seed};
  const simulation sim{seed};
  options settings{.views = {{"base", {"SELECT k, count(*) AS j, max(x) AS x FROM a GROUP BY k"}}}};
  std::vector<live_query> queries;
  for (const std::string name : {"v0", "v1", "v2", "v3", "v4"}) {
    const bool reads_view = seed % 4 == 0 && name == "v0";
    queries.push_back({name, random.query({reads_view ? "base" : "a", "b", "c"})});
    settings.views[name] = {queries.back().query};
  }
  settings.capture = true;
  const auto db = sim.open(random_view::model(), settings);
  std::vector<client> clients;
  int compared = 0;
  for (int commit = 0; commit < 20; ++commit) {
    db.apply(random.writes(commit == 0 ? 16 : 1 + random.below(4)));
    if (commit == 0 || commit == 10) clients.push_back({db.watch(queries)});
    if (random.below(2) == 0) sim.advance(1ms);
    for (auto& one : clients) one.sync();
    for (const auto& query : queries) {
      CAPTURE(seed, commit, query.query);
      const auto expected = to_json(db.view(query.id).rows());
      for (auto& one : clients) {
        REQUIRE(one.failures.at(query.id).empty());
        REQUIRE(to_json(one.rows.at(query.id)) == expected);
      }
      modes[db.explain_live(query).at("mode").as_string().c_str()] += expected == "[]" ? 0 : 1;
      ++compared;
    }
  }
  return compared;
}

}  // namespace

TEST_CASE("generated live queries equal their views after every commit") {
  compare_view_cases(compare_live);
}

TEST_CASE("indexed filters and refilled windows equal a fresh query after every commit") {
  const simulation sim{3};
  const auto db = sim.open(shop_model(), {.capture = true});
  random_json random{3};
  std::vector<live_query> queries;
  for (const auto* filter :
       {"total = :a", "total IN (:a, :b)", "total BETWEEN :a AND :b", "total > :a", ":a >= total",
        "total = :a OR total > :b", "total <> :a", "total < :a AND total > :b", "id > 'o5'"})
    for (const auto* rest :
         {"", "ORDER BY total DESC LIMIT 2", "LIMIT 3 OFFSET 1", "ORDER BY total % 7, id LIMIT 4"})
      queries.push_back({.id = std::to_string(queries.size()),
                         .query = json::value(
                             fmt::format("SELECT id, total FROM orders WHERE {} {}", filter, rest)),
                         .externals = {{"a", random.below(10)}, {"b", 10 + random.below(10)}}});
  client all{db.watch(queries)};
  for (int commit = 0; commit < 400; ++commit) {
    const auto id = fmt::format("o{}", random.below(80));
    const bool drains = commit / 100 % 2 == 1;
    if (random.below(10) < (drains ? 9 : 1))
      db.collection("orders").remove(json::value(id));
    else
      db.collection("orders").put(order(id, random.below(20)));
    sim.advance(1ms);
    all.sync();
    for (const auto& query : queries) {
      CAPTURE(commit, query.query, query.externals);
      REQUIRE(all.rows.at(query.id) ==
              db.query(query.query, {.externals = query.externals}).to_array());
    }
  }
  CHECK(db.explain_live(queries[8]).at("sources") ==
        R"([{"name": "orders", "indexedBy": ["$.total"]}])"_json);
}

TEST_CASE("a window refills as its rows are deleted") {
  const auto db = open_shop();
  for (int n = 1; n <= 4; ++n) db.collection("notes").insert({{"n", n}});
  client top{db.watch({{.query = R"({"$subsequence": [{"$for": {"d": "$[*]"},
      "$orderby": {"$key": "$d.n", "$dir": "desc"}, "$return": "$d.n"}, 0, 3]})"_json,
                        .from = "notes",
                        .incremental = true}})};
  CHECK(top.sync() == json::array{4, 3, 2});
  db.collection("notes").remove(3);
  CHECK(top.sync() == json::array{4, 2, 1});
  db.collection("notes").remove(4);
  CHECK(top.sync() == json::array{2, 1});
}

TEST_CASE("a window's patch is as short as the move, and none comes if its rows look the same") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true});
  const auto notes = db.collection("notes");
  for (const auto* colour : {"red", "red", "red"}) notes.insert({{"n", 5}, {"colour", colour}});
  auto top = watch(db, "SELECT colour FROM notes ORDER BY n DESC LIMIT 2");
  const auto put = [&](int key, int n, const char* colour) {
    notes.put({{"n", n}, {"colour", colour}}, key);
    sim.advance(1ms);
  };
  put(4, 9, "red");
  top.sync();
  CHECK(top.events.empty());
  put(4, 8, "blue");
  CHECK(top.patch() ==
        R"([{"op": "replace", "path": "/rows/0", "value": {"colour": "blue"}}])"_json);
  put(5, 9, "green");
  CHECK(top.patch() == R"([{"op": "add", "path": "/rows/0", "value": {"colour": "green"}},
                           {"op": "remove", "path": "/rows/2"}])"_json);

  json::array out_of_step;
  CHECK(CODE_OF(top.events[0].updates[0].apply_to(out_of_step)) == "JP2002");
}

TEST_CASE("a window fails while rows far behind it mix numbers and strings, as its query does") {
  const auto db = open_shop();
  const auto notes = db.collection("notes");
  const auto keyless = GENERATE(0, 20);  // These sort first.
  for (int n = 0; n < 40; ++n) notes.insert(n < keyless ? json::object{} : json::object{{"w", n}});
  const auto first = R"({"$subsequence": [
      {"$for": {"o": "$.notes[*]"}, "$orderby": "$o.w", "$return": "$o"}, 0, 1]})"_json;
  auto early = watch(db, first);
  const auto odd = notes.insert({{"w", "x"}});
  REQUIRE(CODE_OF(db.query(first)) == "JQ2005");
  early.sync();
  CHECK(early.failures.at("") == "JQ2005");
  CHECK(watch(db, first, {.profile = profile{}}).failures.at("") == "JQ2005");
  notes.remove(odd);
  CHECK(early.sync() == db.query(first).to_array());
  CHECK(early.failures.at("").empty());
}

TEST_CASE("a row that leaves a filter and returns is one removal and one addition") {
  const auto db = open_shop();
  db.collection("notes").insert({{"status", "open"}});
  auto open = watch(db, "SELECT status FROM notes WHERE status = 'open'");
  db.collection("notes").put({{"status", "closed"}}, 1);
  CHECK(open.patch() == R"([{"op": "remove", "path": "/rows/0"}])"_json);
  db.collection("notes").put({{"status", "open"}}, 1);
  CHECK(open.patch() == R"([{"op": "add", "path": "/rows/0", "value": {"status": "open"}}])"_json);
  db.collection("notes").insert({{"status", "closed"}});
  open.sync();
  CHECK(open.events.empty());
}

TEST_CASE("watchers opened while a writer counts miss nothing and never go back") {
  const temp_dir dir;
  const auto db = open_shop({.path = dir / "a.db", .durability = durability::normal});
  db.collection("orders").put(order("count"));
  const std::jthread writer{[&] {
    for (int i = 0; i < 1000; ++i)
      db.apply({op::increment{"orders", "count", "/total"}, op::insert{"notes", json::object{}}});
  }};
  std::vector<client> clients;
  for (int i = 0; i < 20; ++i) {
    clients.push_back({db.watch({{"count", "SELECT total AS n FROM orders"},
                                 {"notes", "SELECT count(*) AS n FROM notes"}})});
    clients.back().source.catch_up().get();
  }
  for (auto& one : clients)
    for (std::int64_t seen = -1; seen < 1000;) {
      const auto event = one.source.next().get();
      one.apply(event);
      const auto now = one.rows.at("count").at(0).at("n").as_int64();
      REQUIRE(now > seen);
      REQUIRE(one.rows.at("notes") == one.rows.at("count"));
      REQUIRE(event.position == static_cast<log_position>(1 + 2 * now));
      seen = now;
    }
}

TEST_CASE("transfers never change a live total, over a collection, a view or both") {
  const temp_dir dir;
  const auto db = open_shop({.path = dir / "a.db",
                             .durability = durability::normal,
                             .views = {{"each", {"SELECT id, total FROM orders"}}}});
  for (const auto* id : {"a", "b", "c"}) db.collection("orders").put(order(id, 1e6));
  const auto query =
      GENERATE("SELECT sum(total) AS total, min(total) AS least FROM orders",
               "SELECT sum(total) AS total, min(total) AS least FROM each",
               "SELECT sum(CASE WHEN o.id = 'a' THEN o.total ELSE e.total END) AS total, "
               "min(o.total) AS least FROM orders o JOIN each e ON e.id = o.id");
  auto total = watch(db, query);
  const std::jthread transfers{[&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      db.apply(
          {op::increment{"orders", "a", "/total", -1}, op::increment{"orders", "b", "/total", 1}});
  }};
  for (int i = 0; i < 5; ++i) {
    total.apply(total.source.next().get());
    REQUIRE(total.rows[""].at(0).at("total") == 3'000'000);
  }
}

TEST_CASE("a watcher that falls behind gets one fresh snapshot, even past a trimmed log") {
  const simulation sim{1};
  const auto db = sim.open(shop_model(), {.capture = true, .retention = {.bytes = 0}});
  auto slow = watch(db, "SELECT count(*) AS n FROM notes", {.max_backlog_bytes = 1000});
  for (int i = 0; i < 50; ++i) {
    db.collection("notes").insert(i);
    sim.advance(1ms);
  }
  CHECK(slow.sync() == R"([{"n": 50}])"_json);
  REQUIRE(slow.events.size() == 1);
  CHECK(slow.events[0].updates.at(0).rows);
}

TEST_CASE("an idle watcher and an idle cursor leave the WAL bounded") {
  const temp_dir dir;
  const auto db = open_shop({.path = dir / "a.db", .durability = durability::normal});
  for (int i = 0; i < 3; ++i) db.collection("notes").insert(i);
  const auto idle = db.watch({{.query = "SELECT id FROM orders"}});
  auto cursor = db.collection("notes").all();
  cursor.next();
  std::uintmax_t most = 0;
  for (int i = 0; i < 2000; ++i) {
    db.collection("orders").put({{"id", std::to_string(i)}, {"text", std::string(50'000, 'x')}});
    most = std::max(most, file_size(dir / "a.db-wal"));
  }
  CHECK(most < std::uintmax_t{130} << 20);
  CHECK(cursor.next() == 1);
}

TEST_CASE("commits by another process reach a read-only watcher") {
  const temp_dir dir;
  const simulation sim{1};
  const auto writer = sim.open(shop_model(), {.path = dir / "a.db", .capture = true});
  const auto reader = sim.open(shop_model(), {.path = dir / "a.db", .read_only = true});
  auto count = watch(reader, "SELECT count(*) AS n FROM notes");
  writer.collection("notes").insert(1);
  count.apply(count.source.next().get());
  CHECK(count.rows[""] == R"([{"n": 1}])"_json);
}

TEST_CASE("a live query reports a document that fails it, or its view, and then heals") {
  const simulation sim{1};
  const auto db = sim.open(
      shop_model(),
      {.capture = true, .views = {{"v", {"SELECT k, sum(x) AS x FROM notes GROUP BY k"}}}});
  const auto query = GENERATE(live_query{.query = "SELECT k, sum(x) AS x FROM notes GROUP BY k"},
                              live_query{.query = "SELECT k, x FROM v"},
                              live_query{.from = "v", .kind = live_kind::view});
  db.collection("notes").insert({{"k", 1}, {"x", 1}});
  client sums{db.watch({query})};
  CHECK(sums.sync() == R"([{"k": 1, "x": 1}])"_json);
  db.collection("notes").insert({{"k", 2}, {"x", json::array{}}});
  sums.apply(sums.source.next().get());
  CHECK(sums.failures[""] == "JQ2001");
  db.collection("notes").remove(2);
  sums.apply(sums.source.next().get());
  CHECK(sums.failures[""].empty());
  CHECK(sums.rows[""] == R"([{"k": 1, "x": 1}])"_json);
}

TEST_CASE("a watched view keeps its order when only that changes") {
  const simulation sim{1};
  const auto db =
      sim.open(shop_model(), {.views = {{"v", {"SELECT id FROM orders ORDER BY total"}}}});
  db.apply({op::put{"orders", order("a", 1)}, op::put{"orders", order("b", 2)}});
  client ranks{db.watch({{.from = "v", .kind = live_kind::view}})};
  ranks.sync();
  db.collection("orders").put(order("a", 3));
  ranks.apply(ranks.source.next().get());
  CHECK(ranks.rows[""] == R"([{"id": "b"}, {"id": "a"}])"_json);
}

TEST_CASE("entities are live through their joins, their cascades and a graph load") {
  const auto* per_author =
      "SELECT u.name, count(p.id) AS posts FROM \"User\" u LEFT JOIN Post p ON p.authorId = u.id "
      "GROUP BY 1";
  const auto db =
      store::open(blog_model(),
                  {.capture = true, .views = {{"v", {.query = per_author, .incremental = true}}}});
  client blog{db.watch(
      {{.id = "counts", .query = per_author, .incremental = true},
       {.id = "graph",
        .query = R"({"select": ["name"], "include": {"posts": {"select": ["title"]}}})"_json,
        .from = "User",
        .kind = live_kind::load}})};
  CHECK(blog.sync("graph").empty());
  db.apply({op::put{"User", {{"id", "a"}, {"name", "ann"}}},
            op::put{"User", {{"id", "b"}, {"name", "bo"}}},
            op::insert{"Post", {{"authorId", "a"}, {"title", "one"}}}});
  CHECK(blog.sync("graph") ==
        R"([{"name": "ann", "posts": [{"title": "one"}]}, {"name": "bo", "posts": []}])"_json);
  CHECK(blog.rows["counts"] == R"([{"name": "ann", "posts": 1}, {"name": "bo", "posts": 0}])"_json);
  CHECK(db.view("v").rows() == blog.rows["counts"]);
  db.collection("User").remove("a");
  CHECK(blog.sync("counts") == R"([{"name": "bo", "posts": 0}])"_json);
  CHECK(blog.rows["graph"].size() == 1);
  CHECK(db.view("v").rows() == blog.rows["counts"]);
}

TEST_CASE("a profile binds a live query: its predicates, its views and its bounds") {
  const auto db = open_shop({.views = {{"v", {"SELECT count(*) AS n FROM orders"}}}});
  const auto as = [](const char* code) {
    return live_options{
        profile{.max_rows = 2, .predicates = {{"orders", {{"$eq", {"$it.tenant", code}}}}}}};
  };
  const auto put = [&](const char* id, const char* tenant) {
    db.collection("orders").put({{"id", id}, {"tenant", tenant}});
  };
  put("1", "a");
  put("2", "b");
  auto a = watch(db, "SELECT id FROM orders", as("a"));
  auto b = watch(db, "SELECT id FROM orders", as("b"));
  CHECK(a.sync() == R"([{"id": "1"}])"_json);
  put("1", "b");
  CHECK(a.sync().empty());
  CHECK(b.sync() == R"([{"id": "1"}, {"id": "2"}])"_json);
  put("3", "b");
  b.sync();
  CHECK(b.failures[""] == "JD2007");
  CHECK(CODE_OF(db.watch({{.query = "SELECT n FROM v"}}, as("a"))) == "JD0011");
  CHECK(CODE_OF(db.watch({{.from = "v", .kind = live_kind::view}}, as("a"))) == "JD0011");
  CHECK(CODE_OF(db.query("SELECT n FROM v", {.profile = as("a").profile})) == "JD0011");
}

TEST_CASE("watch refuses what it cannot do, and a watcher ends with a clear error") {
  auto db =
      store::open(shop_model(), {.capture = std::vector<std::string>{"orders"}, .live = {2, 100}});
  const live_query ids{.query = "SELECT id FROM orders"};
  const live_query ranked{
      .query = R"({"$for": {"o": "$.orders[*]"}, "$count": "i", "$return": "$i"})"_json,
      .incremental = true};
  CHECK(CODE_OF(db.watch({{.query = "SELECT * FROM notes"}})) == "JD0050");
  CHECK(CODE_OF(db.watch({ranked})) == "JD0051");
  CHECK_THAT(to_json(db.explain_live({.query = ranked.query})),
             Contains("rerun") && Contains("row numbers"));
  CHECK(CODE_OF(db.watch({{.query = "SELECT id FROM orders WHERE id = :id"}})) == "JQ2006");
  CHECK(CODE_OF(db.watch({ids, ids})) == "MR0001");

  auto first = watch(db, ids.query);
  auto second = watch(db, ids.query);
  CHECK(CODE_OF(db.watch({ids})) == "JD0052");
  db.collection("orders").put(order(std::string(200, 'x')));
  first.sync();
  CHECK(first.failures[""] == "JD2060");

  second.sync();
  auto pending = second.source.next();
  first.source.cancel();
  CHECK(CODE_OF(first.source.next().get()) == "MR2012");
  db.close();
  CHECK(CODE_OF(pending.get()) == "MR2005");
}
