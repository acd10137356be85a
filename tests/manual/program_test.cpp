// The manual's shell scripts and configurations, on the real program.
#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "tests/app/relay/nats.hpp"
#include "tests/manual/manual.hpp"

namespace millrace::test {
namespace {

using boost::replace_all_copy;
using Catch::Contains;

// Someone who follows the manual in an empty folder.
struct reader : shop {
  reader() {
    for (const auto* made : {"model.json", "millrace.json"}) std::filesystem::remove(folder / made);
  }

  void configure(std::initializer_list<const char*> collections, json::object settings = {}) const {
    write_file(folder / "model.json", to_json(model_of(collections)));
    settings.insert({{"model", "model.json"}, {"database", "shop.db"}});
    write_file(folder / "millrace.json", to_json(settings));
  }

  // A command that adds its input to the file "given".
  void add_command(const std::string& name) const {
    write_file(folder / name, "#!/bin/sh\ncat >> given\n");
    permissions(folder / name, std::filesystem::perms::owner_all);
  }

  void put(const std::string& collection, const std::string& document) const {
    ok({"apply"}, fmt::format(R"({{"op": "put", "in": "{}", "doc": {}}})", collection, document));
  }

  process start_script(const std::string& script) const {
    return {{"bash", "-ec", "PATH=" MILLRACE_BIN_DIR ":$PATH\n" + script}, folder.path()};
  }

  json::value follow(const std::string& script) const {
    const auto done = start_script(script).finish();
    INFO(done.err);
    REQUIRE(done.status == 0);
    return done.items();
  }
};

json::value last_of(const json::value& items) {
  return items.at(items.as_array().size() - 1);
}

// All that it prints, up to the data of a stream's next event.
std::string until_event(process& client) {
  std::string printed;
  while (printed.find("data:") == std::string::npos) {
    const auto line = client.read_line();
    if (!line) FAIL(printed << client.wait().err);
    printed += *line;
  }
  return printed;
}

TEST_CASE_METHOD(reader, "README.md and queries.md: a CSV file is imported and queried") {
  write_file(folder / "films.csv", "genre,gross\ndrama,1\ncomedy,5\ndrama,2\n");
  CHECK(last_of(follow(example("README.sh.2"))) == R"({"genre": "drama", "gross": 3})"_json);
  write_file(folder / "orders.csv", "who,total\nann,1\nann,2\n");
  CHECK(last_of(follow(example("queries.sh.1"))) == R"({"who": "ann", "spent": 3})"_json);
}

TEST_CASE_METHOD(reader, "README.md and cli.md: the view includes the increment") {
  const auto printed = follow(example(GENERATE("README.sh.3", "cli.sh.1")));
  CHECK_THAT(to_json(printed), Contains(R"({"customer":"ann","orders":2,"total":47.5})"));
}

TEST_CASE_METHOD(reader, "configuration.md: the file works, and a slip in it is named") {
  configure({"loans"}, settings_in("configuration.json.1"));
  put("loans", R"({"id": 1, "branch": "east"})");
  CHECK(ok({"view", "loans_by_branch"}) == R"([{"branch": "east", "loans": 1}])"_json);
  write_file(folder / "millrace.json",
             replace_all_copy(example("configuration.json.1"), "views", "veiws"));
  CHECK(fails({"views"}) == example("configuration.text.1"));
}

TEST_CASE_METHOD(reader, "consumers.md: the command gets the changes") {
  configure({"orders"}, settings_in("consumers.json.2"));
  add_command("audit.sh");
  put("orders", R"({"id": "o1"})");
  ok({"work", "--drain"});
  CHECK(parse_json(read_file(folder / "given")).at("records") == ok({"changes"}));
}

TEST_CASE_METHOD(reader, "jobs.md: a command runs a job, and a report needs two counts") {
  configure({"orders"}, R"({"jobs": {"receipt": {"command": ["./receipt.sh"]}}})"_json.as_object());
  add_command("receipt.sh");
  CHECK(last_of(follow(example("jobs.sh.1"))).at("state") == "done");
  ok({"apply"}, example("jobs.json.1"));
  CHECK(last_of(ok({"jobs", "list"})).at("parents") == json::array{2, 3});
}

TEST_CASE_METHOD(reader, "jobs.md: a customer is welcomed once, on passing the mark") {
  auto settings = settings_in("jobs.json.2");
  settings["views"] = R"({"revenue": {"sql": "select sum(total) as total from orders"}})"_json;
  configure({"orders"}, settings);
  add_command("vip.sh");
  for (int id = 1; id <= 3; ++id) {
    put("orders", fmt::format(R"({{"id": {}, "total": 6000}})", id));
    ok({"work", "--drain"});
  }
  const auto jobs = ok({"jobs", "list"});
  CHECK(jobs.as_array().size() == 1);
  CHECK(jobs.at_pointer("/0/payload/newImage/total") == 12'000);
}

TEST_CASE_METHOD(reader, "live.md: watch prints the rows, and then a patch") {
  configure({"orders"}, {{"capture", true}});
  put("orders", R"({"id": 1, "total": 5, "status": "open"})");
  auto watching = start_script("exec " + example("live.sh.1"));
  CHECK(parse_json(watching.read_line().value()).at("rows") == R"([{"id": 1, "total": 5}])"_json);
  put("orders", R"({"id": 1, "total": 5, "status": "paid"})");
  CHECK(parse_json(watching.read_line().value()).at_pointer("/patch/0/op") == "remove");
}

TEST_CASE_METHOD(reader, "migrations.md: amounts become cents") {
  configure({"orders"});
  put("orders", R"({"id": 1, "total": 19.99})");
  configure({"sales"}, settings_in("migrations.json.1"));
  follow(example("migrations.sh.1"));
  CHECK(ok({"export", "sales"}) == R"([{"id": 1, "cents": 1999}])"_json);
  CHECK(exists(folder / "before.db"));
}

TEST_CASE_METHOD(reader, "operations.md: old events expire") {
  configure({"events"}, settings_in("operations.json.1"));
  put("events", R"({"id": 1, "occurredAt": "2001-01-01T00:00:00Z"})");
  put("events", R"({"id": 2, "occurredAt": "9001-01-01T00:00:00Z"})");
  ok({"work", "--drain"});
  CHECK(ok({"query", "$.events[*].id"}) == json::array{2});
}

TEST_CASE_METHOD(reader, "operations.md: bulk changes, a backup and a restore") {
  configure({"orders"});
  put("orders", R"({"id": 1, "status": "void"})");
  put("orders", R"({"id": 2, "region": "west"})");
  follow(example("operations.sh.1"));
  follow(replace_all_copy(example("operations.sh.2"), "/backups/", ""));
  CHECK(ok({"export", "orders"}) == R"([{"id": 2, "region": "pacific"}])"_json);
}

TEST_CASE_METHOD(reader, "query-plans.md: the tree is the one shown") {
  configure({"orders", "people"});
  for (const auto& [name, documents] : settings_in("queries.json.1"))
    for (int id = 0; auto document : documents.as_array()) {
      document.as_object()["id"] = ++id;
      put(name, to_json(document));
    }
  const auto command = example("query-plans.sh.1");
  const auto plan = last_of(follow(command.substr(0, command.rfind('|'))));
  std::string lines;
  for (const auto& line : plan.at("tree").as_array()) (lines += line.as_string()) += '\n';
  CHECK(lines == example("query-plans.text.1"));
}

TEST_CASE_METHOD(reader, "scaling.md: the hub sums what a partition relays") {
  nats_server nats;
  nats.start();
  auto relaying = settings_in("scaling.json.1");
  relaying.at("relay").at("url") = nats.url();
  relaying["views"] = R"({"revenue": {
    "sql": "select customer, sum(total) as total from orders group by customer"}})"_json;
  configure({"orders"}, relaying);
  put("orders", R"({"id": 1, "customer": "ann", "total": 5})");
  ok({"work", "--drain"});

  auto following = settings_in("scaling.json.2");
  following.at("follow").at("url") = nats.url();
  const site hub{following};
  hub.drain();
  CHECK(hub.ok({"view", "everywhere"}) == R"([{"customer": "ann", "total": 5}])"_json);
}

TEST_CASE_METHOD(reader, "server.md: curl writes an order, and follows the top three") {
  const auto address = fmt::format("127.0.0.1:{}", free_port());
  auto script = replace_all_copy(example("server.sh.1"), "localhost:7070", address);
  boost::replace_all(script, "serve &", "serve --listen " + address + " &");
  script.back() = '&';  // The stream has no end, so the script waits for that of its input.
  auto shell = start_script("trap 'kill $(jobs -p); wait' EXIT\n" + script + " cat");
  const auto printed = until_event(shell);
  CHECK(shell.finish().status == 0);
  CHECK_THAT(printed, Contains(R"({"customer":"ann","orders":1,"total":12.5})") &&
                          Contains(R"([{"id":"o1","total":12.5}])"));
}

TEST_CASE_METHOD(reader, "server.md: a live query streams through nginx and TLS") {
  const std::string nginx = MILLRACE_SOURCE_DIR "/.deps/nginx/sbin/nginx";
  if (!std::filesystem::exists(nginx)) return skip("nginx, which `./dev test` installs");
  configure({"orders"},
            R"({"capture": true, "server": {"hosts": ["db.example.com"]}})"_json.as_object());
  auto server = start_script("MILLRACE_TOKEN=t exec millrace serve --listen 127.0.0.1:0");
  const std::string url{parse_json(server.read_line().value()).at("listening").as_string()};

  const auto address = fmt::format("127.0.0.1:{}", free_port());
  auto site = replace_all_copy(example("server.nginx.1"), "http://127.0.0.1:7070", url);
  boost::replace_all(site, "listen 443", "listen " + address);
  for (const auto* place : {"/etc/ssl/private/", "/etc/ssl/"}) boost::erase_all(site, place);
  // Under root, nginx wants a user whose group exists. Under anyone else it ignores this one.
  write_file(folder / "nginx.conf",
             "user root; daemon off; master_process off; events {} http {" + site + "}");
  follow(
      "mkdir -p var/{log,run,tmp}/nginx; openssl req -x509 -newkey rsa:2048 -nodes "
      "-subj /CN=db.example.com -keyout db.example.com.key -out db.example.com.pem");
  const process proxy{{nginx, "-p", folder.path(), "-c", "nginx.conf"}, folder.path()};

  auto client = start_script(
      "exec curl -sSN --retry 5 --retry-connrefused --noproxy '*' --cacert db.example.com.pem "
      "--connect-to ::" +
      address +
      " https://db.example.com/v1/live -H 'Authorization: Bearer t' "
      R"(--json '{"ids": {"sql": "select id from orders"}}')");
  until_event(client);
  put("orders", R"({"id": "o1"})");
  CHECK_THAT(until_event(client), Contains(R"({"id":"o1"})"));
}

TEST_CASE_METHOD(reader, "views.md: views read views") {
  configure({"orders", "customers"}, settings_in("views.json.1"));
  put("customers", R"({"id": "c1", "region": "west"})");
  put("orders", R"({"id": 1, "customerId": "c1", "total": 5})");
  CHECK(ok({"view", "by_region"}) == R"([{"region": "west", "total": 5}])"_json);
  CHECK(ok({"view", "top_ten"}) == R"([{"customerId": "c1", "total": 5}])"_json);
}

TEST_CASE_METHOD(reader, "views.md: ranks, percentiles, windows and the clock") {
  auto settings = settings_in("views.json.2");
  const auto with_clock = settings_in("views.json.3");
  for (const auto& [name, view] : with_clock.at("views").as_object())
    settings.at("views").as_object()[name] = view;
  configure({"orders", "customers"}, settings);
  put("customers", R"({"id": "c1"})");
  for (int id = 0; id <= 4; ++id)
    put("orders",
        fmt::format(
            R"({{"id": {0}, "customerId": "c1", "total": {0}0, "at": "2001-01-01T00:0{0}Z"}})",
            id + 1));
  CHECK(last_of(ok({"view", "largest"})) == R"({"id": 3, "customerId": "c1", "place": 3})"_json);
  CHECK(ok({"view", "p95"}) == R"([{"total": 48}])"_json);
  CHECK(ok({"view", "hourly"}) ==
        R"([{"window_start": "2001-01-01T00:00:00Z", "orders": 5}])"_json);
  CHECK(ok({"view", "last_hour"}) == R"([{"orders": 0}])"_json);
  CHECK(ok({"view", "quiet"}) == R"([{"id": "c1"}])"_json);
}

}  // namespace
}  // namespace millrace::test
