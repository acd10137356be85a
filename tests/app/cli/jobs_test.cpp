#include <fstream>
#include <random>
#include <set>
#include <thread>

#include <sys/stat.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

/// A shop with the kind of job "task", whose command is a shell script.
struct busy_shop : shop {
  void define(const std::string& script, const json::value& settings = json::object{}) const {
    auto task = R"({"backoff": {"baseMs": 0}})"_json.as_object();
    task["command"] = json::array{"sh", "-c", script};
    for (const auto& one : settings.as_object()) task[one.key()] = one.value();
    json::object config{{"model", "model.json"}, {"database", "shop.db"}, {"durability", "normal"}};
    config["jobs"].emplace_object()["task"] = task;
    write_file(folder / "millrace.json", to_json(config));
  }

  json::value shown(const char* id = "1") const { return ok({"jobs", "show", id}).at(0); }

  /// Starts `work` on a job whose command has a child, and returns once both run.
  template <class Then>
  void with_long_job(const json::value& settings, const Then& then) const {
    define(long_script, settings);
    REQUIRE(mkfifo((folder / "alive").c_str(), 0600) == 0);
    ok({"jobs", "enqueue", "task"});
    auto worker = start({"work", "--drain", "--grace", "50"});
    std::ifstream alive{folder / "alive"};
    REQUIRE(alive.get() == '\n');
    then(worker);
    CHECK(alive.get() == EOF);  // So the child has ended too.
    CHECK(worker.finish().status == 0);
  }

  std::string long_script = "exec 3> alive; sleep 600 & echo >&3; wait";
};

TEST_CASE_METHOD(busy_shop, "a job's command gets its payload, and gives its result or its error") {
  define(R"(read -r line; echo "$MILLRACE_IDEMPOTENCY_KEY" >> "keys$MILLRACE_JOB_ID"
            case $line in
              '"flaky"') [ "$MILLRACE_JOB_ATTEMPT" = 2 ] && echo "$MILLRACE_JOB_KIND";;
              '"broken"') echo 'no paper' >&2; exit 3;;
              '"hopeless"') exit 100;;
              *) echo "[$line]";;
            esac)",
         {{"maxAttempts", 3}});
  for (const auto* payload : {R"j({"n": "$(x)"})j", R"("flaky")", R"("broken")", R"("hopeless")"})
    ok({"jobs", "enqueue", "task", payload});
  ok({"jobs", "enqueue", "task", "5", "--delay", "600000"});
  ok({"apply"}, R"({"op": "enqueue", "kind": "elsewhere"})");
  ok({"work", "--drain"});

  CHECK(shown().at("result") == R"j([{"n": "$(x)"}])j"_json);
  CHECK(shown("2").at("result") == "task");
  const auto key = read_file(folder / "keys2").substr(0, 15);
  CHECK(read_file(folder / "keys2") == key + key);
  CHECK(shown("3").at("attempts") == 3);
  CHECK_THAT(to_json(shown("3").at("errors")), Contains("no paper"));
  CHECK(shown("4").at("attempts") == 1);
  CHECK(ok({"jobs", "list", "--state", "dead"}).as_array().size() == 2);
  CHECK(ok({"jobs", "kinds", "task"}) == R"([{"kind": "task", "waiting": 1, "running": 0,
                                 "done": 2, "dead": 2, "cancelled": 0, "paused": false}])"_json);

  CHECK(ok({"jobs", "retry", "3"}).at(0).at("state") == "waiting");
  CHECK(ok({"jobs", "retry", "--kind", "task"}).at(0).at("retried") == 1);
  CHECK(ok({"jobs", "cancel", "5"}).at(0).at("state") == "cancelled");
  ok({"jobs", "pause", "task"});
  ok({"work", "--drain"});
  CHECK(shown("3").at("attempts") == 0);
}

TEST_CASE_METHOD(busy_shop, "jobs refuses what it cannot do, and says why") {
  define("true", {{"command", json::array{"./missing"}}});
  CHECK_THAT(run({"jobs", "enqueue", "tusk"}).err, Contains("did you mean \"task\""));
  CHECK_THAT(fails({"jobs", "enqueue", "task", "{"}), Contains("MR2001"));
  CHECK_THAT(fails({"jobs", "show", "9"}), Contains("MR2021"));
  CHECK_THAT(fails({"jobs", "retry", "1"}), Contains("MR2022"));
  CHECK_THAT(fails({"jobs", "next", "task"}), Contains("no schedule"));
  for (const auto& usage : std::vector<arguments>{{"jobs", "lst"},
                                                  {"jobs", "show"},
                                                  {"jobs", "list", "--state", "late"},
                                                  {"jobs", "cancel", "1", "--kind", "task"}})
    fails(usage, "", 2);

  ok({"jobs", "enqueue", "task"});
  CHECK_THAT(fails({"work", "--drain"}), Contains("MR2004") && Contains("./missing"));
  CHECK(shown("2").at("attempts") == 0);
  define("true", {{"cron", "0 0 31 2 *"}});
  CHECK_THAT(fails({"work"}), Contains("millrace.json") && Contains("/jobs/task/cron"));
  define("true", {{"timezone", "UTC"}});
  CHECK_THAT(fails({"work"}), Contains("/jobs/task/cron"));
}

TEST_CASE_METHOD(busy_shop, "the configuration's schedules and triggers reach the file") {
  define("cat", R"({"cron": "30 2 * * *", "timezone": "America/New_York", "on": {
    "from": "orders", "where": {"$gt": ["$it.total", 10]}, "when": "enters"}})"_json);
  CHECK(ok({"jobs", "next", "task", "--after", "2027-03-13T12:00:00Z", "--count", "1"}) ==
        R"([{"at": "2027-03-14T07:00:00Z"}])"_json);
  for (const auto* total : {"5", "20", "30"})
    ok({"apply"},
       R"({"op": "put", "in": "orders", "doc": {"id": "a", "total": )" + std::string{total} + "}}");
  ok({"work", "--drain"});
  const auto all = ok({"jobs", "list"}).as_array();
  REQUIRE(all.size() == 1);
  CHECK(all[0].at_pointer("/result/newImage/total") == 20);

  define("cat");
  ok({"jobs", "drop-trigger", "task"});
  ok({"jobs", "drop-schedule", "task"});
  CHECK_THAT(fails({"jobs", "drop-trigger", "task"}), Contains("MR2021"));
  CHECK(ok({"consumers"}) == json::array{});
}

TEST_CASE_METHOD(busy_shop, "a config removes the rules that it leaves out, unless it keeps them") {
  define("true", R"({"cron": "@yearly", "skipIfUnfinished": true, "on": {"from": "orders"}})"_json);
  ok({"work", "--drain"});
  const bool keeps = GENERATE(true, false);
  auto config = R"({"model": "model.json", "database": "shop.db",
                    "jobs": {"task": {"command": ["true"]}}})"_json;
  config.at_pointer("/jobs/task").as_object()["keepRules"] = keeps;
  write_file(folder / "millrace.json", to_json(config));
  ok({"jobs", "enqueue", "task"});
  ok({"apply"}, R"({"op": "put", "in": "orders", "doc": {"id": "a"}})");
  ok({"work", "--drain"});
  const auto kind = ok({"jobs", "kinds"}).at(0).as_object();
  CHECK(kind.contains("nextTick") == keeps);
  CHECK(kind.at("done") == (keeps ? 2 : 1));

  define("true", {{"keepRules", true}});
  CHECK_THAT(fails({"work"}), Contains("/jobs/task/backoff") && Contains("keepRules"));
}

TEST_CASE_METHOD(busy_shop, "a job's whole process group is stopped") {
  SECTION("by its timeout") {
    with_long_job({{"timeoutMs", 500}, {"maxAttempts", 1}}, [](process&) {});
    CHECK(shown().at_pointer("/errors/0/reason") == "it timed out after 500 ms");
  }
  SECTION("by a cancel from another process") {
    with_long_job({{"leaseMs", 3'600'000}}, [&](process&) { ok({"jobs", "cancel", "1"}); });
    CHECK(shown().at("state") == "cancelled");
  }
  SECTION("by SIGTERM, at no cost to the job") {
    with_long_job({{"leaseMs", 3'600'000}}, [](process& worker) { worker.kill(SIGTERM); });
    CHECK(shown().at("waitsFor") == "worker");
    CHECK(shown().at("attempts") == 0);
  }
}

TEST_CASE_METHOD(busy_shop, "stopping a job reaches a child in a process group of its own") {
  long_script = "exec 3> alive; timeout 600 sh -c 'echo >&3; exec sleep 600' & wait";
  with_long_job({{"leaseMs", 3'600'000}}, [&](process&) { ok({"jobs", "cancel", "1"}); });
}

TEST_CASE_METHOD(busy_shop, "retrying a kind says why a job stays dead") {
  define("exit 100");
  for (int count = 0; count < 2; ++count) {
    ok({"jobs", "enqueue", "task", "--unique", "same"});
    ok({"work", "--drain"});
  }
  const auto done = run({"jobs", "retry", "--kind", "task"});
  CHECK(done.items().at_pointer("/0/retried") == 1);
  CHECK_THAT(done.err, Contains("1 could not be retried") && Contains("unique key"));
}

TEST_CASE_METHOD(busy_shop, "three workers drain 10,000 jobs while they are being killed") {
  constexpr std::size_t total = 10'000;
  define("true", R"({"command": ["sh", "-c", "echo $MILLRACE_JOB_ID >> ran"], "concurrency": 3,
                     "prefetch": 6, "leaseMs": 500, "maxAttempts": 50})"_json);
  ok({"apply"}, to_json(json::array(total, R"({"op": "enqueue", "kind": "task"})"_json)));
  const auto count = [&](const char* state) {
    return ok({"jobs", "kinds"}).at(0).at(state).to_number<std::size_t>();
  };
  std::array<std::optional<process>, 3> workers;
  const arguments work{program, "work", "--drain"};
  for (auto& worker : workers) worker.emplace(work, folder.path());
  std::mt19937 random{Catch::rngSeed()};
  int kills = 0;
  for (std::size_t next = 0; next < total; next += 1 + random() % 500, ++kills) {
    while (count("done") < next) {
      REQUIRE(count("dead") == 0);
      std::this_thread::sleep_for(std::chrono::milliseconds{50});
    }
    auto& victim = workers.at(random() % workers.size());
    victim->kill();
    victim.emplace(work, folder.path());
  }
  for (auto& worker : workers) CHECK(worker->finish().status == 0);

  CHECK(kills >= 20);
  CHECK(count("done") == total);
  const auto listed = run({"jobs", "list"}).out;
  CHECK(listed.find("lease lapsed") != std::string::npos);
  std::ifstream ran{folder / "ran"};
  CHECK(std::set<int>{std::istream_iterator<int>{ran}, {}}.size() == total);
  ok({"check"});
}

}  // namespace
}  // namespace millrace::test
