#include <fstream>

#include <sys/stat.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

/// A shop with the consumer "audit", whose command is a shell script.
struct audited_shop : shop {
  void audit_with(const std::string& script, const json::object& settings = {}) const {
    write_file(folder / "audit.sh", "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(folder / "audit.sh", std::filesystem::perms::owner_all);
    auto audit = R"({"from": "orders", "command": ["./audit.sh"], "shardCount": 1,
                     "backoff": {"baseMs": 0}})"_json;
    for (const auto& one : settings) audit.as_object()[one.key()] = one.value();
    json::object config{{"model", "model.json"}, {"database", "shop.db"}, {"durability", "normal"}};
    config["consumers"].emplace_object()["audit"] = audit;
    write_file(folder / "millrace.json", to_json(config));
  }

  void put_orders(int first, int last) const {
    std::string lines;
    for (int i = first; i <= last; ++i)
      lines += R"({"op": "put", "in": "orders", "doc": {"id": "o)" + std::to_string(i) + "\"}}\n";
    ok({"apply"}, lines);
  }

  /// The keys of each batch that the script appended to `seen`.
  json::value batches() const {
    json::array all;
    for (const auto lines = finished_process{.out = read_file(folder / "seen")}.items();
         const auto& line : lines.as_array()) {
      auto& keys = all.emplace_back(json::array{}).get_array();
      for (const auto& record : line.at("records").as_array())
        keys.push_back(record.at_pointer("/keys/pk"));
    }
    return all;
  }

  json::value status() const { return ok({"consumers"}).at(0); }

  /// A named pipe, at which a script and the test meet.
  void make_pipe(const char* name) const { REQUIRE(mkfifo((folder / name).c_str(), 0600) == 0); }
  void await(const char* name) const { std::ifstream{folder / name}.get(); }
};

TEST_CASE_METHOD(audited_shop, "a command gets each batch once, in its config's folder") {
  audit_with(R"(cat >> seen; printf '%s|' "$@" > arguments; echo done)",
             {{"batchSize", 2}, {"command", {"./audit.sh", "$HOME; *", ""}}});
  put_orders(1, 3);
  CHECK(status().at("lag") == 3);
  const temp_dir elsewhere;
  const arguments from_afar{program, "-c", folder / "millrace.json", "work", "--drain"};
  CHECK(process{from_afar, elsewhere.path()}.finish().status == 0);
  ok({"work", "--drain"});
  CHECK(batches() == R"([["o1", "o2"], ["o3"]])"_json);
  CHECK(read_file(folder / "arguments") == "$HOME; *||");
  CHECK(status() == R"({"name": "audit", "state": "active", "position": 3, "lag": 0,
                        "deadLetters": 0, "checkpoints": [3]})"_json);
}

TEST_CASE_METHOD(audited_shop, "a command's failures are redelivered from the first") {
  const auto [printed, second] = GENERATE(table<std::string, std::string>({
      {R"({"batchItemFailures": ["00000000000000000005", 3]})", R"(["o3","o4","o5"])"},
      {"working\n{\"batchItemFailures\": [{\"itemIdentifier\": \"4\"}]}", R"(["o4","o5"])"},
      {R"({"batchItemFailures": ["9"]})", R"(["o1","o2"])"},
      {R"({"batchItemFailures": "3"})", R"(["o1","o2"])"},
      {"{\"batchItemFailures\": [3]}\n7", R"(["o1","o2"])"},
  }));
  write_file(folder / "answer", printed);
  audit_with("cat >> seen; cat answer; : > answer");
  put_orders(1, 5);
  ok({"work", "--drain"});
  CHECK(to_json(batches().at(1)) == second);
  CHECK(status().at("deadLetters") == 0);
}

TEST_CASE_METHOD(audited_shop, "a poison record is set aside, and can be redriven or discarded") {
  audit_with(R"(if grep -q '"o[25]"'; then echo 'cannot audit' >&2; exit 3; fi)");
  put_orders(1, 6);
  CHECK_THAT(run({"work", "--drain"}).err, Contains("gave up on change 2"));
  const auto dead = ok({"consumers", "dead"});
  REQUIRE(dead.as_array().size() == 2);
  CHECK(dead.at(0).at("reason") == "./audit.sh exited with status 3: cannot audit");
  CHECK(dead.at(1).at_pointer("/record/newImage/id") == "o5");

  audit_with("cat >> seen");
  CHECK(ok({"consumers", "discard", "audit", "--id", "1"}).at(0).at("discarded") == 1);
  CHECK_THAT(fails({"consumers", "redrive", "audit", "--id", "1"}), Contains("no dead letter 1"));
  CHECK(ok({"consumers", "redrive", "audit"}).at(0).at("redriven") == 1);
  ok({"work", "--drain"});
  CHECK_THAT(read_file(folder / "seen"), Contains(R"("redriven":true)"));
  CHECK(ok({"consumers", "reset", "audit", "--to", "4"}).at(0).at("lag") == 2);
  ok({"work", "--drain"});
  CHECK(batches() == R"([["o5"], ["o5", "o6"]])"_json);
  CHECK_THAT(run({"consumers", "drop", "audit"}).err, Contains("still has \"audit\""));
}

TEST_CASE_METHOD(audited_shop, "a command that exits with 100 sets its record aside at once") {
  audit_with(R"(if grep -q '"o3"'; then echo 'no such account' >&2; exit 100; fi)");
  put_orders(1, 6);
  ok({"work", "--drain"});
  const auto dead = ok({"consumers", "dead"});
  REQUIRE(dead.as_array().size() == 1);
  CHECK(dead.at(0).at_pointer("/record/newImage/id") == "o3");
  CHECK(dead.at(0).at("attempts") == 1);
  CHECK(dead.at(0).at("reason") == "./audit.sh exited with status 100: no such account");
}

TEST_CASE_METHOD(audited_shop, "a command that hangs, floods or dies is stopped, and says why") {
  const auto [script, timeout, reason] = GENERATE(table<std::string, int, std::string>({
      {"trap '' TERM; sleep 600", 100, "timed out after 100 ms"},
      {"yes", 60000, "printed more than 16 MiB"},
      {"kill -KILL $$", 60000, "was killed by signal 9"},
  }));
  audit_with(script, {{"timeoutMs", timeout}, {"maxRetries", 0}});
  put_orders(1, 1);
  ok({"work", "--drain"});
  CHECK_THAT(to_json(ok({"consumers", "dead", "audit"})), Contains(reason));
}

TEST_CASE_METHOD(audited_shop, "a command need not read a large batch, and leaves nothing behind") {
  make_pipe("held");
  audit_with("exec 3> held; sleep 600 &");
  ok({"import", "orders", "-"},
     R"({"id": "big", "customer": ")" + std::string(1 << 20, 'x') + "\"}");
  auto worker = start({"work", "--drain"});
  await("held");  // Until the last writer has gone.
  CHECK(worker.finish().status == 0);
  CHECK(status().at("lag") == 0);
}

TEST_CASE_METHOD(audited_shop, "a command that cannot start ends the work, and costs no record") {
  audit_with("", {{"command", json::array{"./missing.sh"}}, {"maxRetries", 0}});
  put_orders(1, 2);
  CHECK_THAT(fails({"work"}), Contains("cannot run ./missing.sh: No such file"));
  CHECK((status().at("lag") == 2 && status().at("deadLetters") == 0));
}

TEST_CASE_METHOD(audited_shop, "SIGTERM lets a command finish, or cancels it at no cost") {
  const bool finishes = GENERATE(true, false);
  make_pipe("started");
  make_pipe("go");
  audit_with("echo > started; cat go", {{"maxRetries", 0}});
  auto worker = start({"work", "--grace", finishes ? "60000" : "0"});
  put_orders(1, 1);
  await("started");
  worker.kill(SIGTERM);
  if (finishes) std::ofstream{folder / "go"} << "go";
  CHECK(worker.finish().status == 0);
  CHECK(status().at("lag") == (finishes ? 0 : 1));
  CHECK(status().at("deadLetters") == 0);
}

TEST_CASE_METHOD(audited_shop, "another worker takes over from one that is killed") {
  audit_with("cat >> seen; [ -e once ] || { : > once; kill -KILL $PPID; }", {{"leaseMs", 200}});
  put_orders(1, 2);
  CHECK(run({"work"}).status == 128 + SIGKILL);
  ok({"work", "--drain"});
  CHECK(batches() == R"([["o1", "o2"], ["o1", "o2"]])"_json);
}

TEST_CASE_METHOD(audited_shop, "a drain includes what its commands write") {
  audit_with(std::string{R"(cat >> seen; echo '{"id": "echo"}' | ')"} + program +
             "' import orders - 2> /dev/null; true");
  put_orders(1, 1);
  ok({"work", "--drain"});
  CHECK(batches() == R"([["o1"], ["echo"]])"_json);
}

TEST_CASE_METHOD(audited_shop, "changes and commands can have DynamoDB's format") {
  audit_with("cat > seen", {{"format", "dynamodb"}});
  put_orders(1, 2);
  ok({"work", "--drain"});
  const auto records = ok({"changes", "--format", "dynamodb"});
  CHECK(records.at(1).at_pointer("/dynamodb/Keys") == R"({"id": {"S": "o2"}})"_json);
  CHECK(parse_json(read_file(folder / "seen")).at("Records") == records);
}

TEST_CASE_METHOD(audited_shop, "changes --follow prints old changes, and then each new one") {
  put_orders(1, 2);
  auto follower = start({"changes", "--follow", "--after", "1"});
  CHECK_THAT(follower.read_line().value(), Contains("\"o2\""));
  put_orders(3, 3);
  CHECK_THAT(follower.read_line().value(), Contains("\"o3\""));
  follower.close_output();
  put_orders(4, 4);
  CHECK(follower.wait().status == 0);
}

TEST_CASE_METHOD(audited_shop, "mistakes about consumers are named") {
  audit_with("");
  put_orders(1, 1);
  CHECK_THAT(fails({"consumers", "reset"}, "", 2), Contains("a consumer's name"));
  CHECK_THAT(fails({"consumers", "purge"}, "", 2), Contains("list, dead"));
  CHECK_THAT(fails({"consumers", "drop", "audit", "--id", "1"}, "", 2), Contains("--id only"));
  CHECK_THAT(fails({"consumers", "dead", "audti"}), Contains("did you mean \"audit\""));
  for (const auto bad = R"({"command": "./audit.sh", "from": "order", "format": "aws", "events": [],
                            "timeoutMs": 0, "shardCount": 0, "startingPosition": "now"})"_json;
       const auto& one : bad.as_object()) {
    json::object settings;
    settings[one.key()] = one.value();
    audit_with("", settings);
    CHECK_THAT(fails({"work", "--drain"}),
               Contains("millrace.json") && Contains("/consumers/audit/" + std::string{one.key()}));
  }
}

}  // namespace
}  // namespace millrace::test
