#include "engine/query/compile.hpp"
#include "engine/query/evaluate.hpp"
#include "millrace/simulation.hpp"
#include "tests/support/random_json.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

options with_view(const json::value& query, options settings = {}) {
  settings.views["v"] = {query};
  return settings;
}

// The rows as JSON text, so that doubles compare to the bit, or else "error".
std::string outcome_of(const std::function<json::array()>& read) {
  try {
    return to_json(read());
  } catch (const error& failure) {
    if (!failure.id().starts_with("JQ") && failure.code() != errc::bad_json) throw;
    return "error";
  }
}

json::array afresh(const store& db, const json::value& document) {
  const json::value data{{"notes", db.collection("notes").all().to_array()},
                         {"orders", db.collection("orders").all().to_array()}};
  query::value_source input{data};
  return results_of(query::compile(document, {.input = query::input_kind::store,
                                              .collections = db.collections()}),
                    {.input = &input, .groups_by_key = true});
}

const auto queries = R"([
  "$.notes[*].x",
  {"$for": {"n": "$.notes[*]", "t": "$n.list[*]"}, "$where": {"$gt": ["$t", 0]}, "$return": {"t": "$t", "g": "$n.g"}},
  {"$subsequence": [{"$for": {"n": "$.notes[*]"}, "$orderby": [{"$key": "$n.x", "$dir": "desc"}], "$return": "$n"}, 1, 3]},
  {"$for": {"n": "$.notes[*]"}, "$let": {"half": {"$div": ["$n.x", 2]}}, "$groupby": {"g": "$n.g"},
   "$return": {"g": "$g", "n": {"$count": "$n"}, "sum": {"$sum": "$half"}, "avg": {"$avg": "$n.list[*]"}}},
  {"$for": {"n": "$.notes[*]"}, "$where": "$n.x", "$groupby": {"g": "$n.g", "big": {"$gt": ["$n.x", 1]}},
   "$orderby": [{"$key": {"$count": "$n"}, "$dir": "desc"}],
   "$return": {"g": "$g", "min": {"$min": "$n.x"}, "max": {"$max": "$n.x"}}},
  {"$for": {"n": "$.notes[*]"}, "$groupby": {"g": "$n.g"},
   "$return": {"$if": [{"$gt": [{"$count": "$n"}, 3]}, {"$idiv": [{"$sum": "$n.x"}, {"$count": "$n.list[*]"}]}]}},
  {"notes": {"$count": "$.notes[*]"}, "top": {"$max": "$.notes[*].x"},
   "sum": {"$sum": {"$for": {"o": "$.orders[*]"}, "$where": {"$gt": ["$o.total", 2]}, "$return": "$o.total"}}}
])"_json;

operation random_write(random_json& random) {
  const auto key = random.below(12);
  if (random.below(5) == 0)
    return op::put{"orders",
                   order(std::to_string(key), static_cast<double>(random.below(50)) / 10)};
  if (random.below(4) == 0) return op::remove{"notes", key};
  json::object note{{"list", json::array(random.below(3), random.number())}};
  if (random.below(8) > 0) note["g"] = "[1, 1.5, null, \"a\", [1]]"_json.at(random.below(5));
  if (random.below(8) > 0) note["x"] = random.below(40) == 0 ? random.value(0) : random.number();
  return op::put{"notes", note, key};
}

}  // namespace

TEST_CASE("a view equals its query run afresh, whichever store writes or reads") {
  const auto seed = GENERATE(range<std::uint64_t>(1, 5));
  const temp_dir dir;
  const simulation sim{seed};
  random_json random{seed};
  options settings{.path = dir / "a.db", .durability = durability::normal};
  std::vector<store> stores;
  stores.push_back(sim.open(shop_model(), settings));
  for (int i = 0; i < 10; ++i) stores[0].apply({random_write(random)});
  for (const auto& query : queries.as_array())
    settings.views["v" + std::to_string(settings.views.size())] = {query};
  stores.push_back(sim.open(shop_model(), settings));

  int answers = 0;
  for (int step = 0; step < 150; ++step) {
    for (auto left = 1 + random.below(3); left > 0; --left)
      (void)stores[random.below(2)].apply_async({random_write(random), random_write(random)});
    sim.advance(random.below(120) * 1ms);
    if (step % 40 == 39) stores[1] = sim.open(shop_model(), settings);
    if (step % 10 == 0)
      REQUIRE_THAT(stores[0].check().problems, Catch::Equals(std::vector<std::string>{}));
    if (random.below(3) == 0) continue;
    for (const auto& [name, view] : settings.views) {
      CAPTURE(seed, step, name);
      const auto expected =
          outcome_of([&, &query = view.query] { return afresh(stores[0], query); });
      REQUIRE(outcome_of([&, &v = name] { return stores[random.below(2)].view(v).rows(); }) ==
              expected);
      answers += expected == "error" ? 0 : 1;
    }
  }
  CHECK(answers > 400);
}

TEST_CASE("integers keep every digit in reads, changes, filters and sums") {
  auto model = shop_model();
  if (GENERATE(false, true)) {
    model.at("collections").at("notes").at("schema") =
        R"({"properties": {"n": {"type": "number"}}})"_json;
    model.at("collections").at("notes").as_object()["indexes"] =
        R"([{"name": "n", "path": "$.n"}])"_json;
  }
  const auto db = store::open(model, {.views = {{"sum", {R"({"$sum": "$.notes[*].n"})"_json}},
                                                {"odd", {"$.notes[?@.n == 9007199254740993].n"}}}});
  db.collection("notes").insert(R"({"n": 9007199254740992})"_json);
  db.collection("notes").insert(R"({"n": 9007199254740993})"_json);
  CHECK(to_json(*db.collection("notes").get(2)) == R"({"n":9007199254740993})");
  CHECK(to_json(*all_changes(db).at(1).new_image) == R"({"n":9007199254740993})");
  CHECK(to_json(db.view("odd").rows()) == "[9007199254740993]");
  CHECK(to_json(db.view("sum").rows()) == "[18014398509481985]");
}

TEST_CASE("a removed term leaves no trace in a sum") {
  const auto [terms, removed, rest] = GENERATE(table<json::array, int, std::string>({
      {json::array{0x1p54, 1.0, 1.0}, 1, "[2]"},
      {json::array{1388.0, 3353.6, 0.0}, 2, "[0]"},
      {json::array{1e300, 0.1, 0.2}, 1, "[0.3]"},
  }));
  const auto db = store::open(shop_model(), with_view({{"$sum", "$.notes[*]"}}));
  for (const auto& term : terms) db.collection("notes").insert(term);
  for (int key = 1; key <= removed; ++key) {
    CHECK(db.view("v").rows().size() == 1);  // So that the retraction meets the stored sum.
    db.collection("notes").remove(key);
  }
  CHECK(to_json(db.view("v").rows()) == rest);
}

TEST_CASE("a group goes with its last document, and a count of nothing is 0") {
  auto settings = with_view(R"({"$for": {"n": "$.notes[*]"}, "$groupby": {"tag": "$n.tag"},
                               "$return": {"tag": "$tag", "n": {"$count": "$n"}}})"_json);
  settings.views["all"] = {{{"$count", "$.notes[*]"}}};
  const auto db = store::open(shop_model(), settings);
  const auto notes = db.collection("notes");
  const auto rows = [&] { return to_json(db.view("v").rows()) + to_json(db.view("all").rows()); };
  CHECK(rows() == "[][0]");
  notes.insert({{"tag", "x"}});
  notes.insert({{"tag", "x"}});
  CHECK(rows() == R"([{"tag":"x","n":2}][2])");
  notes.remove(1);
  CHECK(rows() == R"([{"tag":"x","n":1}][1])");
  notes.remove(2);
  CHECK(rows() == "[][0]");
  notes.insert({{"tag", "x"}});
  CHECK(rows() == R"([{"tag":"x","n":1}][1])");
}

TEST_CASE("a document that fails the query is named until it is fixed") {
  const auto db = store::open(shop_model(), with_view({{"$sum", "$.notes[*].x"}}));
  db.collection("notes").insert({{"x", 1}});
  db.collection("notes").insert({{"x", "two"}});
  const auto failure = error_of([&] { db.view("v").rows(); });
  CHECK(failure.id() == "JQ2001");
  CHECK(failure.details().key == json::value(2));
  db.collection("notes").put({{"x", true}}, 2);
  CHECK_THAT(error_of([&] { db.view("v").rows(); }).reason(), Contains("true"));
  db.collection("notes").put({{"x", 2}}, 2);
  CHECK(db.view("v").rows() == json::array{3});
}

TEST_CASE("a query that cannot be maintained is run again, unless that is refused") {
  const auto [query, reason, rows] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"$for": {"a": "$.notes[*]", "b": "$.notes[*]"}, "$return": "$b"})", "no equality",
       "[5,6,5,6]"},
      {R"({"$for": {"a": "$.notes[*]"}, "$groupby": {"g": 1}, "$return": ["$a"]})",
       "a group's documents", "[[5,6]]"},
      {R"({"$for": {"a": "$.notes[*]"}, "$count": "i", "$return": "$i"})", "row numbers", "[0,1]"},
      {R"({"$reverse": "$.notes[*]"})", "neither loops", "[6,5]"},
  }));
  auto settings = with_view(parse_json(query));
  const auto db = store::open(shop_model(), settings);
  for (const int note : {4, 5, 6}) db.collection("notes").insert(note);
  CHECK_FALSE(db.view("v").rows().empty());
  db.collection("notes").remove(1);
  CHECK(to_json(db.view("v").rows()) == rows);
  CHECK(db.view("v").explain().at("mode") == "rerun");
  CHECK_THAT(to_json(db.view("v").explain().at("reason")), Contains(reason));

  settings.views["v"].incremental = true;
  const auto refusal = error_of([&] { store::open(shop_model(), settings); });
  CHECK(refusal.id() == "JD0051");
  CHECK_THAT(*refusal.details().doc_path, Catch::StartsWith("/views/v/query"));
}

TEST_CASE("a reader overrides a throttle, unless it asks for stale rows or cannot write") {
  const temp_dir dir;
  const simulation sim{1};
  options settings{
      .path = dir / "a.db", .capture = true, .views = {{"v", {{{"$count", "$.notes[*]"}}, 10s}}}};
  const auto db = sim.open(shop_model(), settings);
  const auto stale = [&] { return db.view("v").read({.stale = true}).rows.to_array(); };
  CHECK(db.view("v").rows() == json::array{0});
  settings.read_only = true;
  const auto reader = sim.open(shop_model(), settings);

  db.collection("orders").insert(order("unrelated"));
  CHECK(reader.view("v").read().position == 1);
  db.collection("notes").insert(1);
  sim.advance(9s);
  CHECK(stale() == json::array{0});
  CHECK(db.views().at(0).lag == 2);
  CHECK_THAT(error_of([&] { reader.view("v").rows(); }).what(),
             Contains("MR2008") && Contains("2 changes behind"));
  sim.advance(1s);
  CHECK(reader.view("v").rows() == json::array{1});

  db.collection("notes").insert(2);
  const auto written = db.position();
  db.transaction([&] {
    CHECK(stale() == json::array{1});
    CHECK(CODE_OF(db.view("v").rows()) == "MR2006");
  });
  CHECK(db.view("v").read_async().get().position >= written);
  CHECK(stale() == json::array{2});
}

TEST_CASE("a backfill goes on beside writes, and a large transaction appears whole") {
  const temp_dir dir;
  const simulation sim{1};
  const options plain{.path = dir / "a.db", .durability = durability::normal};
  const auto fill = [](const store& db, int from) {
    db.transaction([&] {
      for (int key = from; key < from + 16'000; ++key)
        db.collection("notes").put({{"g", key}, {"x", 1}, {"pad", json::string(100, 'x')}}, key);
    });
  };
  fill(sim.open(shop_model(), plain), 0);
  const auto db =
      sim.open(shop_model(), with_view(R"({"$for": {"n": "$.notes[*]"}, "$groupby": {"g": "$n.g"},
                                                       "$return": {"$max": "$n.x"}})"_json,
                                       plain));
  const auto sum = [](cursor rows) {
    std::int64_t total = 0;
    for (const auto& row : rows) total += row.as_int64();
    return total;
  };
  CHECK(CODE_OF(db.view("v").read({.stale = true})) == "MR2008");
  int writes = 0;
  for (; db.views().at(0).mode == "backfilling"; ++writes)
    db.apply_async({op::increment{"notes", 0, "/x"}, op::increment{"notes", 15'999, "/x"}}).get();
  CHECK(writes > 1);
  CHECK(sum(db.view("v").read().rows) == 16'000 + 2 * writes);

  fill(db, 16'000);
  for (auto seen = 0L; seen != 32'000 + 2 * writes;) {
    db.apply_async({}).get();
    seen = sum(db.view("v").read({.stale = true}).rows);
    REQUIRE((seen - 2L * writes) % 16'000 == 0);
  }
  CHECK(db.check().problems.empty());
}

TEST_CASE("a backfill names rows as the log does, whatever the type of the key") {
  const auto key_schema = GENERATE("{}"_json, R"({"type": "number"})"_json);
  auto model = shop_model();
  model.at("collections").at("orders").at("schema").at("properties").at("id") = key_schema;
  const temp_dir dir;
  const options plain{.path = dir / "a.db"};
  store::open(model, plain).collection("orders").insert({{"id", 7}, {"total", 1}});

  const auto db = store::open(model, with_view("$.orders[*]", plain));
  const auto rows = db.collection("v");
  CHECK(rows.get(7) == R"({"id": 7, "total": 1})"_json);
  db.collection("orders").increment(7, "/total");
  CHECK(rows.all().to_array() == R"([{"id": 7, "total": 2}])"_json);
  const auto last = db.changes({.from = {"v"}}).changes.back();
  CHECK(last.key == 7);
  CHECK((last.old_image && last.new_image));
  CHECK(db.check().problems.empty());
}

TEST_CASE("a view that heals logs just what changed meanwhile, and passes that up its tree") {
  auto settings =
      with_view(R"({"$for": {"n": "$.notes[*]"}, "$return": {"$add": ["$n.x", 1]}})"_json);
  settings.views["sum"] = {{{"$sum", "$.v[*]"}}};
  const auto db = store::open(shop_model(), settings);
  const auto notes = db.collection("notes");
  for (int x = 1; x <= 4; ++x) notes.insert({{"x", x}});
  CHECK(db.view("sum").rows() == json::array{14});
  const auto before = db.position();

  notes.put({{"x", "bad"}}, 1);
  CHECK(CODE_OF(db.view("sum").rows()) == "JQ2001");
  db.apply(
      {op::remove{"notes", 2}, op::put{"notes", {{"x", 30}}, 3}, op::put{"notes", {{"x", 9}}, 9}});
  CHECK(CODE_OF(db.view("sum").rows()) == "JQ2001");
  notes.put({{"x", 1}}, 1);
  CHECK(db.view("sum").rows() == json::array{2 + 31 + 5 + 10});
  json::array changed;
  for (const auto& one : db.changes({.after = before, .from = {"v"}}).changes)
    changed.emplace_back(json::array{one.key, one.new_image.value_or(nullptr)});
  CHECK(changed == "[[2, null], [3, 31], [9, 10]]"_json);
  CHECK(db.check().problems.empty());
}

TEST_CASE("a view that is behind is checked at its own position") {
  const temp_dir dir;
  const simulation sim{1};
  options settings{.path = dir / "a.db", .views = {{"v", {"$.notes[*]", 1h}}}};
  const auto db = sim.open(shop_model(), settings);
  for (const int key : {2, 4, 6, 8}) db.collection("notes").put(key, key);
  db.catch_up();
  db.apply({op::put{"notes", 1, 1}, op::remove{"notes", 4}, op::put{"notes", 0, 6},
            op::put{"notes", 1, 6}, op::remove{"notes", 8}});
  settings.read_only = true;
  const auto report = sim.open(shop_model(), settings).check();
  CHECK(db.views().at(0).lag == 5);
  CHECK(report.views == 1);
  CHECK(report.problems.empty());
}

TEST_CASE("reads of a throttled view pass over other collections' changes only once") {
  const temp_dir dir;
  const simulation sim{1};
  const options settings{
      .path = dir / "a.db", .capture = true, .views = {{"v", {{{"$count", "$.notes[*]"}}, 1h}}}};
  const auto db = sim.open(shop_model(), settings);
  CHECK(db.view("v").rows() == json::array{0});
  for (const auto* id : {"a", "b"}) db.collection("orders").insert(order(id));
  CHECK(db.view("v").read().position == 2);
  sim.advance(1s);

  back_door(settings.path).run("UPDATE _millrace_log SET changes = x'ff'");  // To read is to fail.
  db.collection("orders").insert(order("c"));
  CHECK(db.view("v").read().position == 3);
  CHECK(db.views().at(0).lag == 0);
  db.collection("notes").insert(0);
  for (const auto age : {1s, 2s}) {
    sim.advance(1s);
    CHECK(db.views().at(0).staleness == age);
  }
  CHECK(db.view("v").rows() == json::array{1});
}

TEST_CASE("a new store's view logs its changes from the very first write") {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const simulation sim{seed};
    const auto db = sim.open(shop_model(), {.views = {{"ids", {"SELECT id FROM orders"}}}});
    db.collection("orders").put(order("a"));
    db.catch_up();
    CHECK(db.changes({.from = {"ids"}}).changes.size() == 1);
  }
}
