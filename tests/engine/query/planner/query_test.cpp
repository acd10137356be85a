#include <atomic>
#include <thread>

#include "tests/support/shop.hpp"

namespace millrace::test {

struct line {
  std::string sku;
  std::int8_t quantity;
};
BOOST_DESCRIBE_STRUCT(line, (), (sku, quantity))

struct basket {
  std::string id;
  std::optional<double> total;
  std::vector<line> lines;
};
BOOST_DESCRIBE_STRUCT(basket, (), (id, total, lines))

namespace {

using namespace std::chrono_literals;

json::value people_model() {
  return R"({"$model": "0.1", "collections": {
    "users": {"key": "/id",
      "schema": {"type": "object", "properties": {"id": {"type": "string"}, "n": {"type": "integer"},
        "score": {"type": "number"}, "active": {"type": "boolean"}, "tenant": {"type": "string"}}},
      "indexes": [{"name": "n", "path": "$.n"}, {"name": "score", "path": "$.score"},
                  {"name": "active", "path": "$.active"}]},
    "posts": {"key": null, "identity": "integer", "schema": {"type": "object"}}}})"_json;
}

json::value user(int n) {
  return {{"id", "u" + std::to_string(n)},
          {"n", n},
          {"score", n / 2.0},
          {"active", n % 2 == 0},
          {"tenant", n % 3 == 0 ? "acme" : "zeta"}};
}

// Each user has one post.
store people(int count, const options& settings = {}) {
  auto db = store::open(people_model(), settings);
  db.transaction([&] {
    for (int n = 0; n < count; ++n) {
      db.collection("users").insert(user(n));
      db.collection("posts").insert({{"by", user(n).at("id")}, {"stars", n}});
    }
  });
  return db;
}

json::value where(std::string_view test, std::string_view rest = R"("$return": "$it.n")") {
  return parse_json(R"({"$for": {"it": "$.users[*]"}, "$where": )" + std::string{test} + ", " +
                    std::string{rest} + "}");
}

std::string answer(const store& db, const json::value& query, const query_options& options = {}) {
  return to_json(db.query(query, options).to_array());
}

const json::value everyone = R"({"$count": "$.users[*]"})"_json;
const json::value acme = R"({"predicates": {"users": {"$eq": ["$it.tenant", "acme"]}}})"_json;

}  // namespace

TEST_CASE("ranges, booleans, lists and keys use their indexes") {
  const auto db = people(10);
  const auto check = [&](const json::value& query, const char* index, std::string_view items) {
    INFO(to_json(db.explain(query)));
    CHECK(db.explain(query).at("indexes") == json::array{index});
    const query_options no_scan{.strict = true, .profile = profile{.refuse_full_scan = true}};
    CHECK(answer(db, query, no_scan) == items);
  };
  check(where(R"({"$gt": ["$it.n", 7]})"), "users_n", "[8,9]");
  check(where(R"({"$ge": [1, "$it.score"]})"), "users_score", "[0,1,2]");
  check(where(R"({"$eq": ["$it.score", 1.5]})"), "users_score", "[3]");
  check(where(R"({"$eq": ["$it.active", false]})"), "users_active", "[1,3,5,7,9]");
  check(where(R"({"$eq": ["$it.n", {"$seq": [7, 2, 7]}]})"), "users_n", "[2,7]");
  check(where(R"({"$or": [{"$eq": ["$it.n", 4]}, {"$lt": ["$it.n", 1]}]})"), "users_n", "[0,4]");
  check(where(R"({"$eq": ["$it.id", "u4"]})"), "key", "[4]");
  check(where(R"({"$starts-with": ["$it.id", "u4"]})"), "key", "[4]");
  check("$.users[?@.n < 2].id", "users_n", R"(["u0","u1"])");
  check("SELECT n FROM users WHERE n > 8", "users_n", R"([{"n":9}])");
  check("SELECT n FROM users WHERE n IN (1, 99) LIMIT 5", "users_n", R"([{"n":1}])");
  check("SELECT count(*) c FROM users WHERE score BETWEEN 1 AND 2", "users_score", R"([{"c":3}])");
}

TEST_CASE("integers past 2^53 stay exact, with or without an index") {
  const auto db = people(0);
  for (const std::int64_t n : {9007199254740993, 9007199254740992})
    db.collection("users").insert(
        {{"id", std::to_string(n)}, {"n", n}, {"score", n}, {"other", n}});
  for (const std::string member : {"n", "score", "other"}) {
    CHECK(answer(db, where(R"({"$eq": ["$it.)" + member + R"(", 9007199254740993]})")) ==
          "[9007199254740993]");
    CHECK(answer(db, where("true", R"("$orderby": "$it.)" + member + R"(", "$return": "$it.n")")) ==
          "[9007199254740992,9007199254740993]");
  }
  CHECK(answer(db, R"({"$sum": "$.users[*].score"})"_json) == "[18014398509481985]");
}

TEST_CASE("an ordering that SQL abandons midway repeats no row") {
  const auto db = people(0);
  for (const auto* one : {R"({"id": "a", "n": 1, "x": 2})", R"({"id": "b", "n": 1, "x": 1})",
                          R"({"id": "c", "n": 2})", R"({"id": "d", "n": 3, "x": "text"})"})
    db.collection("users").insert(parse_json(one));
  CHECK(answer(db, where("true", R"("$orderby": ["$it.n", "$it.x"], "$return": "$it.id")")) ==
        R"(["b","a","c","d"])");
}

TEST_CASE("a member that an index would mistake for its own is refused") {
  const auto db = people(0);
  CHECK(CODE_OF(db.collection("users").insert(R"({"id": "x", "n\u0000": 1, "n": 2})"_json)) ==
        "MR2002");
  db.collection("users").insert(R"({"id": "x", "m\u0000": 1, "m": 2, "n": 3})"_json);
  CHECK(answer(db, where(R"({"$eq": ["$it.m", 2]})")) == "[3]");
}

TEST_CASE("explain says what runs where, and strict refuses a residual") {
  const auto db = people(10, {.operators = math_pack().use(statistics_pack())});
  const auto pushed = [&](const json::value& query) {
    const auto plan = db.explain(query);
    INFO(to_json(plan));
    CHECK(plan.at("residual").is_null());
    CHECK(answer(db, query, {.strict = true}) == answer(db, query));
    return to_json(plan.at("scans").at(0).at("pushed"));
  };
  const auto top = where(R"({"$ne": ["$it.tenant", "'; DROP TABLE users"]})",
                         R"("$orderby": "$it.tenant", "$return": {"id": "$it.id"})");
  CHECK(pushed(json::object{{"$subsequence", {top, 1, 2}}}) == R"(["filter","order","window"])");
  CHECK(db.explain(top).at("sql").as_string().find("DROP") == json::string::npos);
  CHECK(db.explain(top).at("scans").at(0).at("decodes").as_array().size() == 2);
  CHECK(pushed(everyone) == R"(["aggregate"])");
  CHECK(pushed(R"({"$avg": "$.users[*].n"})"_json) == R"(["aggregate"])");
  CHECK(pushed("SELECT tenant, sum(n) FROM users GROUP BY tenant") == "[]");
  const auto latest = "SELECT id FROM users ORDER BY score DESC LIMIT 2";
  CHECK(pushed(latest) == R"(["order"])");
  CHECK(db.explain(latest, {.analyze = true}).at("plan").at_pointer("/inputs/0/rows") == 2);
  CHECK(db.explain(latest).at("indexes") == json::array{"users_score"});

  const auto root = where(R"({"$gt": [{"$sqrt": "$it.n"}, 2.9]})");
  CHECK(pushed(root) == R"(["filter"])");
  CHECK(db.explain(root).at("scans").at(0).at("udfs") == json::array{"$gt", "$sqrt"});
  CHECK(answer(db, root) == "[9]");
  CHECK(CODE_OF(db.query(root, {.strict = true, .profile = profile{}})) == "JD0010");

  const auto mean = where(R"({"$and": [{"$gt": ["$it.n", 7]}, {"$gt": [{"$mean": "$it.n"}, 8]}]})");
  CHECK(answer(db, mean) == "[9]");
  CHECK(db.explain(mean).at("residual").at("reasons").at(0).at("construct") == "$mean");
  CHECK(db.explain(mean).at("indexes") == json::array{"users_n"});
  const auto refusal = error_of([&] { db.query(mean, {.strict = true}); });
  CHECK(refusal.id() == "JD0010");
  CHECK(refusal.details().doc_path == "/$where/$and/1/$gt/0");

  const auto& can = db.capabilities();
  CHECK(can.at("statementTimeout") == true);
  CHECK(std::ranges::count(can.at("operators").as_array(), "$mean") == 1);
  CHECK(std::ranges::count(can.at("pushableOperators").as_array(), "$mean") == 0);
  CHECK(std::ranges::count(can.at("pushableOperators").as_array(), "$sqrt") == 1);
  CHECK(CODE_OF(people(0).query(root)) == "JQ0002");
}

TEST_CASE("a view can use a registered operator") {
  const auto db = people(5, {.operators = math_pack(),
                             .views = {{"roots", {where(R"({"$eq": [{"$sqrt": "$it.n"}, 2]})")}}}});
  CHECK(to_json(db.view("roots").rows()) == "[4]");
}

TEST_CASE("equi-joins take work in proportion to their rows") {
  const auto db = people(500);
  // Comparing every pair would take 250,000 steps.
  const query_options linear{.profile = profile{.steps = 25'000}};
  for (
      const auto* loops_and_test :
      {R"("$for": {"p": "$.posts[*]", "u": "$.users[*]"}, "$where": {"$eq": ["$u.id", "$p.by"]})",
       R"("$for": {"u": "$.users[*]", "p": "$.posts[*]"}, "$where": {"$eq": ["$u.id", "$p.by"]})",
       R"("$for": {"u": "$.users[*]", "p": "$.posts[*].stars"}, "$where": {"$eq": ["$u.n", "$p"]})",
       R"("$for": {"u": "$.users[*]", "p": "$.posts[*]"},
              "$where": {"$eq": [{"$upper": "$p.by"}, {"$upper": "$u.id"}]})",
       R"("$for": {"u": "$.users[*]", "v": "$.users[*]", "p": "$.posts[*]"},
              "$where": {"$and": [{"$eq": ["$u.id", "$p.by"]}, {"$eq": ["$v.n", "$p.stars"]}]})"}) {
    INFO(loops_and_test);
    const auto query = R"({"$count": {)" + std::string{loops_and_test} + R"(, "$return": 1}})";
    CHECK(answer(db, parse_json(query), linear) == "[500]");
  }
  const auto by_key =
      db.explain("SELECT u.n FROM posts p JOIN users u ON u.id = p.by WHERE p.stars < 9");
  CHECK(by_key.at("residual").is_null());
  CHECK(by_key.at("join") == json::object{{"left", "p.by"}, {"right", "u.id"}});
  CHECK(CODE_OF(db.query("SELECT 1 FROM posts p JOIN users u ON u.n < p.stars",
                         {.strict = true})) == "JD0010");
  CHECK(by_key.at("scans").at(1).at("indexes") == json::array{"key"});
  const auto hashed = db.explain("SELECT p.stars FROM users u LEFT JOIN posts p ON u.id = p.by");
  CHECK(hashed.at("scans").at(1).at("hashed") == json::array{"$.by"});
}

TEST_CASE("a filter on a later loop narrows the first, however many rows it picks") {
  const auto db = people(2500);
  for (const auto* sql :
       {"SELECT a.n FROM users a JOIN users b ON b.score = a.n WHERE b.n < :most",
        "SELECT a.n FROM users a JOIN users b ON b.score = a.n JOIN users c ON c.id = b.id "
        "WHERE c.n < :most",
        "SELECT n FROM users a WHERE EXISTS (SELECT 1 FROM users WHERE score = a.n AND n < "
        ":most)"}) {
    INFO(sql);
    const auto plan = db.explain(sql, {.externals = {{"most", 5}}});
    for (const auto& scan : plan.at("scans").as_array()) CHECK(scan.at("indexes") != json::array{});
    CHECK(answer(db, sql, {.externals = {{"most", 5}}}) == R"([{"n":0},{"n":1},{"n":2}])");
    CHECK(db.query(sql, {.externals = {{"most", 2400}}}).to_array().size() == 1200);
  }
  const auto correlated = db.explain(
      "SELECT n FROM users c WHERE EXISTS (SELECT 1 FROM users a JOIN users b ON b.score = a.n "
      "WHERE b.n < 5 AND a.tenant < c.tenant)");
  CHECK(correlated.at("scans").as_array().size() == 3);
}

TEST_CASE("the least and the greatest come from the ends of an index") {
  const auto db = people(50);
  db.collection("users").insert({{"id", "blank"}});
  const auto* ends = "SELECT min(n) AS a, max(score) AS b FROM users WHERE tenant = :tenant";
  const query_options zeta{.externals = {{"tenant", "zeta"}}};
  CHECK(answer(db, ends, zeta) == R"([{"a":1,"b":24.5}])");
  CHECK(answer(db, ends, {.externals = {{"tenant", "none"}}}) == R"([{"a":null,"b":null}])");
  CHECK(db.explain(ends, zeta).at("indexes") == json::array{"users_n", "users_score"});
  CHECK(answer(db, R"({"$min": "$.users[*].n"})"_json) == "[0]");
  CHECK(answer(db, R"({"$max": "$.users[*].n"})"_json, {.profile = parse_profile(acme)}) == "[48]");
}

TEST_CASE("a query reads one snapshot, and its cursor outlives the store") {
  const temp_dir folder;
  std::optional<store> db;
  std::atomic<bool> wrote = false;
  operator_registry writing;
  writing.add_function("write", [&](auto) -> std::optional<json::value> {
    if (!wrote.exchange(true))
      std::thread{[&] { db->collection("users").insert(user(50)); }}.join();
    return 0;
  });
  db = people(3, {.path = folder / "a.db", .operators = writing});
  CHECK(answer(*db, json::array{everyone, R"({"$call": ["write"]})"_json, everyone}) ==
        "[[3,0,3]]");
  auto later = db->collection("users").async().query("$[*].n").get();
  CHECK(db->query_async(everyone).get().next() == json::value(4));
  auto failing = db->query_async("$.nobody[*]");
  CHECK(CODE_OF(failing.get()) == "JD2004");
  db->close();
  CHECK(to_json(later.to_array()) == "[0,1,2,50]");
  CHECK(CODE_OF(db->query(everyone)) == "MR2005");
}

TEST_CASE("a timeout or a cancellation stops a query, and leaves its transaction whole") {
  const temp_dir folder;
  const auto db = people(300, {.path = GENERATE(true, false) ? folder / "a.db" : ""});
  const auto endless = R"([
    {"$count": {"$for": {"i": {"$range": [1, 1e15]}}, "$return": "$i"}},
    {"$for": {"i": {"$range": [1, 1e15]}, "u": "$.users[*]"}, "$where": {"$gt": ["$u.tenant", "$i"]},
     "$return": 1}])"_json;
  const profile only_time{.sequence_items = SIZE_MAX, .steps = SIZE_MAX, .timeout = 15ms};
  db.transaction([&] {
    db.collection("users").insert(user(1000));
    for (const auto& query : endless.as_array()) {
      CHECK(CODE_OF(db.query(query, {.timeout = 15ms})) == "MR2011");
      CHECK(CODE_OF(db.query(query, {.profile = only_time})) == "MR2011");
    }
    CHECK(CODE_OF(db.query(R"({"$sum": "$.users[*].id"})"_json)) == "JQ2001");
    CHECK(answer(db, everyone) == "[301]");
    db.collection("users").insert(user(1001));
  });
  for (const auto& query : endless.as_array()) {
    const std::stop_source stop;
    auto running = db.query_async(query, {.cancel = stop.get_token()});
    stop.request_stop();
    CHECK(CODE_OF(running.get()) == "MR2012");
  }
  CHECK(answer(db, everyone) == "[302]");
}

TEST_CASE("work that could not be stopped in time is refused before it starts") {
  const auto db = people(0);
  const json::object text{{"text", std::string(4 << 20, 'a')}};
  const auto search = R"({"$search": ["$text", "a[ab]{1000}c"]})"_json;
  CHECK(CODE_OF(db.query(search, {.externals = text, .timeout = 10s})) == "MR2011");
  CHECK(answer(db, R"({"$search": ["$text", "a+b"]})"_json, {.externals = text, .timeout = 10s}) ==
        "[false]");
  CHECK(CODE_OF(db.query(R"({"$concat": ["$text", "$text", "$text", "$text", "!"]})"_json,
                         {.externals = text})) == "JQ2009");
}

TEST_CASE("a query that is cancelled midway stops, even within one statement") {
  const std::stop_source stop;
  int calls = 0;
  operator_registry cancelling;
  cancelling.add_operator("$cancel", {.operands = {operand_kind::value},
                                      .run = [&](auto&) -> std::optional<json::value> {
                                        stop.request_stop();
                                        return ++calls < 0;
                                      },
                                      .pushable = true});
  const auto db = people(500, {.operators = cancelling});
  CHECK(CODE_OF(db.query(where(R"({"$cancel": "$it.n"})"), {.cancel = stop.get_token()})) ==
        "MR2012");
  CHECK(calls < 100);
}

TEST_CASE("every bound of the safe profile fires, and the store stays usable") {
  operator_registry host;
  host.add_function("one", [](auto) -> std::optional<json::value> { return 1; });
  host.add_collation("backwards", [](auto a, auto b) { return b.compare(a); });
  const auto db = people(1001, {.operators = host});
  const auto refused = [&](const json::value& query, const json::value& bounds = "safe") {
    auto code =
        CODE_OF(db.query(query, {.externals = {{"x", 1}}, .profile = parse_profile(bounds)}));
    CHECK(answer(db, everyone, {.profile = profile{}}) == "[1001]");
    db.collection("users").increment("u0", "/visits");
    return code;
  };
  const auto allowed = [&](const json::value& query, const json::value& bounds) {
    return answer(db, query, {.externals = {{"x", 1}}, .profile = parse_profile(bounds)});
  };

  CHECK(refused("$.users[*]") == "JD2007");
  CHECK(refused("SELECT id FROM users ORDER BY tenant") == "JD2007");
  CHECK(refused(where(R"({"$match": ["$it.id", "u1"]})")) == "JD2007");
  CHECK(refused(R"({"$count": "$"})"_json) == "JD2007");
  CHECK(refused(R"({"a": ["$.users[*]"], "b": ["$.posts[*]"]})"_json) == "JD2007");
  CHECK(refused("SELECT n FROM users GROUP BY n") == "JD2007");
  CHECK(allowed(where(R"({"$match": ["$it.id", "u1"]})"), R"({"maxRows": 1001})"_json) == "[1]");
  CHECK(allowed(where(R"({"$eq": ["$it.tenant", "none"]})"), "safe") == "[]");

  CHECK(refused(R"({"$range": [1, 10001]})"_json) == "JQ2009");
  CHECK(refused(R"({"$count": {"$for": {"i": {"$range": [1, 100001]}}, "$return": 1}})"_json) ==
        "JQ2009");
  CHECK(refused(R"({"$for": {"i": {"$range": [1, 1e9]}}, "$where": false, "$return": 1})"_json) ==
        "JQ2009");
  const auto doubling = R"({"$count": {"$fold": {"all": "0123456789"},
    "$for": {"i": {"$range": [1, 20]}}, "$return": ["$all", "$all"]}})"_json;
  CHECK(refused(doubling) == "JQ2009");
  CHECK(refused(R"([{"$range": [1, 100]}])"_json, R"({"limits": {"memoryBytes": 999}})"_json) ==
        "JQ2009");
  CHECK(refused(R"({"$for": {"i": {"$range": [1, 1e15]}}, "$where": false, "$return": 1})"_json,
                R"({"limits": {"steps": 1e15}, "timeoutMs": 5})"_json) == "MR2011");
  CHECK(refused(parse_json(std::string(33, '[') + std::string(33, ']'))) == "JQ0011");

  const auto by_external = where(R"({"$eq": ["$it.n", "$x"]})");
  const auto called = R"({"$call": ["one"]})"_json;
  const auto collated = where(R"({"$lt": ["$it.n", 2]})", R"("$return": "$it.n",
                              "$orderby": {"$key": "$it.id", "$collation": "backwards"})");
  for (const auto& query : {by_external, called, collated}) CHECK(refused(query) == "JD0011");
  CHECK(refused("SELECT n FROM users WHERE n = :x") == "JD0011");
  CHECK(refused("SELECT one() AS n") == "JD0011");
  const auto hint = [&](const profile& bounds) -> std::string {
    return error_of([&] { db.query("SELECT onee() AS n", {.profile = bounds}); }).what();
  };
  CHECK_THAT(hint({.functions = {"one"}}), Catch::Contains(R"("one")"));
  CHECK_THAT(hint({}), !Catch::Contains(R"("one")"));
  CHECK(allowed("SELECT one() AS n", R"({"functions": ["one"]})"_json) == R"([{"n":1}])");
  CHECK(allowed(by_external, R"({"externals": ["x"]})"_json) == "[1]");
  CHECK(allowed(called, R"({"functions": ["one"]})"_json) == "[1]");
  CHECK(allowed(collated, R"({"collations": ["backwards"]})"_json) == "[1,0]");
  for (const json::value query : {"$.users[0]", "$..n", "SELECT 1 FROM users LIMIT 1"})
    CHECK(refused(query, R"({"collections": ["posts"]})"_json) == "JD0011");
  CHECK(refused(where(R"({"$eq": ["$it.tenant", "none"]})"), R"({"refuseFullScan": true})"_json) ==
        "JD0011");
}

TEST_CASE("no error tells of what a profile's collections leave out") {
  const auto db = people(1);
  const profile bounds{.collections = {{"posts"}}};
  const auto check = [](const error& refusal) {
    CHECK(refusal.id() == "JD0011");
    CHECK_THAT(refusal.what(), !Catch::Contains("tenant") && !Catch::Contains("did you mean"));
  };
  for (const json::value query : {"SELECT tenan FROM users", "SELECT 1 FROM usres", "$.user[*]"})
    check(error_of([&] { db.query(query, {.profile = bounds}); }));
  check(error_of([&] { db.query(R"({"$call": ["unheard"]})"_json, {.profile = bounds}); }));
  check(error_of([&] { db.get("user", "u0", bounds); }));
  for (const auto* name : {"user", "users"})
    check(error_of(
        [&] { db.apply({op::put{name, {{"id", "a"}, {"tenant", 1}}}}, {.profile = bounds}); }));
  CHECK_THAT(error_of([&] { db.query("$..n", {.profile = bounds}); }).what(),
             !Catch::Contains("users"));
}

TEST_CASE("a profile that cannot be honoured is refused") {
  CHECK(CODE_OF(parse_profile("unsafe")) == "MR0001");
  CHECK(error_of([] { parse_profile(R"({"limits": {"step": 1}})"_json); }).details().doc_path ==
        "/limits/step");
  CHECK(CODE_OF(parse_profile(R"({"maxRows": 0})"_json)) == "MR0001");
  const auto open_with = [](const std::string& name, const json::value& test) {
    return CODE_OF(people(0, {.profile = profile{.predicates = {{name, test}}}}));
  };
  CHECK(open_with("user", acme.at("predicates").at("users")) == "JD2004");
  CHECK(open_with("users", R"({"$match": ["$it.id", "a.*"]})"_json) == "MR0001");
  CHECK(open_with("users", R"({"$eq": ["$it.tenant", "$tenant"]})"_json) == "MR0001");
  CHECK(open_with("users", R"({"$contains": ["$it.tenant", ""]})"_json) == "MR0001");
  CHECK(open_with("users", true) == "MR0001");
  CHECK(open_with("users", R"({"tenant": "$it.tenant"})"_json) == "MR0001");
  CHECK(open_with("users", R"({"$starts-with": ["acme", "$it.tenant"]})"_json) == "MR0001");
}

TEST_CASE("a mandatory predicate may search a text, and finds nothing in what is not one") {
  const auto [test, seen] = GENERATE(table<std::string, std::string>(
      {{R"({"$starts-with": ["$it.id", "acme/"]})", "[0,1]"},
       {R"({"$ends-with": ["$it.path", "/x"]})", "[0]"},
       {R"({"$and": [{"$is-string": "$it.path"}, {"$not": {"$contains": ["$it.path", "/"]}}]})",
        "[2]"},
       {R"({"$or": [{"$starts-with": ["$it.path", "a/"]}, {"$eq": ["$it.n", 1]}]})", "[0,1]"}}));
  const auto model =
      GENERATE(R"({"$model": "0.1", "collections": {"t": {"key": "/id", "schema": {}}}})"_json,
               R"({"$model": "0.1", "entities": {"t": {"schema": {"properties": {
          "id": {"type": "string", "x-entity": {"key": true}}}}}}})"_json);
  const auto written = R"([{"id": "acme/a", "path": "a/x"}, {"id": "acme/b", "path": 7},
                           {"id": "acme", "path": "x"}, {"id": "zeta/a", "path": "/"}])"_json;
  const temp_dir folder;
  options open{.path = folder / "a.db", .capture = true};
  const auto admin = store::open(model, open);
  for (int n = 0; auto one : written.as_array()) {
    one.as_object()["n"] = n++;
    admin.collection("t").insert(one);
  }
  open.profile = profile{.predicates = {{"t", parse_json(test)}}};
  const auto db = store::open(model, open);
  const auto visible = db.collection("t").all().to_array();
  CAPTURE(test);
  CHECK(answer(db, "$.t[*].n") == seen);
  CHECK(db.query("$.t[*]").to_array() == visible);
  CHECK(answer(db, R"({"$count": "$.t[*]"})"_json) == to_json(json::array(1, visible.size())));
  CHECK(db.changes().changes.size() == visible.size());
  if (model.as_object().contains("entities")) CHECK(db.entity("t").load().rows == visible);
  CHECK(CODE_OF(db.collection("t").insert({{"id", "other"}, {"path", "/"}})) == "JD0011");
}

TEST_CASE("a mandatory predicate binds every way to a document") {
  const temp_dir folder;
  const options open{
      .path = folder / "a.db",
      .capture = true,
      .views = {{"all", {everyone}}, {"stars", {R"({"$sum": "$.posts[*].stars"})"_json}}}};
  const auto admin = people(6, open);
  auto bound = open;
  bound.profile = parse_profile(acme);
  const auto db = store::open(people_model(), bound);
  const auto users = db.collection("users");

  SECTION("reads") {
    CHECK(users.get("u3"));
    CHECK(!users.get("u1"));
    CHECK(!users.async().get("u1").get());
    CHECK(json_equal(users.all().to_array(), json::array{user(0), user(3)}));
    for (const auto& query :
         {json::value("$.users[*].n"), json::value("$..n"), where(R"({"$or": [true, "$it"]})"),
          where(R"({"$not": {"$eq": ["$it.tenant", "x"]}})"),
          R"({"$for": {"p": "$.posts[*]", "u": "$.users[*]"}, "$where": {"$eq": ["$u.id", "$p.by"]},
              "$return": "$p.stars"})"_json})
      CHECK(answer(db, query) == "[0,3]");
    CHECK(answer(db, everyone) == "[2]");
    admin.collection("users").put(R"({"id": "z", "tenant": "zeta", "secret": 1234})"_json);
    // An error would quote the hidden value.
    CHECK(answer(db, where(R"({"$contains": ["$it.secret", "x"]})")) == "[]");
    CHECK(CODE_OF(db.view("all").rows()) == "JD0011");
    CHECK(to_json(db.view("stars").rows()) == "[15]");
  }
  SECTION("a call's profile only tightens") {
    const auto with = [](const json::value& bounds) {
      return query_options{.externals = {{"x", 1}}, .profile = parse_profile(bounds)};
    };
    CHECK(answer(db, "$.users[*].n", with("safe")) == "[0,3]");
    CHECK(answer(db, "$.users[*].n",
                 with(R"({"predicates": {"users": {"$gt": ["$it.n", 0]}}})"_json)) == "[3]");
    CHECK(CODE_OF(db.query("$x", with(R"({"externals": ["x"]})"_json))) == "JD0011");
    CHECK(CODE_OF(db.query(R"({"$range": [1, 10001]})"_json,
                           with(R"({"limits": {"resultItems": 20000}})"_json))) == "JQ2009");
    CHECK(CODE_OF(db.query("$.users[*]", with(R"({"maxRows": 1})"_json))) == "JD2007");
    // The plan that runs when a parameter is missing wears the predicate too.
    CHECK(answer(admin, where(R"({"$or": [true, "$y"]})"),
                 {.profile = profile{.externals = {"y"},
                                     .predicates = bound.profile->predicates}}) == "[0,3]");
  }
  SECTION("writes") {
    const auto before = admin.position();
    auto taken = user(1);
    taken.at("tenant") = "acme";
    CHECK(CODE_OF(users.insert(user(7))) == "JD0011");
    CHECK(CODE_OF(users.put(taken)) == "JD0011");
    CHECK(CODE_OF(users.increment("u1", "/n")) == "JD2006");
    CHECK(CODE_OF(users.patch("u3", R"([{"op": "remove", "path": "/tenant"}])"_json)) == "JD0011");
    CHECK(CODE_OF(db.apply({op::insert{"users", user(9)}, op::insert{"users", user(10)}})) ==
          "JD0011");
    CHECK(!users.remove("u1"));
    CHECK(admin.position() == before);
    CHECK(admin.collection("users").get("u1") == user(1));
    users.insert(user(9));
    CHECK(users.increment("u9", "/n").at("n") == 10);
    CHECK(users.remove("u3"));
  }
  SECTION("changes") {
    const auto start = admin.position();
    const auto move_to = [&](const char* key, const char* tenant) {
      admin.collection("users").put({{"id", key}, {"tenant", tenant}});
    };
    move_to("u1", "acme");
    move_to("u2", "other");
    move_to("u3", "zeta");
    move_to("u0", "acme");
    const auto events = [](std::span<const change> changes) {
      std::string all;
      for (const auto& one : changes)
        all += to_json(to_event(one).at("eventName")) + to_json(one.key);
      return all;
    };
    const std::string expected = R"("INSERT""u1""REMOVE""u3""MODIFY""u0")";
    CHECK(events(db.changes({.after = start}).changes) == expected);
    std::string heard;
    std::atomic<bool> done = false;
    const auto listening = db.subscribe(
        [&](std::span<const change> batch) {
          heard += events(batch);
          done = batch.back().key == "u0";
          done.notify_one();
        },
        {.after = start});
    done.wait(false);
    CHECK(heard == expected);
  }
}

TEST_CASE("an error points into the query, and says what would work") {
  const auto db = people(2);
  for (const auto* stars : {"null", "5"})
    db.collection("posts").insert({{"stars", parse_json(stars)}});
  const auto [query, code, at,
              remedy] = GENERATE(table<const char*, const char*, const char*, const char*>({
      {R"({"$count": "$.user[*]"})", "JD2004", "/$count", R"("users")"},
      {R"({"$for": {"post": "$.posts[*]"}, "$return": "$psot.by"})", "JQ2006", "/$return", "post"},
      {R"({"$sum": "$.posts[*].stars"})", "JQ2001", "/$sum",
       R"({"$for": {"v": "$.posts[*].stars"}, "$where": {"$is-number": "$v"})"},
      {R"({"$for": {"p": "$.posts[*]"}, "$orderby": "$p.stars", "$return": "$p"})", "JQ2005",
       "/$orderby", R"({"$if": [{"$ne": ["$p.stars", null]}, "$p.stars"]})"},
  }));
  const auto written = parse_json(query);
  const auto failure = error_of([&] { db.query(written); });
  CHECK(failure.id() == code);
  CHECK(failure.details().doc_path == at);
  CHECK_THAT(failure.reason(), Catch::Contains(remedy));
}

TEST_CASE("results convert to structs, and a misfit is named") {
  const auto db = store::open(shop_model());
  const auto orders = db.collection("orders");
  orders.insert(
      R"({"id": "a", "total": 2, "extra": 1, "lines": [{"sku": "x", "quantity": 3}]})"_json);
  orders.insert(R"({"id": "b", "lines": []})"_json);
  const auto baskets = to_vector<basket>(orders.query("$[*]"));
  REQUIRE(baskets.size() == 2);
  CHECK(baskets[0].total == 2.0);
  CHECK(baskets[0].lines.at(0).quantity == 3);
  CHECK(!baskets[1].total);
  CHECK(to_vector<std::string>(orders.query("$[*].id")) == std::vector<std::string>{"a", "b"});

  orders.insert(R"({"id": "c", "lines": [{"sku": "x", "quantity": 300}]})"_json);
  const auto too_large = error_of([&] { to_vector<basket>(orders.query("$[*]")); });
  CHECK(too_large.id() == "MR2014");
  CHECK(too_large.details().doc_path == "/2/lines/0/quantity");
  CHECK_THAT(error_of([] { from_json<line>(R"({"quantity": 1})"_json); }).reason(),
             Catch::Contains("\"sku\" is missing"));
  CHECK(CODE_OF(from_json<basket>(1)) == "MR2014");
}

}  // namespace millrace::test
