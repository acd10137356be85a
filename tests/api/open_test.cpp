#include <spdlog/sinks/ringbuffer_sink.h>
#include <sqlite3.h>

#include "millrace/emulator.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE("capabilities report the settings in effect") {
  const temp_dir dir;
  const auto on_disk = store::open(shop_model(), {.path = dir / "a.db"}).capabilities();
  CHECK(on_disk.at("version") == sqlite3_libversion());
  CHECK(on_disk.at("journalMode") == "wal");
  CHECK(on_disk.at("durability") == "full");
  CHECK(on_disk.at("busyTimeoutMs") == 5000);
  CHECK(on_disk.at("validated") == true);
  CHECK(on_disk.at("jsonb") == true);

  const auto tuned = store::open(shop_model(), {.path = dir / "b.db",
                                                .durability = durability::normal,
                                                .journal_mode = journal_mode::rollback})
                         .capabilities();
  CHECK(tuned.at("journalMode") == "delete");
  CHECK(tuned.at("durability") == "normal");

  const auto in_memory = store::open(shop_model(), {.path = ":memory:"}).capabilities();
  CHECK(in_memory.at("journalMode").is_null());
  CHECK(in_memory.at("busyTimeoutMs").is_null());
}

TEST_CASE("nothing is created for a model or options that are refused") {
  const temp_dir dir;
  const auto file = dir / "a.db";
  CHECK(CODE_OF(store::open(json::object{}, {.path = file})) == "JD0005");
  CHECK(CODE_OF(store::open(shop_model(),
                            {.path = file, .capture = std::vector<std::string>{"x"}})) == "JD2004");
  CHECK(CODE_OF(store::open(shop_model(), {.path = file, .views = {{"v", {"$.x[*]"}}}})) ==
        "JD2004");
  CHECK(CODE_OF(store::open(shop_model(), {.path = file, .views = {{"notes", {"$.notes[*]"}}}})) ==
        "MR0001");
  CHECK(CODE_OF(store::open(shop_model(), {.path = file, .max_pending_writes = 0})) == "MR0001");
  CHECK(CODE_OF(store::open(shop_model(), {.path = file, .read_only = true})) == "JD2005");
  CHECK(std::filesystem::is_empty(dir.path()));
}

TEST_CASE("a file that does not fit is refused, and left as it was") {
  const temp_dir dir;
  const options settings{.path = dir / "a.db"};
  store::open(shop_model(), settings).close();

  auto changed = shop_model();
  changed.at("collections").as_object()["added"] = shop_model().at("collections").at("notes");
  SECTION("another index") {
    changed.at("collections").at("orders").at("indexes").as_array().pop_back();
  }
  SECTION("another key") {
    changed.at("collections").at("orders").at("key") = "/code";
  }
  CHECK(CODE_OF(store::open(changed, settings)) == "JD0002");
  CHECK(back_door(settings.path)
            .scalar("SELECT 1 FROM sqlite_schema WHERE name = 'added'")
            .is_null());

  back_door(settings.path).run("UPDATE _millrace_meta SET value = 3 WHERE name = 'format'");
  CHECK(CODE_OF(store::open(shop_model(), settings)) == "MR0002");

  write_file(dir / "text.db", std::string(4096, 'x'));
  CHECK_THAT(error_of([&] { store::open(shop_model(), {.path = dir / "text.db"}); }).what(),
             Contains("text.db") && Contains("not a database"));
}

TEST_CASE("a read-only store reads, and SQLite refuses its writes") {
  const temp_dir dir;
  const auto file = dir / "a.db";
  const auto writable = store::open(shop_model(), {.path = file});
  const auto db = store::open(shop_model(), {.path = file, .read_only = true});
  writable.collection("orders").insert(order("a"));

  CHECK(db.transaction([&] { return db.collection("orders").get("a"); }) == order("a"));
  const auto refusal = error_of([&] { db.collection("orders").put(order("b")); });
  CHECK(refusal.id() == "JD2005");
  CHECK(refusal.details().cause == "SQLITE_READONLY");

  auto larger = shop_model();
  larger.at("collections").as_object()["added"] = shop_model().at("collections").at("notes");
  CHECK(CODE_OF(store::open(larger, {.path = file, .read_only = true})) == "JD0002");
}

TEST_CASE("a reader that meets an interrupted commit names the remedy") {
  const temp_dir dir;
  store::open(shop_model(), {.path = dir / "a.db", .journal_mode = journal_mode::rollback})
      .collection("orders")
      .put(order("kept", 1));
  // A commit that outgrows the cache reaches the file early, so a copy looks like a crash.
  auto writer = back_door(dir / "a.db");
  writer.execute("PRAGMA cache_size = 1; BEGIN; CREATE TABLE large AS SELECT zeroblob(1000000)");
  const auto crashed = dir / "b.db";
  std::filesystem::copy_file(dir / "a.db", crashed);
  std::filesystem::copy_file(dir / "a.db-journal", dir / "b.db-journal");

  const auto read = [&] {
    return store::open(shop_model(), {.path = crashed, .read_only = true})
        .collection("orders")
        .get("kept");
  };
  CHECK_THROWS_WITH(read(), Contains("JD2005") && Contains("open the store writable once"));
  store::open(shop_model(), {.path = crashed, .journal_mode = journal_mode::rollback}).close();
  CHECK(read() == order("kept", 1));
}

TEST_CASE("a file as @jarenjs/db writes it opens, and gains capture") {
  const temp_dir dir;
  const auto file = dir / "a.db";
  back_door(file).execute(R"sql(
CREATE TABLE "t" ("key" TEXT PRIMARY KEY, "doc" BLOB NOT NULL, "gx_n" ANY GENERATED ALWAYS AS (jsonb_extract("doc", '$."n"')) VIRTUAL) STRICT;
CREATE INDEX "t_x" ON "t" ("gx_n");
INSERT INTO t VALUES ('a', jsonb('{"id":"a","n":1}')), (5.0, jsonb('{"id":5,"n":1e+21}')))sql");
  const auto model = R"({"$model": "0.1", "collections": {"t": {"schema": {}, "key": "/id",
                         "indexes": [{"name": "x", "path": "$.n"}]}}})"_json;
  {
    const auto db = store::open(model, {.path = file, .read_only = true});
    CHECK(db.collection("t").get(5) == R"({"id": 5, "n": 1e21})"_json);
    CHECK(db.position() == 0);
    CHECK(db.views().empty());
    CHECK(db.check().documents == 2);
    CHECK(db.capabilities().at("journalMode") == "delete");
  }
  const auto db = store::open(model, {.path = file, .capture = true});
  CHECK(db.collection("t").remove("a"));
  CHECK(all_changes(db).at(0).old_image == R"({"id": "a", "n": 1})"_json);
}

TEST_CASE("a key or an index of several types takes each, and keeps them apart") {
  const auto [types, values] = GENERATE(
      table<std::string, std::string>({{R"(["integer", "number"])", "[1, 1.5]"},
                                       {R"(["integer", "string"])", R"([1, "1", "abc"])"},
                                       {R"(["string", "number", "null"])", R"([1, "1", 1.5])"}}));
  const auto db = store::open(parse_json(
      R"({"$model": "0.1", "collections": {"t": {"key": "/id",
          "indexes": [{"name": "x", "path": "$.x", "unique": true}],
          "schema": {"properties": {"id": {"type": )" +
      types + R"(}, "x": {"type": )" + types + "}}}}}}"));
  const auto all = parse_json(values);
  for (const auto& value : all.as_array()) db.collection("t").insert({{"id", value}, {"x", value}});
  for (const auto& value : all.as_array()) {
    CHECK(db.collection("t").get(value)->at("x") == value);
    CHECK(db.query(parse_json(R"({"$for": {"t": "$.t[*]"}, "$where": {"$eq": ["$t.x", )" +
                              to_json(value) + R"(]}, "$return": "$t.id"})"))
              .to_array() == json::array(1, value));
  }
  CHECK(CODE_OF(db.collection("t").insert({{"id", 9}, {"x", 1}})) == "JD2005");
}

TEST_CASE("a long patch is made in place") {
  const auto db = store::open(shop_model());
  const auto orders = db.collection("orders");
  orders.insert(order("a"));
  json::array steps;
  for (int i = 0; i < 100; ++i)
    steps.push_back(json::object{{"op", "add"}, {"path", "/n" + std::to_string(i)}, {"value", i}});
  const auto patched = orders.patch("a", steps);
  CHECK(orders.get("a") == patched);
  CHECK(orders.stats().patch_translated == 1);
}

TEST_CASE("an event log's marks may be spelled out as false") {
  const temp_dir dir;
  write_file(dir / "log",
             R"({"eventLog": 1, "seed": "1", "events": 1})"
             "\n"
             R"({"position": 1, "time": 0, "collection": "t", "key": 1, "endsTransaction": true, )"
             R"("new": {}, "snapshot": false, "expired": false})");
  const auto record = event_log::load(dir / "log").events.at(0);
  CHECK((!record.snapshot && !record.expired));
}

TEST_CASE("opening as before needs no write lock") {
  const temp_dir dir;
  const options settings{.path = dir / "a.db",
                         .capture = true,
                         .views = {{"all", {"$.orders[*]"}}},
                         .busy_timeout = {}};
  store::open(shop_model(), settings).close();
  auto other = back_door(settings.path);
  other.run("BEGIN IMMEDIATE");
  const auto db = store::open(shop_model(), settings);
  CHECK(db.view("all").rows().empty());
  CHECK(error_of([&] { db.collection("notes").put(1); }).details().cause == "SQLITE_BUSY");
}

TEST_CASE("a changed definition fences the store that still has the old one") {
  const temp_dir dir;
  const auto file = dir / "a.db";
  const auto old = store::open(shop_model(), {.path = file, .views = {{"v", {"$.notes[*]"}}}});
  old.collection("notes").insert(1);
  auto stricter = shop_model();
  stricter.at("collections").at("orders").at("schema").as_object()["maxProperties"] = 1;
  const auto fresh =
      store::open(stricter, {.path = file, .views = {{"v", {{{"$count", "$.notes[*]"}}}}}});

  CHECK(CODE_OF(old.collection("orders").put(order("a"))) == "MR2010");
  CHECK(old.view("v").rows() == json::array{1});  // A view is read as the file defines it.
  old.collection("notes").insert(2);
  CHECK(fresh.view("v").rows() == json::array{2});
}

TEST_CASE("other SQLite clients can read, but cannot write what is captured") {
  const temp_dir dir;
  const auto db = store::open(
      shop_model(), {.path = dir / "a.db", .capture = std::vector<std::string>{"orders"}});
  db.collection("orders").insert(order("a"));
  auto client = back_door(dir / "a.db");
  sqlite3_db_config(client.handle(), SQLITE_DBCONFIG_ENABLE_TRIGGER, 1, nullptr);

  CHECK(client.scalar("SELECT doc ->> 'id' FROM orders") == "a");
  for (const auto* statement :
       {"DELETE FROM orders", "UPDATE orders SET key = 'b'", "DELETE FROM _millrace_log",
        "INSERT INTO orders VALUES ('c', jsonb('{}'))"})
    CHECK_THAT(error_of([&] { client.run(statement); }).what(), Contains("millrace apply"));
  CHECK(client.run("INSERT INTO notes VALUES (1, jsonb('1'))") == 1);
}

TEST_CASE("check finds what was done behind the store's back") {
  const temp_dir dir;
  const auto db = store::open(shop_model(),
                              {.path = dir / "a.db", .views = {{"totals", {"$.orders[*].total"}}}});
  db.collection("orders").insert(order("a", 1));
  CHECK(db.view("totals").rows() == json::array{1});
  const auto sound = db.check();
  CHECK(std::tuple{sound.documents, sound.changes, sound.views, sound.problems.size()} ==
        std::tuple{1U, db.position(), 1U, 0U});

  const auto [damage, finding] = GENERATE(table<std::string, std::string>({
      {"UPDATE orders SET doc = jsonb_set(doc, '$.total', 2)",
       "view totals: row 1 is 1, but the query gives 2"},
      {"DELETE FROM _millrace_view_rows", "row 1 is nothing"},
      {"UPDATE orders SET doc = jsonb_set(doc, '$.total', -1)", "JD2003"},
      {"UPDATE orders SET key = 'b'", "has the key \"a\""},
      {"UPDATE _millrace_log SET changes = substr(changes, 1, 9)", "JD2050"},
  }));
  back_door(dir / "a.db").run(damage);
  CHECK_THAT(db.check().problems.at(0), Contains(finding));
}

TEST_CASE("messages go to the host's sink") {
  const auto sink = std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(8);
  store::open(shop_model(), {.log_sink = sink}).close();
  CHECK_THAT(sink->last_formatted().at(0), Contains("opened a store in memory"));
}
