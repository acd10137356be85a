#include <fstream>

#include "engine/storage/sqlite/connection.hpp"
#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

constexpr auto two_orders =
    R"([{"id": "a", "customer": "ann", "total": 1}, {"id": "b", "customer": "bob", "total": 2}])";

void configure_with(const shop& here, const std::string& members) {
  write_file(here.folder / "millrace.json",
             R"({"model": "model.json", "database": "shop.db", )" + members + "}");
}

TEST_CASE_METHOD(shop, "migrate prints its plan, and a backup brings the old store back") {
  ok({"import", "orders", "-"}, two_orders);
  const auto old_config = read_file(folder / "millrace.json");
  configure_with(*this, R"("migrations": {"anonymous": [{"in": "orders", "remove": "customer"}]})");
  CHECK_THAT(fails({"export", "orders"}), Contains("JD0002") && Contains("millrace migrate"));
  ok({"backup", "before.db"});
  CHECK(ok({"migrate", "--dry-run"}).at_pointer("/2/action") == "lose");
  CHECK_THAT(fails({"migrate"}), Contains("MR0006") && Contains("customer"));
  CHECK(ok({"migrate", "--allow-data-loss"}).at_pointer("/1/changed") == 2);
  CHECK(ok({"migrate"}) == json::array{});
  CHECK(ok({"get", "orders", "a"}) == R"([{"id": "a", "total": 1}])"_json);
  ok({"check"});

  write_file(folder / "millrace.json", old_config);
  CHECK_THAT(fails({"restore", "before.db"}), Contains("exists already"));
  ok({"restore", "before.db", "--db", "again.db"});
  CHECK(ok({"export", "orders", "--db", "again.db"}) == parse_json(two_orders));
  ok({"check", "--db", "again.db"});
}

TEST_CASE_METHOD(shop, "work expires, and no other command does") {
  configure_with(*this,
                 R"("retain": {"orders": {"path": "$.total", "for": "P1D", "unit": "seconds"}})");
  ok({"import", "orders", "-"}, two_orders);
  CHECK(ok({"status"}).at_pointer("/0/retain/0/due") == 2);
  CHECK_THAT(run({"status", "--table"}).out,
             Contains("attention:\nexpiry of \"orders\" is behind"));
  ok({"work", "--drain"});
  CHECK(ok({"export", "orders"}) == json::array{});
  CHECK(ok({"changes"}).at_pointer("/3/expired") == true);
}

TEST_CASE_METHOD(shop, "a slip in a write by query is refused") {
  ok({"import", "orders", "-"}, two_orders);
  for (const auto* which :
       {R"({"id": "a"})", R"("a")", "1", R"({"$eq": ["id", "id"]})", R"({"a": "$it.id"})"})
    CHECK_THAT(fails({"delete", "orders", which}), Contains("tests nothing"));
  CHECK_THAT(fails({"delete", "orders", R"({"$empty": "$it.totl"})"}), Contains("mean \"total\""));
  CHECK_THAT(fails({"update", "orders", "true", "--set", R"({"total": "$it.totl"})"}),
             Contains("MR0004"));
  CHECK(ok({"export", "orders"}) == parse_json(two_orders));
}

TEST_CASE_METHOD(shop, "only a write changes a retention rule") {
  const auto retain = [&](const std::string& period) {
    configure_with(
        *this, R"("retain": {"orders": {"path": "$.total", "unit": "seconds", "for": ")" + period +
                   "\"}}");
  };
  retain("P100Y");
  ok({"import", "orders", "-"}, two_orders);
  retain("P1D");
  ok({"delete", "orders", "false", "--dry-run"});
  ok({"views"});
  CHECK(ok({"status"}).at_pointer("/0/retain/0/for") == "P100Y");
}

TEST_CASE_METHOD(shop, "work ends when its store is migrated") {
  configure_with(*this, R"("jobs": {"hello": {"command": ["true"], "everyMs": 10}})");
  ok({"import", "orders", "-"}, two_orders);
  auto work = start({"work"});
  while (ok({"jobs", "list", "--state", "done"}).as_array().empty()) continue;
  configure_with(*this, R"("migrations": {"free": [{"in": "orders", "set": {"total": 0}}]})");
  ok({"migrate"});
  const auto ended = work.wait();
  CHECK(ended.status == 1);
  CHECK_THAT(ended.err, Contains("MR2010"));
}

TEST_CASE_METHOD(shop,
                 "a rename takes an empty table's name, and views follow the name that they read") {
  ok({"import", "orders", "-"}, two_orders);
  auto model = parse_json(read_file(folder / "model.json"));
  auto& collections = model.at("collections").as_object();
  collections["archive"] = json::value(collections.at("orders"));
  write_file(folder / "model.json", to_json(model));
  ok({"check"});
  configure_with(*this, R"("migrations": {"m": [{"in": "orders", "rename": "totl", "to": "n"}]})");
  CHECK_THAT(fails({"migrate"}), Contains("mean \"total\""));
  configure_with(*this, R"("migrations": {"m": [{"rename": "orders", "to": "archive"},
      {"in": "archive", "rename": "customer", "to": "/to/name"}]})");
  ok({"migrate"});
  CHECK(ok({"get", "archive", "a"}).at_pointer("/0/to/name") == "ann");
  CHECK(ok({"view", "revenue"}) == json::array{});
  ok({"check"});
}

TEST_CASE_METHOD(
    shop, "a view that a new member does not concern goes on, and logs what a migration changes") {
  const std::string views =
      R"("views": {"sum": {"sql": "select sum(total) as total from orders"}})";
  configure_with(*this, views);
  ok({"import", "orders", "-"}, two_orders);
  auto model = parse_json(read_file(folder / "model.json"));
  model.at_pointer("/collections/orders/schema/properties").as_object()["note"] = json::object{};
  write_file(folder / "model.json", to_json(model));
  configure_with(*this,
                 views + R"(, "migrations": {"m": [{"in": "orders", "set": {"total": 50}}]})");
  ok({"migrate"});
  CHECK(ok({"changes", "--from", "sum"}).as_array().back().at("newImage") ==
        R"({"total": 100})"_json);
}

TEST_CASE_METHOD(shop, "an empty or foreign file is no store, and is left as it is") {
  write_file(folder / "other.db", "");
  if (GENERATE(false, true))
    sqlite::connection{{.path = folder / "other.db"}}.execute("CREATE TABLE t (a)");
  const auto before = read_file(folder / "other.db");
  for (const auto* command : {"check", "views", "status"})
    CHECK_THAT(fails({command, "--db", "other.db"}), Contains("not a Millrace store"));
  CHECK(read_file(folder / "other.db") == before);
}

TEST_CASE_METHOD(shop, "a follower of changes leaves when its reader does") {
  ok({"import", "orders", "-"}, two_orders);
  auto follower = start(
      GENERATE(arguments{"watch", "select id from orders"}, arguments{"changes", "--follow"}));
  follower.read_line();
  follower.close_output();
  CHECK(follower.wait().status == 0);
}

TEST_CASE_METHOD(shop,
                 "import asks about a title as wide as the table, and a mark of another encoding") {
  CHECK_THAT(fails({"import", "t", "-", "--create"}, "Sales,2024\nname,total\nann,3\n"),
             Contains("--header-line"));
  CHECK_THAT(
      fails({"import", "t", "-", "--create", "--encoding", "windows-1252"}, "\xEF\xBB\xBFn\nZoë\n"),
      Contains("leave out --encoding"));
}

TEST_CASE_METHOD(shop, "drop removes each kind of definition") {
  configure_with(*this, R"("views": {"n": {"sql": "select count(*) from counters"}},
    "consumers": {"audit": {}}, "jobs": {"n": {"everyMs": 1000, "on": {"from": "orders"}}},
    "retain": {"orders": {"path": "$.total", "for": "P1D", "unit": "seconds"}})");
  ok({"import", "orders", "-"}, two_orders);
  configure("{}");
  for (const auto& command : std::vector<arguments>{{"drop", "view", "n"},
                                                    {"drop", "consumer", "audit"},
                                                    {"drop", "schedule", "n"},
                                                    {"drop", "trigger", "n"},
                                                    {"drop", "retention", "orders"}}) {
    ok(command);
    fails(command);
  }
  fails({"drop", "table", "orders"}, "", 2);
  const auto status = ok({"status"}).at(0);
  for (const auto* part : {"views", "consumers", "retain"}) CHECK(status.at(part) == json::array{});
}

TEST_CASE_METHOD(shop, "writes by query and migrations take flat memory") {
  constexpr int count = 40'000;
  configure("{}");
  {
    std::ofstream input{folder / "orders.jsonl"};
    for (int id = 0; id < count; ++id)
      input << R"({"id": ")" << id << R"(", "customer": ")" << std::string(4000, 'x') << "\"}\n";
  }
  ok({"import", "orders", "orders.jsonl"});
  const auto changed_by = [&](arguments command) {
    const auto done = run(std::move(command));
    INFO(done.err);
    CHECK(done.peak_kib < 130'000);  // The documents take 160 MB, and the page cache 64 MiB.
    return done.items().as_array().back().at("changed");
  };
  CHECK(changed_by({"update", "orders", "true", "--set", R"({"total": "$n"})", "--var", "n=2"}) ==
        count);
  configure_with(*this, R"("migrations": {"three": [{"in": "orders", "set": {"total": 3}}]})");
  CHECK(changed_by({"migrate"}) == count);
  CHECK(changed_by({"delete", "orders", "select id from orders where total = 3"}) == count);
}

}  // namespace
}  // namespace millrace::test
