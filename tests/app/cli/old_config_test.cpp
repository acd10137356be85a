#include "engine/storage/sqlite/connection.hpp"
#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

constexpr auto counting = R"({"revenue": {"sql": "select count(*) as orders from orders"}})";

TEST_CASE_METHOD(shop, "a command with an old configuration leaves a view as it is") {
  ok({"apply"}, R"({"op": "put", "in": "orders", "doc": {"id": "a", "total": 5}})");
  copy_file(folder / "millrace.json", folder / "old.json");
  configure(counting);
  CHECK(ok({"view", "revenue"}) == R"([{"orders": 1}])"_json);

  ok({"-c", "old.json", "query", "select 1"});
  ok({"-c", "old.json", "apply"}, R"({"op": "put", "in": "orders", "doc": {"id": "b"}})");
  CHECK_THAT(run({"-c", "old.json", "work", "--drain"}).err, Contains("millrace migrate"));
  const auto read = run({"-c", "old.json", "view", "revenue"});
  CHECK(read.items() == R"([{"orders": 2}])"_json);
  CHECK_THAT(read.err, Contains("MR2010"));
  configure("{}");
  CHECK(ok({"view", "revenue"}) == R"([{"orders": 2}])"_json);

  CHECK(ok({"-c", "old.json", "migrate"}).at_pointer("/1/action") == "reinstate");
  CHECK(ok({"view", "revenue"}).at_pointer("/0/total") == 5);
}

TEST_CASE_METHOD(shop, "a query defines only the views that it reads") {
  ok({"apply"});
  write_file(folder / "other.json", R"({"model": "model.json", "database": "shop.db", "views": {
    "revenue": {"sql": "select count(*) as orders from orders"},
    "tally": {"sql": "select count(*) as n from counters"},
    "doubled": {"sql": "select 2 * n as n from tally"}},
    "consumers": {"mailer": {"command": ["true"]}}})");
  ok({"-c", "other.json", "query", "select 1"});
  CHECK(ok({"views"}).as_array().size() == 1);
  CHECK(ok({"-c", "other.json", "query", "select n from doubled"}) == R"([{"n": 0}])"_json);
  CHECK(ok({"view", "revenue"}) == json::array{});
  CHECK(ok({"consumers"}) == json::array{});
}

TEST_CASE_METHOD(shop, "a query replaces no view whose name it merely contains") {
  const auto views = [](const std::string& total) {
    return R"({"v": {"sql": "select )" + total + R"( as n from orders"},
               "w": {"sql": "select n, ')" +
           total + R"(' as how from v"}})";
  };
  configure(views("count(*)"));
  ok({"apply"}, R"({"op": "put", "in": "orders", "doc": {"id": "a", "total": 5}})");
  configure(views("sum(total)"));
  ok({"query", "select avg(total) as v, 'w' as w from orders"});
  fails({"query", "select v from nowhere"});
  configure("{}");
  CHECK(ok({"view", "v"}) == R"([{"n": 1}])"_json);

  configure(views("sum(total)"));
  CHECK(ok({"query", "select n from v"}) == R"([{"n": 5}])"_json);
  configure("{}");
  CHECK(ok({"view", "w"}) == R"j([{"n": 5, "how": "count(*)"}])j"_json);

  configure(R"({"v": {"sql": "select max(total) as most from orders"},
                "w": {"sql": "select most from v"}})");
  CHECK(ok({"view", "v"}) == R"([{"most": 5}])"_json);
}

/// A shop whose configuration is given again for each command.
struct changing_shop : shop {
  finished_process with(const std::string& members, arguments command,
                        std::string_view input = {}) const {
    write_file(folder / "millrace.json",
               R"({"model": "model.json", "database": "shop.db", )" + members + "}");
    auto done = run(std::move(command), input);
    INFO(done.err);
    REQUIRE(done.status == 0);
    return done;
  }

  static std::string task(const std::string& more = "") {
    return R"("jobs": {"task": {"command": ["true"])" + more + "}}";
  }

  json::object kind() const {
    return with(R"("jobs": {})", {"jobs", "kinds", "task"}).items().at(0).as_object();
  }

  const std::string yearly = R"(, "cron": "@yearly")";
  const std::string triggered = R"(, "on": {"from": "orders"})";
  const std::string put = R"({"op": "put", "in": "orders", "doc": {"id": "a", "total": 10}})";
};

TEST_CASE_METHOD(changing_shop, "an old configuration leaves the current trigger alone") {
  const auto first = task(R"(, "on": {"from": "orders", "where": "total > 100"})");
  const auto last = task(R"(, "on": {"from": "orders", "where": "total > 5"})" +
                         std::string{GENERATE("", R"(, "maxAttempts": 2)")});
  for (const auto& one : {first, task(), last}) CHECK(with(one, {"apply"}).err.empty());
  CHECK_THAT(with(first, {"apply"}, put).err, Contains("millrace migrate"));
  CHECK(with(last, {"work", "--drain"}).err.empty());
  CHECK(kind().at("done") == 1);
}

TEST_CASE_METHOD(changing_shop, "only work stops a schedule by going back to an earlier kind") {
  with(task(), {"apply"});
  for (int round = 0; round < 2; ++round) {
    CHECK(with(task(yearly), {"work", "--drain"}).err.empty());
    CHECK_THAT(with(task(), {"apply"}).err, Contains("millrace migrate"));
    CHECK(kind().contains("nextTick"));
    CHECK(with(task(), {"work", "--drain"}).err.empty());
    CHECK_FALSE(kind().contains("nextTick"));
  }
}

TEST_CASE_METHOD(changing_shop, "after a drop, a kind may be declared with or without that part") {
  const bool is_schedule = GENERATE(true, false);
  const auto whole = task(is_schedule ? yearly : triggered);
  with(task(), {"apply"});
  with(whole, {"apply"});
  with(whole, {"drop", is_schedule ? "schedule" : "trigger", "task"});
  CHECK(with(GENERATE(true, false) ? whole : task(), {"apply"}).err.empty());
}

TEST_CASE_METHOD(changing_shop, "every command tells of a definition that it sets aside") {
  with(task(triggered), {"apply"});
  with(task(), {"apply"});
  write_file(folder / "orders.jsonl", R"({"id": "a"})");
  for (const auto& command : std::vector<arguments>{
           {"apply"}, {"import", "orders", "orders.jsonl"}, {"jobs", "enqueue", "task"}, {"check"}})
    CHECK_THAT(with(task(triggered), command).err, Contains("millrace migrate"));
}

TEST_CASE_METHOD(changing_shop, "work goes on without a replaced consumer or retention rule") {
  const auto release = [&](const std::string& event, const std::string& period) {
    return task() + R"(, "consumers": {"mailer": {"command": ["true"], "events": ")" + event +
           R"("}}, "retain": {"counters": {"path": "$.n", "unit": "seconds", "for": ")" + period +
           R"("}})";
  };
  with(release("INSERT", "P1D"), {"apply"});
  with(release("REMOVE", "P90Y"), {"jobs", "enqueue", "task"});
  with(task(), {"apply"}, R"({"op": "put", "in": "counters", "doc": {"id": 1, "n": 1000000000}})");
  CHECK_THAT(with(release("INSERT", "P1D"), {"work", "--drain"}).err,
             Contains("consumer") && Contains("retention"));
  CHECK(kind().at("done") == 1);
  CHECK(ok({"export", "counters"}).as_array().size() == 1);
}

/// The file that the first release wrote, with any edits to its configuration.
struct first_release : shop {
  first_release() {
    using enum std::filesystem::copy_options;
    copy(MILLRACE_SOURCE_DIR "/tests/formats/1", folder.path(), overwrite_existing | recursive);
    config = parse_json(read_file(folder / "millrace.json"));
  }

  /// What the command says on standard error.
  std::string declare(const json::value& settings, const char* command = "apply") const {
    write_file(folder / "millrace.json", to_json(settings));
    const auto done = run({command});
    INFO(done.err);
    REQUIRE(done.status == 0);
    return done.err;
  }

  sqlite::connection file() const { return sqlite::connection{{.path = folder / "shop.db"}}; }

  json::value config;
};

TEST_CASE_METHOD(first_release, "a kind of format 1 with the default rules is remembered") {
  file().run("UPDATE _millrace_job_kinds SET max_attempts = 5 WHERE name = 'doomed'");
  config.at_pointer("/jobs/doomed").as_object().erase("maxAttempts");
  auto current = config;
  auto& kind = current.at_pointer("/jobs/doomed").as_object();
  if (GENERATE(true, false))
    kind["on"] = R"({"from": "orders"})"_json;
  else
    kind["cron"] = "@yearly";
  declare(current, GENERATE("apply", "migrate"));
  const auto definitions = [&] {
    return file().scalar("SELECT group_concat(body) FROM _millrace_definitions");
  };
  const auto before = definitions();
  CHECK_THAT(declare(config), Contains("millrace migrate"));
  CHECK(definitions() == before);
  CHECK_THAT(declare(current), Catch::Equals(""));
}

TEST_CASE_METHOD(first_release, "a consumer of format 1 can be given its old default retries") {
  file().run(
      "UPDATE _millrace_definitions SET settings = json_set(settings, '$.maxRetries', 3) "
      "WHERE name = 'audit'");
  const auto retries = [&] {
    return file().scalar(
        "SELECT settings ->> 'maxRetries' FROM _millrace_definitions WHERE name = 'audit'");
  };
  auto& audit = config.at_pointer("/consumers/audit").as_object();
  audit.erase("maxRetries");
  CHECK_THAT(declare(config), Catch::Equals(""));
  CHECK(retries() == 20);
  audit["maxRetries"] = 3;
  CHECK_THAT(declare(config), Catch::Equals(""));
  CHECK(retries() == 3);
}

}  // namespace
}  // namespace millrace::test
