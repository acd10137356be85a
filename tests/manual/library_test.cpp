// Each test declares what a page's C++ takes for granted, includes it, and checks what it did.
#include <iostream>
#include <set>
#include <sstream>

#include <boost/describe.hpp>

#include "engine/on_exit.hpp"
#include "millrace/emulator.hpp"
#include "millrace/millrace.hpp"
#include "tests/manual/manual.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

// The examples name files in the working folder.
struct in_new_folder {
  in_new_folder() { current_path(folder.path()); }
  in_new_folder(const in_new_folder&) = delete;
  ~in_new_folder() {
    std::error_code ignored;
    current_path(before, ignored);
  }

  std::filesystem::path before = std::filesystem::current_path();
  temp_dir folder;
};

store open_orders() {
  auto db = store::open(model_of({"orders"}), {.capture = true});
  db.collection("orders").put(
      R"({"id": 1, "customer": "ann", "customerId": "c1", "total": 30})"_json);
  db.collection("orders").put(R"({"id": 2, "customer": "bo", "customerId": "c2"})"_json);
  return db;
}

#include "collections.cpp.1"

TEST_CASE("collections.md: a coroutine renews a loan") {
  const auto db = store::open(parse_json(example("collections.json.1")));
  const auto loans = db.collection("loans");
  loans.insert(json::object{});
  renew(loans.async(), 1).get();
  renew(loans.async(), 2).get();
  CHECK(loans.all().to_array() == R"([{"renewals": 1}])"_json);
  loans.remove(1);
  CHECK(loans.insert(0) == 2);
}

TEST_CASE_METHOD(in_new_folder, "consumers.md: a consumer keeps an audit log of events") {
  const auto model = R"({"$model": "0.1", "collections": {"orders": {"key": "/id", "schema": {}},
    "audit_log": {"key": null, "identity": "integer", "schema": {}}}})"_json;
#include "consumers.cpp.1"
  for (const int total : {30, 35}) db.collection("orders").put({{"id", "o1"}, {"total", total}});
  running.drain();
  auto shown = parse_json(example("consumers.json.1"));
  const auto logged = db.collection("audit_log").get(2).value();
  shown.at("approximateCreationTime") = logged.at("approximateCreationTime");
  CHECK(logged == shown);
}

TEST_CASE_METHOD(in_new_folder, "emulator.md: a delayed record arrives, and a saved log replays") {
  const auto model = model_of({"orders"});
  std::set<std::string> seen;
  const auto handler = [&](record_batch& batch) {
    for (const auto& record : batch) seen.insert(to_json(record.key));
  };
#include "emulator.cpp.1"
  CHECK(std::exchange(seen, {}) == std::set<std::string>{R"("o1")"});

  const auto& recorder = cdc;
  const emulator replayer{model, {.mode = emulator_mode::replay}};
  replayer.subscribe(handler);
#include "emulator.cpp.2"
  CHECK(seen == std::set<std::string>{R"("o1")"});
}

struct user {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(user, (), (name))

struct post {
  std::string title;
};
BOOST_DESCRIBE_STRUCT(post, (), (title))

struct author {
  json::value raw;
  std::vector<post> posts;
};

struct blog {
  blog() {
    db.entity("Tag").create({{"name", "sql"}});
    for (const auto* id : {"ada", "spammer"}) db.entity("User").create({{"id", id}, {"name", id}});
    db.entity("Post").create(
        R"({"authorId": "ada", "title": "a", "stars": 3, "tags": ["sql"]})"_json);
  }

  store db = store::open(parse_json(example("entities.json.1")));
};

TEST_CASE_METHOD(blog, "entities.md: a join, a load and factories read the graph") {
  CHECK(db.query(json::value(example("entities.sql.1"))).to_array() ==
        R"([{"name": "ada", "posts": 1}])"_json);
#include "entities.cpp.1"
  CHECK(page.rows.at(0).at_pointer("/posts/0/tags") == R"([{"name": "sql"}])"_json);

  const auto spec = R"({"include": {"posts": true}})"_json;
#include "entities.cpp.2"
  CHECK(ada.value().name == "ada");
  CHECK(authors.at(0).posts.at(0).title == "a");
}

TEST_CASE_METHOD(blog, "entities.md: a post is created and updated at once") {
#include "entities.cpp.3"
  CHECK(db.entity("Post").get(2) ==
        R"({"id": 2, "title": "Hello", "authorId": "ada", "stars": 5, "rev": 1})"_json);
}

TEST_CASE_METHOD(blog, "entities.md: a unit of work saves each kind of change") {
#include "entities.cpp.4"
  CHECK(std::array{report.inserted, report.updated, report.join_inserted, report.deleted} ==
        std::array<std::size_t, 4>{1, 1, 1, 1});
}

TEST_CASE_METHOD(in_new_folder, "jobs.md: a receipt is sent, and counted with its completion") {
  const auto model = model_of({"orders"});
  static std::vector<std::string> sent;  // The handler takes `send_mail` for a function.
  static const auto send_mail = [](const std::string& to, const auto&) { sent.push_back(to); };
#include "jobs.cpp.1"
  db.jobs().drain({"receipt"});
  CHECK(sent == std::vector<std::string>{"o1"});
  CHECK(db.collection("orders").get("o1") == R"({"id": "o1", "receipts": 1})"_json);
}

TEST_CASE("live.md: the loop draws the rows, and then each change") {
  const auto db = open_orders();
  json::array drawn;
  const auto draw = [&](const json::array& now) {
    drawn.push_back(now);
    if (drawn.size() == 2) throw std::domain_error{"enough"};
    db.collection("orders").increment(1, "/total");
  };
  const auto follow = [&] {
#include "live.cpp.1"
  };
  CHECK_THROWS_AS(follow(), std::domain_error);
  CHECK(drawn == R"([[{"id": 1, "total": 30}], [{"id": 1, "total": 31}]])"_json);
}

TEST_CASE("profiles.md: a profile bounds a call or a store") {
  const auto model = model_of({"users"});
  const auto db = store::open(model);
  db.collection("users").put({{"id", 1}, {"tenant", "acme"}});
  db.collection("users").put({{"id", 2}, {"tenant", "other"}});
  const json::value text = "select id from users";
  const auto written = parse_json(example("profiles.json.1"));
#include "profiles.cpp.1"
  CHECK(rows.to_array().size() == 2);
  CHECK(CODE_OF(bounded.collection("users").put({{"id", 2}, {"tenant", "other"}})) == "JD0011");
}

TEST_CASE("queries.md: a query with a parameter prints its rows") {
  const auto db = open_orders();
  const std::ostringstream printed;
  {
    const on_exit restore{[usual = std::cout.rdbuf(printed.rdbuf())] { std::cout.rdbuf(usual); }};
#include "queries.cpp.1"
  }
  CHECK(printed.str() == "1\n");
}

#include "query-plans.cpp.1"

TEST_CASE("query-plans.md: rows become structs") {
  const auto db = open_orders();
#include "query-plans.cpp.2"
  CHECK(best.at(0).name == "ann");
  CHECK(best.at(0).total == 30);
  CHECK(!best.at(1).total);
}

TEST_CASE("schemas.md: a document gets the findings shown") {
  const auto check = json_schema()(R"({"required": ["id"], "properties": {"items": {"items": {
    "properties": {"quantity": {"type": "integer"}}}}}})"_json);
  CHECK(check(R"({"items": [{"quantity": 1}, {"quantity": "2"}]})"_json) ==
        parse_json(example("schemas.json.1")));
}

TEST_CASE("schemas.md: a store takes a validator of its own") {
  struct my_rules {
    explicit my_rules(const json::value&) {}
    static json::array findings(const json::value& document) { return {document.at("id")}; }
  };
  millrace::options options;
#include "schemas.cpp.1"
  const auto db = store::open(model_of({"orders"}), options);
  CHECK(error_of([&] { db.collection("orders").put({{"id", 7}}); }).details().errors ==
        json::array{7});
}

}  // namespace
}  // namespace millrace::test
