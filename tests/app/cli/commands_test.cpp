#include <sstream>

#include <fmt/format.h>
#include <sqlite3.h>

#include "tests/app/cli/shop.hpp"
#include "tests/app/column.hpp"

namespace millrace::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

constexpr std::string_view three_orders = "id,customer,total\n007,ann,5\nb,bo,7\nc,ann,30\n";

json::value revenue_of_three() {
  return R"([{"customer": "ann", "orders": 2, "total": 35},
             {"customer": "bo", "orders": 1, "total": 7}])"_json;
}

std::string numbered(fmt::format_string<int&> pattern, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(pattern, i) + '\n';
  return text;
}

TEST_CASE_METHOD(shop, "init writes a project that works, and replaces nothing") {
  CHECK_THAT(fails({"init"}), Contains("MR2004") && Contains("exists already"));
  fs::create_directory(folder / "new");
  CHECK(ok({"init", "-c", "new/millrace.json"}).as_array().size() == 2);
  ok({"-c", "new/millrace.json", "import", "orders", "-"}, three_orders);
  CHECK(ok({"view", "revenue", "-c", "new/millrace.json"}) == revenue_of_three());
  CHECK(fs::exists(folder / "new/millrace.db"));
}

TEST_CASE_METHOD(shop, "what is imported can be read in every way") {
  CHECK(ok({"import", "orders", "-"}, three_orders) ==
        R"([{"collection": "orders", "imported": 3, "position": 3}])"_json);
  ok({"import", "counters", "-"}, R"([{"id": -7, "n": 1}])");

  CHECK(run({"get", "orders", "007"}).out == "{\"id\":\"007\",\"customer\":\"ann\",\"total\":5}\n");
  CHECK(ok({"get", "counters", "-7"}) == R"([{"id": -7, "n": 1}])"_json);
  CHECK(column(ok({"export", "orders"}), "id") == R"(["007", "b", "c"])"_json);
  CHECK(ok({"view", "revenue"}) == revenue_of_three());
  CHECK(ok({"views"}) ==
        R"([{"name": "revenue", "position": 6, "lag": 0, "mode": "incremental",
          "stalenessMs": 0}])"_json);
  CHECK(ok({"check"}) ==
        R"([{"ok": true, "documents": 4, "changes": 6, "views": 1, "problems": []}])"_json);

  ok({"--db", "copy.db", "import", "orders", "-"}, run({"export", "orders"}).out);
  CHECK(ok({"export", "orders", "--db", "copy.db"}) == ok({"export", "orders"}));
}

TEST_CASE_METHOD(shop, "changes pages through the log, after a position and from a collection") {
  ok({"import", "counters", "-"}, numbered(R"({{"id": {}}})", 2500));
  ok({"import", "orders", "-"}, three_orders);
  const auto all = ok({"changes"});
  REQUIRE(all.as_array().size() == 2503);
  const std::string tenth{all.at(9).at("sequenceNumber").as_string()};
  CHECK(ok({"changes", "--after", tenth}).at(0) == all.at(10));
  CHECK(column(ok({"changes", "--from", "orders", "--after", "2501"}), "newImage") ==
        R"([{"id": "b", "customer": "bo", "total": 7},
            {"id": "c", "customer": "ann", "total": 30}])"_json);
  CHECK(ok({"changes", "--from", "orders", "--from", "counters"}) == all);
  CHECK(ok({"changes", "--after", "2503"}) == "[]"_json);
}

TEST_CASE_METHOD(shop, "a failure exits 1 with its code, and a usage error exits 2") {
  ok({"import", "orders", "-"}, three_orders);
  CHECK_THAT(fails({"get", "orders", "z"}), Contains("JD2006") && Contains("\"z\""));
  CHECK_THAT(fails({"get", "counters", "z"}), Contains("JD2002"));
  CHECK_THAT(fails({"export", "order"}), Contains("JD2004"));
  CHECK_THAT(fails({"view", "profit"}), Contains("JD2004"));
  CHECK_THAT(fails({"changes", "--from", "order"}), Contains("JD2004"));
  CHECK_THAT(fails({"import", "orders", "none.csv"}), Contains("MR2004") && Contains("none.csv"));
  CHECK_THAT(fails({"views", "-c", "none.json"}), Contains("none.json"));
  CHECK_THAT(fails({"views", "--db", "model.json"}), Contains("JD2005") && Contains("model.json"));

  CHECK_THAT(fails({}, "", 2), Contains("--help"));
  CHECK_THAT(fails({"exprot"}, "", 2), Contains("did you mean \"export\""));
  CHECK_THAT(fails({"get", "orders"}, "", 2), Contains("KEY"));
  CHECK_THAT(fails({"views", "extra"}, "", 2), Contains("extra"));
  CHECK_THAT(fails({"import", "orders", "-", "--batch", "0"}, "", 2), Contains("--batch"));
  CHECK_THAT(fails({"changes", "--after", "-1"}, "", 2), Contains("--after"));
  CHECK_THAT(fails({"apply", "--db", ""}, "", 2), Contains("a file name"));
}

TEST_CASE_METHOD(shop, "a key may be spelled like a command or an option") {
  ok({"import", "orders", "-"}, "id\nviews\n--db\n");
  CHECK(ok({"get", "orders", "views"}) == R"([{"id": "views"}])"_json);
  CHECK(ok({"get", "--", "orders", "--db"}) == R"([{"id": "--db"}])"_json);
}

TEST_CASE_METHOD(shop, "the manual names every command and option that the help does") {
  const auto manual = read_file(MILLRACE_SOURCE_DIR "/docs/cli.md");
  const auto help = run({"--help"}).out;
  std::istringstream commands{help.substr(help.find("Commands:\n") + 10)};
  auto all_help = help;
  for (std::string name, rest; commands >> name && std::getline(commands, rest);) {
    if (name == "Examples:") break;
    CHECK_THAT(manual, Contains("| `" + name));
    all_help += run({name, "--help"}).out;
  }
  CHECK_THAT(all_help, Contains("--batch"));
  for (auto at = all_help.find("--"); at != std::string::npos; at = all_help.find("--", at + 2))
    CHECK_THAT(manual, Contains(all_help.substr(at, all_help.find_first_of(" `\n", at) - at)));
}

TEST_CASE_METHOD(shop, "an error in a definition names its file") {
  configure(R"({"broken": {"query": {"$nope": 1}}})");
  CHECK_THAT(fails({"apply"}), Contains("JQ0002: millrace.json") && Contains("broken"));
  configure("{}");
  write_file(folder / "model.json", R"({"$model": "0.1", "collections": {}})");
  CHECK_THAT(fails({"apply"}), Contains("JD0005: model.json"));
}

TEST_CASE_METHOD(shop, "reading creates no database") {
  const auto command = GENERATE(arguments{"export", "orders"}, arguments{"view", "revenue"},
                                arguments{"views"}, arguments{"changes"}, arguments{"check"});
  const auto before_first_write = run(command);
  CHECK(before_first_write.status == 0);
  CHECK_THAT(before_first_write.err, Contains("shop.db does not exist yet"));

  auto mistyped = command;
  mistyped.emplace_back("--db=shpo.db");
  CHECK_THAT(fails(mistyped), Contains("there is no database shpo.db"));
  CHECK(std::distance(fs::directory_iterator{folder.path()}, {}) == 2);
}

TEST_CASE_METHOD(shop, "a read-only file can be read and checked") {
  ok({"import", "orders", "-"}, three_orders);
  const auto limited = [&](const arguments& command, std::string_view input = {}) {
    return start(command, {.obeys_permissions = true}).finish(input);
  };
  fs::permissions(folder / "shop.db", fs::perms::owner_read);
  CHECK(limited({"view", "revenue"}).items() == revenue_of_three());
  CHECK(limited({"export", "orders"}).items().as_array().size() == 3);
  CHECK(limited({"check"}).status == 0);
  CHECK(limited({"import", "orders", "-"}, "id\nd\n").status == 1);

  fs::permissions(folder / "shop.db", fs::perms::owner_write, fs::perm_options::add);
  CHECK(limited({"import", "orders", "-"}, "id\nd\n").status == 0);

  fs::permissions(folder.path(), fs::perms::owner_write, fs::perm_options::remove);
  CHECK_THAT(limited({"check"}).err, Contains("make its folder writable"));
  fs::permissions(folder.path(), fs::perms::owner_all);
}

TEST_CASE_METHOD(shop, "a view declared over existing documents is current at its first read") {
  ok({"import", "orders", "-"}, three_orders);
  configure(R"({"large": {"query": {"$for": {"o": "$.orders[*]"},
                "$where": {"$gt": ["$o.total", 5]}, "$return": {"id": "$o.id"}}}})");
  CHECK(ok({"view", "large"}) == R"([{"id": "b"}, {"id": "c"}])"_json);
}

TEST_CASE_METHOD(shop, "check fails once a document has been changed behind the store's back") {
  ok({"import", "orders", "-"}, three_orders);
  sqlite3* file = nullptr;
  sqlite3_open((folder / "shop.db").c_str(), &file);
  sqlite3_db_config(file, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
  CHECK(sqlite3_exec(file, "delete from orders where key = 'b'", nullptr, nullptr, nullptr) == 0);
  sqlite3_close(file);
  const auto done = run({"check"});
  CHECK(done.status == 1);
  CHECK(done.items().at(0).at("ok") == false);
  CHECK_THAT(done.err, Contains("MR2013") && Contains("revenue"));
}

TEST_CASE_METHOD(shop, "a bad record undoes the import, or with --batch only its own batch") {
  const auto [bad, words] = GENERATE(table<std::string, std::string>({
      {R"({"id": "x", "total": "5"})", "total"},
      {R"({"id": "0"})", "JD2001"},
      {R"({"id": )", "MR2001"},
  }));
  write_file(folder / "in.jsonl", numbered(R"({{"id": "{}"}})", 9000) + bad + "\n");
  CHECK_THAT(fails({"import", "orders", "in.jsonl"}),
             Contains("in.jsonl, line 9001") && Contains(words));
  CHECK(ok({"export", "orders"}) == "[]"_json);
  CHECK(ok({"changes"}) == "[]"_json);

  CHECK_THAT(fails({"import", "orders", "in.jsonl", "--batch", "4000"}), Contains("first 8000"));
  CHECK(ok({"export", "orders"}).as_array().size() == 8000);
}

TEST_CASE_METHOD(shop, "import fails without waiting for the end of its input") {
  auto child = start({"import", "orders", "-"});
  child.send("{\"id\": 1}\n");
  CHECK(child.wait().status == 1);
}

TEST_CASE_METHOD(shop, "import's options reach the reader") {
  ok({"import", "orders", "-", "--format", "csv", "--encoding", "latin1", "--delimiter", ":",
      "--decimal", ",", "--header-line", "2"},
     "[title]\nid:total\ncaf\xE9:5,0\n");
  CHECK(ok({"export", "orders"}) == R"([{"id": "café", "total": 5}])"_json);
}

TEST_CASE_METHOD(shop, "apply runs no part of a transaction that spans lines") {
  CHECK_THAT(fails({"apply"}, R"(
[
  {"op": "put", "in": "orders", "doc": {"id": "a"}},
  {"op": "put", "in": "orders", "doc": {"id": "b"}}
])"),
             Contains("line 2: this JSON spans several lines"));
  CHECK(ok({"export", "orders"}) == "[]"_json);
}

TEST_CASE_METHOD(shop, "apply answers each line in order, and goes on after a refusal") {
  const auto done = run({"apply"},
                        "\xEF\xBB\xBF"
                        R"({"op": "insert", "in": "orders", "doc": {"id": "a"}}

[{"op": "delete", "in": "orders", "key": "a"}, {"op": "put", "in": "orders", "doc": {"id": 1}}]
{"op":
{"op": "drop"}
)" + std::string(200, '[') + "\r\n" +
                            std::string(17 << 20, 'x') +
                            R"(
{"op": "increment", "in": "orders", "key": "a", "path": "/total", "by": 2})");
  CHECK(done.status == 1);
  CHECK_THAT(done.err, Contains("refused 5 of 7") && Contains("standard input, line 3"));
  auto answers = done.items().as_array();
  REQUIRE(answers.size() == 7);
  CHECK(answers.front() == R"({"position": 1, "results": ["a"]})"_json);
  CHECK(answers.back().at("results") == R"([{"id": "a", "total": 2}])"_json);
  CHECK(answers.back().at("position").as_int64() > answers.front().at("position").as_int64());
  const auto errors = column(json::array(answers.begin() + 1, answers.end() - 1), "error");
  CHECK(column(errors, "code") == R"(["JD2003", "MR2001", "MR2003", "MR2002", "MR2002"])"_json);
  CHECK(column(errors, "line") == "[3, 4, 5, 6, 7]"_json);
}

TEST_CASE_METHOD(shop, "apply answers while it waits for more input") {
  auto child = start({"apply"});
  for (int i = 1; i <= 3; ++i) {
    child.send(fmt::format(R"({{"op": "put", "in": "counters", "doc": {{"id": {}}}}})", i) + "\n{");
    CHECK(parse_json(child.read_line().value()).at("position") == i);
    CHECK(ok({"export", "counters"}).as_array().size() == static_cast<std::size_t>(i));
    child.send("\n");
    CHECK_THAT(child.read_line().value(), Contains("MR2001"));
  }
}

TEST_CASE_METHOD(shop, "an endless line is refused in bounded memory") {
  const auto done = run(GENERATE(arguments{"apply", "/dev/zero"},
                                 arguments{"import", "orders", "/dev/zero", "--format", "csv"}));
  CHECK(done.status == 1);
  CHECK_THAT(done.err, Contains("MR2002: /dev/zero, line 1"));
  CHECK(done.peak_kib < 200 << 10);
}

TEST_CASE_METHOD(shop, "a closed pipe ends a command quietly") {
  ok({"import", "orders", "-"}, numbered(R"({{"id": "{:0100}"}})", 3000));
  auto reader = start({"export", "orders"});
  REQUIRE(reader.read_line());
  reader.close_output();
  const auto exported = reader.wait();
  CHECK(exported.status == 0);
  CHECK(exported.err.empty());

  auto writer = start({"apply"});
  writer.close_output();
  writer.send(R"({"op": "put", "in": "orders", "doc": {"id": "a"}})"
              "\n");
  const auto applied = writer.wait();
  CHECK(applied.status == 141);
  CHECK(applied.err.empty());

  // Only the answer was lost.
  CHECK(ok({"get", "orders", "a"}) == R"([{"id": "a"}])"_json);
  ok({"import", "orders", "-"}, R"({"id": "b"})");
  CHECK(ok({"export", "orders"}).as_array().size() == 3002);
  ok({"check"});
}

TEST_CASE_METHOD(shop, "a terminal gets a table, and none of the user's control characters") {
  ok({"import", "orders", "-"}, R"({"id": "東京", "total": 120} {"id": "b", "total": 7}
                                   {"id": "c", "\n": "\u001b[2J\u009b"})");
  const auto on_terminal = [&](const arguments& command) {
    auto text = start(command, {.terminal = true}).finish().out;
    std::erase(text, '\r');
    return text;
  };
  const auto table = on_terminal({"export", "orders"});
  CHECK(table == R"(id    total  \n
----  -----  ---------------
東京    120
b         7
c            \u001b[2J\u009b
)");
  CHECK(run({"export", "orders", "--table"}).out == table);
  CHECK(on_terminal({"--json", "get", "orders", "c"}) ==
        "{\"id\":\"c\",\"\\n\":\"\\u001b[2J\\u009b\"}\n");
  CHECK_THAT(on_terminal({"export", "\033[2J"}), Contains("JD2004") && !Contains("\033"));
}

TEST_CASE_METHOD(shop, "integers past 2^53 keep their digits everywhere") {
  ok({"import", "orders", "-"}, "id,customer,total\na,ann,9007199254740992\n");
  ok({"import", "orders", "-"}, R"({"id": "b", "customer": "ann", "total": 9007199254740993})");
  ok({"import", "counters", "-"}, "id,n\n9007199254740992,2\n9007199254740993,3\n");
  for (const auto& command : {arguments{"export", "orders"}, arguments{"changes"}})
    CHECK_THAT(run(command).out, Contains(":9007199254740992}") && Contains(":9007199254740993}"));
  CHECK(run({"get", "counters", "9007199254740993"}).out == "{\"id\":9007199254740993,\"n\":3}\n");
  CHECK(run({"view", "revenue"}).out ==
        "{\"customer\":\"ann\",\"orders\":2,\"total\":18014398509481985}\n");
}

}  // namespace
}  // namespace millrace::test
