#include <fstream>

#include <sys/stat.h>

#include "tests/app/cli/shop.hpp"

// What holds for a job's command and a consumer's alike, under both `work` and `serve`.
namespace millrace::test {
namespace {

using Catch::Contains;

/// A shop with one piece of work, which a single failure would make dead.
struct one_task : shop {
  /// `is_job` chooses between a job and a consumer's record.
  void define(bool is_job, const std::string& script, json::object config = {}) {
    is_job_ = is_job;
    auto task = is_job ? json::object{{"maxAttempts", 1}} : json::object{{"maxRetries", 0}};
    task["command"] = json::array{"sh", "-c", script};
    config["model"] = "model.json";
    config["database"] = "shop.db";
    config[is_job ? "jobs" : "consumers"].emplace_object()["task"] = task;
    write_file(folder / "millrace.json", to_json(config));
    ok({"apply"}, is_job ? R"({"op": "enqueue", "kind": "task"})"
                         : R"({"op": "put", "in": "orders", "doc": {"id": "a"}})");
    REQUIRE(mkfifo((folder / "alive").c_str(), 0600) == 0);
  }

  static arguments running(bool serves) {
    return serves ? arguments{"serve", "--listen", "127.0.0.1:0"} : arguments{"work"};
  }

  std::string state() const {
    if (is_job_) return std::string{ok({"jobs", "show", "1"}).at(0).at("state").as_string()};
    const auto status = ok({"consumers"}).at(0);
    if (status.at("deadLetters") != 0) return "dead";
    return status.at("lag") == 0 ? "done" : "waiting";
  }

private:
  bool is_job_ = false;
};

TEST_CASE_METHOD(one_task, "a command inherits three descriptors, and none of our secrets") {
  const auto config = R"({"server": {"tokens": {"app": {"env": "APP_TOKEN"}},
                                     "jwt": {"env": "JWT_KEY"}}})"_json;
  // The listing is made by a child, to show the shell's descriptors and not its own.
  define(GENERATE(true, false), "env > seen; (ls /proc/$$/fd > open); echo > alive",
         config.as_object());
  const std::string secret = "=hush-0123456789-0123456789-0123456789";
  arguments command{"env",
                    "MILLRACE_TOKEN" + secret + "a",
                    "MILLRACE_TOKEN_FILE_OLD" + secret,
                    "APP_TOKEN" + secret + "b",
                    "JWT_KEY" + secret,
                    "APP_TOKEN_HINT=kept",
                    "sh",
                    "-c",
                    R"(exec "$0" "$@" 7< model.json)",
                    program};
  std::ranges::copy(running(GENERATE(true, false)), std::back_inserter(command));
  const process worker{command, folder.path()};
  std::ifstream{folder / "alive"}.get();
  CHECK(read_file(folder / "open") == "0\n1\n2\n");
  CHECK_THAT(read_file(folder / "seen"), !Contains("hush") && Contains("APP_TOKEN_HINT=kept"));
}

TEST_CASE_METHOD(one_task, "a signal that reaches a command too costs its work nothing") {
  const std::string name = GENERATE("TERM", "INT");
  const std::string to_parent = "kill -" + name + " $PPID; ";
  const std::string to_self = "kill -" + name + " $$; ";
  const auto script =
      GENERATE_COPY(to_parent + to_self, "trap 'exit 1' TERM INT; " + to_parent + to_self,
                    // The command has ended by the time that its parent hears.
                    "setsid sh -c \": > ready; cat alive; " + to_parent +
                        "\" & until [ -e ready ]; do :; done; exec 3> alive; " + to_self);
  define(GENERATE(true, false), script);
  ok(running(GENERATE(true, false)));
  CHECK(state() == "waiting");
}

TEST_CASE_METHOD(one_task, "a signal that reaches only the command is a failure") {
  define(GENERATE(true, false), "kill -TERM $$");
  ok({"work", "--drain"});
  CHECK(state() == "dead");
}

TEST_CASE_METHOD(one_task, "a command and its children end with a worker that is killed") {
  define(GENERATE(true, false),
         "trap '' TERM HUP IO; cat > /dev/null; exec 3> alive; sleep 600 & echo >&3; wait");
  auto worker = start(running(GENERATE(true, false)));
  std::ifstream alive{folder / "alive"};
  REQUIRE(alive.get() == '\n');
  worker.kill(SIGKILL);
  CHECK(alive.get() == EOF);
}

TEST_CASE_METHOD(one_task, "a command that exits with 75 runs again, at no cost") {
  define(GENERATE(true, false),
         R"(echo >> runs; [ $(wc -l < runs) = 3 ] || { echo '{"delayMs": 0}'; exit 75; })");
  ok({"work", "--drain"});
  CHECK(state() == "done");
  CHECK(read_file(folder / "runs") == "\n\n\n");
}

}  // namespace
}  // namespace millrace::test
