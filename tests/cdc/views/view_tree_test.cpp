#include <thread>

#include "actors/actor_host.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/planner/compile.hpp"
#include "millrace/simulation.hpp"
#include "tests/support/random_view.hpp"
#include "tests/support/shop.hpp"
#include "tests/support/view_cases.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

json::value bank_model() {
  return R"({"$model": "0.1", "collections": {
      "accounts": {"key": "/id", "schema": {"properties": {"id": {"type": "integer"}, "branch": {}, "balance": {}}}},
      "branches": {"key": "/name", "schema": {"properties": {"name": {"type": "string"}, "region": {}}}}}})"_json;
}

options bank_views(options settings = {}) {
  settings.views = {
      {"by_branch", {"SELECT branch, sum(balance) AS total FROM accounts GROUP BY branch"}},
      {"by_region",
       {"SELECT region, sum(total) AS total FROM by_branch JOIN branches ON name = branch GROUP BY "
        "region"}},
      {"bank", {"SELECT sum(total) AS total FROM by_region"}}};
  return settings;
}

json::value account(int id, const json::value& balance) {
  return {{"id", id},
          {"branch", std::array{"north", "south", "west"}.at(id % 3)},
          {"balance", balance}};
}

void open_accounts(const store& db) {
  db.transaction([&] {
    for (const auto* name : {"north", "south", "west"})
      db.collection("branches")
          .put({{"name", name}, {"region", name[0] == 'w' ? "coast" : "inland"}});
    for (int id = 0; id < 9; ++id) db.collection("accounts").put(account(id, 100));
  });
}

// One generated tree of views against the plain evaluator. Returns how many answers it compared.
int compare_generated(std::uint64_t seed, std::map<std::string, int>& modes) {
  random_view random{seed};
  const simulation sim{seed};
  options settings;
  std::vector<std::string> sources{"a", "b", "c"};
  auto shapes = parse_model(random_view::model());
  for (const std::string name : {"v0", "v1", "v2", "v3", "v4"}) {
    settings.views[name] = {random.query(sources)};
    sources.push_back(name);
    shapes.collections.push_back(shapes.collections.front());
    shapes.collections.back().name = name;
  }
  static const auto world = make_threaded_host();
  const table_set tables{shapes, nullptr, *world};
  const auto db = sim.open(random_view::model(), settings);

  int compared = 0;
  for (int commit = 0; commit < 20; ++commit) {
    db.apply(random.writes(commit == 0 ? 16 : 1 + random.below(4)));
    if (random.below(4) == 0) sim.advance(100ms);
    json::value data = json::object{};
    for (const auto& name : sources) {
      if (const auto view = settings.views.find(name); view != settings.views.end()) {
        CAPTURE(seed, commit, name, view->second.query);
        const auto mode = db.view(name).explain().at("mode");
        query::value_source input{data};
        const auto fresh = results_of(
            planner::compile(view->second.query, tables),
            {.input = &input, .groups_by_key = mode != "rerun" || view->second.query.is_string()});
        REQUIRE(to_json(db.view(name).rows()) == to_json(fresh));
        modes[mode.as_string().c_str()] += fresh.empty() ? 0 : 1;
        ++compared;
      }
      data.as_object()[name] = db.collection(name).all().to_array();
      if (data.at(name).as_array().size() > 60)
        return compared;  // Joins of it would take too long.
    }
  }
  REQUIRE_THAT(db.check().problems, Catch::Equals(std::vector<std::string>{}));
  return compared;
}

}  // namespace

TEST_CASE("generated trees of views equal their queries after every commit") {
  compare_view_cases(compare_generated);
}

TEST_CASE("transfers never show a changed total, at any level of a tree") {
  const temp_dir dir;
  const auto db = store::open(bank_model(),
                              bank_views({.path = dir / "a.db", .durability = durability::normal}));
  open_accounts(db);
  const std::jthread transfers{[&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i)
      db.apply({op::increment{"accounts", i % 9, "/balance", -i},
                op::increment{"accounts", i * 7 % 9, "/balance", i}});
  }};
  for (int i = 0; i < 100; ++i) {
    REQUIRE(db.view("bank").read({.stale = i % 2 == 1}).rows.to_array() ==
            R"([{"total": 900}])"_json);
    REQUIRE(db.query("SELECT sum(total) AS total FROM by_branch").to_array() ==
            R"([{"total": 900}])"_json);
    REQUIRE(db.query("SELECT branch FROM by_branch v WHERE total <> "
                     "(SELECT sum(balance) FROM accounts a WHERE a.branch = v.branch)")
                .to_array()
                .empty());
  }
}

TEST_CASE("a view is a read-only collection, with keys, indexes and changes of its own") {
  auto settings = bank_views();
  settings.views["by_branch"].indexes =
      R"([{"name": "by_total", "path": "$.total"}])"_json.as_array();
  settings.views["richest"] = {"SELECT id, balance FROM accounts ORDER BY balance DESC LIMIT 1"};
  const auto db = store::open(bank_model(), settings);
  CHECK(db.view("bank").rows() == R"([{"total": null}])"_json);
  CHECK(db.view("richest").rows().empty());
  open_accounts(db);
  CHECK(db.collection("richest").get(0) == R"({"id": 0, "balance": 100})"_json);
  const auto before = db.view("bank").read().position;

  db.collection("accounts").increment(4, "/balance", 5);
  CHECK(db.collection("by_branch").get("south") == R"({"branch": "south", "total": 305})"_json);
  CHECK(db.collection("richest").all().to_array() == R"([{"id": 4, "balance": 105}])"_json);
  CHECK_THAT(to_json(db.explain("SELECT branch FROM by_branch WHERE total = 305")),
             Contains("by_branch_by_total"));
  CHECK(CODE_OF(db.collection("by_branch").remove("south")) == "MR2003");
  CHECK(CODE_OF(db.query("SELECT totl FROM by_branch")) == "MR0004");
  CHECK(db.collections() == std::vector<std::string>{"accounts", "branches"});

  CHECK(db.changes({.after = before}).changes.size() == 1);
  const auto own = db.changes({.after = before, .from = {"by_region"}}).changes;
  REQUIRE(own.size() == 1);
  CHECK(own[0].key == "inland");
  CHECK(own[0].old_image == R"({"region": "inland", "total": 600})"_json);
  CHECK(own[0].new_image == R"({"region": "inland", "total": 605})"_json);
  for (const auto& status : db.views()) CHECK(status.lag == 0);
}

TEST_CASE("a failure reaches the views above, and nothing else, unless it is skipped") {
  auto settings = bank_views();
  settings.views["count"] = {"SELECT count(*) AS n FROM accounts"};
  settings.views["lenient"] = {.query = "SELECT count(*) AS n, sum(balance) AS total FROM accounts",
                               .on_error = on_error::skip};
  const auto db = store::open(bank_model(), settings);
  open_accounts(db);
  db.collection("accounts").put(account(4, json::array{}));

  for (const auto* name : {"by_branch", "bank"})
    CHECK(error_of([&] { db.view(name).rows(); }).details().key == json::value(4));
  CHECK(CODE_OF(db.query("SELECT * FROM by_region")) == "JQ2001");
  CHECK(db.view("count").rows() == R"([{"n": 9}])"_json);
  CHECK(db.view("lenient").rows() == R"([{"n": 8, "total": 800}])"_json);
  CHECK(db.view("lenient").skipped().at(0).details().key == json::value(4));
  CHECK(db.check().problems.empty());

  db.collection("accounts").put(account(4, 1));
  CHECK(db.view("bank").rows() == R"([{"total": 801}])"_json);
  CHECK(db.view("lenient").skipped().empty());
}

TEST_CASE("a cycle of views is refused") {
  const options settings{.views = {{"x", {"$.y[*]"}}, {"y", {"$.x[*]"}}}};
  CHECK_THAT(error_of([&] { store::open(bank_model(), settings); }).what(),
             Contains("MR0001") && Contains("cycle"));
}

TEST_CASE("a running store takes on the views that another process defines and redefines") {
  const temp_dir dir;
  const simulation sim{1};
  const options plain{.path = dir / "a.db", .retention = {.bytes = 0}};
  const auto service = sim.open(bank_model(), plain);
  open_accounts(service);
  const auto follows = [&](const json::value& total) {
    service.collection("accounts").increment(0, "/balance", 1);
    sim.advance(1s);
    for (const auto& status : service.views()) CHECK(status.lag == 0);
    CHECK(service.view("bank").read({.stale = true}).rows.next()->at("total") == total);
  };
  sim.open(bank_model(), bank_views(plain)).close();
  follows(901);

  auto changed = plain;  // The views above it are rebuilt too, although they are left out here.
  changed.views["by_branch"] = {"SELECT branch, count(*) AS total FROM accounts GROUP BY branch"};
  sim.open(bank_model(), changed).close();
  follows(9);
  CHECK(service.check().views == 3);

  auto without_branches = bank_model();
  without_branches.at("collections").as_object().erase("branches");
  const auto partial = sim.open(without_branches, plain);
  CHECK(partial.views().at(0).mode == "unfit");
  CHECK_THAT(partial.check().problems.at(0), Contains("branches"));
}

TEST_CASE("a view answers as its query does for keys that are spelt or typed differently") {
  const auto db = store::open(
      shop_model(),
      {.views = {
           {"spelt",
            {R"({"$for": {"n": "$.notes[*]"}, "$groupby": {"o": "$n.o"}, "$return": ["$o.*"]})"_json}},
           {"typed",
            {R"({"$for": {"n": "$.notes[*]"}, "$orderby": "$n.k", "$return": "$n.shown"})"_json}}}});
  db.collection("notes").insert(R"({"o": {"a": 1, "b": 2}, "k": 1, "shown": 1})"_json);
  db.collection("notes").insert(R"({"o": {"b": 2, "a": 1}, "k": "one"})"_json);
  CHECK(db.view("spelt").rows() == "[[1, 2]]"_json);
  CHECK(CODE_OF(db.view("typed").rows()) == "JQ2005");
  db.collection("notes").remove(2);
  CHECK(db.view("spelt").rows() == "[[1, 2]]"_json);
  CHECK(db.view("typed").rows() == json::array{1});
  CHECK(db.check().problems.empty());
}

TEST_CASE("a variance is exact however large the terms that have come and gone") {
  options settings{.views = {{"v", {R"({"$variance": "$.notes[*]"})"_json}}}};
  settings.operators = statistics_pack();
  settings.views["v"].incremental = true;
  const auto db = store::open(shop_model(), settings);
  for (const auto term : {1e200, 1e9 + 1, 1e9 + 2, 1e9 + 4.5}) db.collection("notes").insert(term);
  db.collection("notes").remove(1);
  CHECK(db.view("v").rows() == json::array{3.25});
}

TEST_CASE("a failing view logs nothing, and tells a profile nothing of the cause") {
  const auto db = store::open(bank_model(), bank_views());
  open_accounts(db);
  const auto before = db.view("bank").read().position;
  db.collection("accounts").put(account(4, "secret"));
  db.collection("accounts").remove(0);
  const profile stranger{.collections = std::vector<std::string>{"bank"}};
  const auto told = error_of([&] { db.query("SELECT * FROM bank", {.profile = stranger}); });
  CHECK_THAT(to_json(told.to_object()), Contains("JQ2001") && !Contains("secret"));
  const auto live = db.watch({{.query = "SELECT * FROM bank"}}, {stranger}).next().get();
  CHECK_THAT(live.updates.at(0).failure.value().what(), !Contains("secret"));
  CHECK(db.changes({.after = before, .from = {"by_branch", "bank"}}).changes.empty());

  db.collection("accounts").put(account(4, 100));
  CHECK(db.view("bank").rows() == R"([{"total": 800}])"_json);
  CHECK(db.changes({.after = before, .from = {"by_branch", "bank"}}).changes.size() == 2);
  CHECK(db.check().problems.empty());
}

TEST_CASE("a view and its SELECT agree on ties and on distinct booleans") {
  const auto* query =
      GENERATE("SELECT g, count(*) AS n FROM notes GROUP BY g ORDER BY n DESC LIMIT 1",
               "SELECT count(DISTINCT d) AS n FROM notes");
  const auto db = store::open(shop_model(), {.views = {{"v", {query}}}});
  db.apply({op::insert{"notes", {{"g", "z"}, {"d", true}}},
            op::insert{"notes", {{"g", "b"}, {"d", 1}}}});
  CHECK(db.view("v").rows() == db.query(query).to_array());
}

TEST_CASE("a view that could lose rows, stall or break another is refused") {
  const temp_dir dir;
  store::open(bank_model(), bank_views({.path = dir / "a.db"})).close();
  const auto refusal = [&](const std::string& name, const view_definition& view) {
    return std::string{error_of([&] {
                         store::open(bank_model(), {.path = dir / "a.db", .views = {{name, view}}});
                       }).what()};
  };
  CHECK_THAT(refusal("v", {.query = "SELECT id, (SELECT count(*) FROM branches) AS n FROM accounts",
                           .on_error = on_error::skip}),
             Contains("JD0051"));
  CHECK_THAT(
      refusal("v",
              {.query = "SELECT id FROM accounts",
               .indexes = R"([{"name": "one", "path": "$.id", "unique": true}])"_json.as_array()}),
      Contains("cannot be unique"));
  CHECK_THAT(refusal("by_branch", {"SELECT branch FROM accounts"}),
             Contains("would break the view \"by_region\""));
}
