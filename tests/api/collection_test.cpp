#include "engine/json/patch.hpp"
#include "tests/support/random_json.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

store open_with(const std::string& collection, const options& settings = {}) {
  return store::open(parse_json(R"({"$model": "0.1", "collections": {"t": )" + collection + "}}"),
                     settings);
}

// A pointer that mostly leads somewhere.
std::string random_pointer(random_json& random, const json::value& document) {
  std::string path;
  for (const auto* at = &document; at->is_structured() && (path.empty() || random.below(3) > 0);) {
    const auto size = at->is_array() ? at->get_array().size() : at->get_object().size();
    const auto index = random.below(size + 1);
    if (index == size) return child_pointer(path, at->is_array() ? "-" : random.text());
    const auto* member = at->is_object() ? at->get_object().begin() + index : nullptr;
    path =
        child_pointer(path, member != nullptr ? std::string{member->key()} : std::to_string(index));
    at = member != nullptr ? &member->value() : &at->get_array()[index];
  }
  return path;
}

}  // namespace

TEST_CASE("a collection inserts, replaces, reads and removes") {
  const temp_dir dir;
  const options settings{.path = GENERATE(true, false) ? dir / "a.db" : "",
                         .journal_mode = GENERATE(journal_mode::wal, journal_mode::rollback)};
  const auto db = store::open(shop_model(), settings);
  const auto orders = db.collection("orders");

  CHECK(orders.insert(order("b", 1)) == "b");
  CHECK(orders.put(order("a", 2)) == "a");
  CHECK(orders.put(order("b", 3)) == "b");
  CHECK(orders.get("b") == order("b", 3));
  CHECK(orders.async().get("a").get() == order("a", 2));
  CHECK(orders.all().to_array() == json::array{order("b", 3), order("a", 2)});

  CHECK_FALSE(orders.insert_if_absent(order("b", 4)));
  CHECK(orders.async().insert_if_absent(order("c", 4)).get());
  CHECK(orders.remove("b"));
  CHECK_FALSE(orders.async().remove("b").get());
  CHECK_FALSE(orders.get("b"));
}

TEST_CASE("a refused write says why, and where") {
  const auto db = store::open(shop_model());
  const auto orders = db.collection("orders");
  orders.insert(R"({"id": "a", "code": "x"})"_json);

  const auto taken = error_of([&] { orders.insert(R"({"id": "a", "code": "x"})"_json); });
  CHECK(taken.id() == "JD2001");
  CHECK(taken.details().collection == "orders");
  CHECK(taken.details().key == json::value("a"));

  const auto invalid = error_of([&] { orders.put(order("b", -1)); });
  CHECK(invalid.id() == "JD2003");
  CHECK(invalid.details().errors.at(0).at("path") == "/total");

  const auto duplicate = error_of([&] { orders.put(R"({"id": "b", "code": "x"})"_json); });
  CHECK(duplicate.id() == "JD2005");
  CHECK(duplicate.details().cause == "SQLITE_CONSTRAINT");
  CHECK_THAT(duplicate.reason(), Contains("UNIQUE"));

  CHECK_THAT(error_of([&] { db.collection("order"); }).what(),
             Contains("JD2004") && Contains("\"orders\"?"));
  CHECK(CODE_OF(orders.put(order("b"), "c")) == "JD2002");
  CHECK(CODE_OF(orders.get(true)) == "JD2002");
  CHECK(CODE_OF(orders.remove(json::array{})) == "JD2002");
  CHECK(CODE_OF(orders.put(order("b", HUGE_VAL))) == "MR2001");
  CHECK(CODE_OF(orders.async().put(order("b", -1)).get()) == "JD2003");
  CHECK(orders.all().to_array().size() == 1);
}

TEST_CASE("the store allocates uuid and integer keys") {
  const auto db = open_with(R"({"schema": {}, "key": null, "identity": "uuid"})");
  const auto things = db.collection("t");
  const auto key = things.insert({{"n", 1}});
  CHECK_THAT(key.as_string().c_str(),
             Catch::Matches("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
  CHECK(things.put({{"n", 2}}) != key);
  CHECK(things.put({{"n", 3}}, key) == key);
  CHECK(things.get(key) == R"({"n": 3})"_json);

  const auto shop = store::open(shop_model());
  const auto notes = shop.collection("notes");
  CHECK(notes.insert("first") == 1);
  CHECK(notes.put("second") == 2);
  CHECK(json_equal(notes.put("again", 1.0), 1));
  CHECK(notes.get(1) == json::value("again"));
  CHECK_FALSE(notes.get("1"));
  CHECK(CODE_OF(notes.put("x", 1.5)) == "JD2002");
  CHECK(notes.parse_key("2") == 2);
  CHECK(CODE_OF(notes.parse_key("two")) == "JD2002");
}

TEST_CASE("a key keeps its type and every digit") {
  const auto db = open_with(R"({"schema": {}, "key": "/k/id"})", {.capture = true});
  const auto things = db.collection("t");
  const auto keys =
      R"([5, "5", 5.5, 9007199254740992, 9007199254740993, "", "a\u0000b", "a"])"_json.as_array();
  for (const auto& key : keys) CHECK(things.insert({{"k", {{"id", key}}}}) == key);
  for (const auto& key : keys) CHECK(things.get(key)->at("k").at("id") == key);
  json::array logged;
  for (const auto& one : all_changes(db)) logged.push_back(one.key);
  CHECK(logged == keys);
  CHECK(CODE_OF(things.insert(R"({"k": {}})"_json)) == "JD2002");
  CHECK(CODE_OF(things.insert(R"({"k": {"id": null}})"_json)) == "JD2002");

  const auto real =
      open_with(R"({"schema": {"properties": {"id": {"type": "number"}}}, "key": "/id"})");
  CHECK(real.collection("t").insert({{"id", 9007199254740992}}) == 9007199254740992);
  CHECK(CODE_OF(real.collection("t").put({{"id", 9007199254740993}})) == "JD2002");
  CHECK_FALSE(real.collection("t").get(9007199254740993));
}

TEST_CASE("simple patches are made in place, and the rest are counted") {
  const auto db = store::open(shop_model());
  const auto orders = db.collection("orders");
  orders.insert(R"({"id": "a", "total": 1, "tags": ["x", "y"]})"_json);
  const auto counts_after = [&](const json::value& steps) {
    const auto result = orders.patch("a", steps);
    CHECK(orders.get("a") == result);
    return std::pair{orders.stats().patch_translated, orders.stats().patch_fallback};
  };
  using counts = std::pair<std::uint64_t, std::uint64_t>;
  CHECK(counts_after(R"([{"op": "replace", "path": "/total", "value": 0.30000000000000004},
      {"op": "add", "path": "/tags/-", "value": true}, {"op": "add", "path": "/n", "value": {"a": "[]"}},
      {"op": "remove", "path": "/tags/0"}])"_json) == counts{1, 0});
  CHECK(counts_after(R"([{"op": "add", "path": "/tags/0", "value": "w"}])"_json) == counts{1, 1});
  CHECK(counts_after(R"([{"op": "move", "from": "/n", "path": "/m"}])"_json) == counts{1, 2});
  CHECK(orders.get("a") == R"({"id": "a", "total": 0.30000000000000004, "tags": ["w", "y", true],
                               "m": {"a": "[]"}})"_json);
}

TEST_CASE("a refused patch changes nothing") {
  const auto db = store::open(shop_model(), {.capture = true});
  const auto orders = db.collection("orders");
  orders.insert(order("a", 1));
  const auto [steps, code] = GENERATE(table<std::string, std::string>({
      {R"([{"op": "replace", "path": "/id", "value": "b"}])", "JD2002"},
      {R"([{"op": "replace", "path": "", "value": {"id": "b"}}])", "JD2002"},
      {R"([{"op": "replace", "path": "/total", "value": -1}])", "JD2003"},
      {R"([{"op": "remove", "path": "/total"}, {"op": "test", "path": "/id", "value": 1}])",
       "JP2004"},
      {R"([{"op": "remove", "path": "/nothing"}])", "JP2001"},
      {R"([{"op": "erase", "path": "/total"}])", "JP0002"},
  }));
  CHECK(error_of([&, text = steps] { orders.patch("a", parse_json(text)); }).id() == code);
  CHECK(CODE_OF(orders.patch("b", json::array{})) == "JD2006");
  CHECK(orders.all().to_array() == json::array{order("a", 1)});
  CHECK(db.position() == 1);
}

TEST_CASE("a patch in place stores what the same patch gives in memory") {
  const auto db = store::open(shop_model());
  const auto notes = db.collection("notes");
  random_json random{3};
  for (int round = 0; round < 1500; ++round) {
    json::value expected = random.object();
    const auto key = notes.insert(expected);
    json::array steps;
    for (auto left = 1 + random.below(4); left > 0; --left) {
      const json::value step{{"op", std::array{"add", "replace", "remove"}.at(random.below(3))},
                             {"path", random_pointer(random, expected)},
                             {"value", random.value(1)}};
      try {
        auto next = expected;
        apply_patch(next, parse_patch(json::array(1, step)));
        expected = next;
        steps.push_back(step);
      } catch (const error&) {
        continue;
      }
    }
    CAPTURE(steps);
    notes.patch(key, steps);
    REQUIRE(to_json(*notes.get(key)) == to_json(expected));
  }
  CHECK(notes.stats().patch_translated > 300);
  CHECK(notes.stats().patch_fallback > 300);
}

TEST_CASE("an increment is exact, validated, and starts a missing member at zero") {
  const auto db = store::open(shop_model());
  const auto orders = db.collection("orders");
  orders.insert(
      R"({"id": "a", "total": 1, "n": 9007199254740992, "max": 18446744073709551615})"_json);
  CHECK(orders.increment("a", "/n").at("n") == 9007199254740993);
  CHECK(orders.increment("a", "/seen", 2.5).at("seen") == 2.5);
  CHECK(CODE_OF(orders.increment("a", "/total", -2)) == "JD2003");
  CHECK(CODE_OF(orders.increment("a", "/max")) == "MR2003");
  CHECK(CODE_OF(orders.increment("a", "/id")) == "MR2003");
  CHECK(CODE_OF(orders.increment("a", "/n", "1")) == "MR2003");
  CHECK(CODE_OF(orders.increment("a", "n")) == "JP0003");
  CHECK(CODE_OF(orders.increment("b", "/n")) == "JD2006");
}

TEST_CASE("operations are read from JSON and applied as one transaction") {
  const auto db = store::open(shop_model(), {.capture = true});
  const auto answer = db.apply(parse_transaction(R"([
      {"op": "insert", "in": "orders", "doc": {"id": "a", "total": 5}},
      {"op": "insert", "in": "orders", "doc": {"id": "a"}, "ifExists": "ignore"},
      {"op": "put", "in": "notes", "doc": "hello", "key": 7},
      {"op": "patch", "in": "orders", "key": "a", "patch": [{"op": "add", "path": "/n", "value": 1}]},
      {"op": "increment", "in": "orders", "key": "a", "path": "/n", "by": 2},
      {"op": "delete", "in": "notes", "key": 7}])"_json));
  CHECK(answer.position == 5);
  CHECK(answer.results == R"(["a", "a", 7, {"id": "a", "total": 5, "n": 1},
                              {"id": "a", "total": 5, "n": 3}, true])"_json);

  const auto refusal = [](const json::value& text) {
    return std::string{error_of([&] { parse_transaction(text); }).what()};
  };
  CHECK_THAT(refusal(R"({"op": "upsert"})"_json), Contains("MR2003") && Contains("upsert"));
  CHECK_THAT(refusal(R"([{"op": "put", "in": "a"}])"_json), Contains("/0/doc"));
  CHECK_THAT(refusal(R"({"op": "put", "in": "a", "doc": 1, "kye": 1})"_json), Contains("\"key\"?"));
  CHECK_THAT(refusal("[[]]"_json), Contains("is an object"));
}

TEST_CASE("validation can be replaced or turned off") {
  const auto unchecked = store::open(shop_model(), {.compile_schema = nullptr});
  CHECK(unchecked.capabilities().at("validated") == false);
  CHECK(unchecked.collection("orders").put(order("a", -1)) == "a");

  const auto refuse_all = [](const json::value&) {
    return [](const json::value&) { return json::array{"no"}; };
  };
  const auto strict = store::open(shop_model(), {.compile_schema = refuse_all});
  CHECK(error_of([&] { strict.collection("notes").put(1); }).details().errors == json::array{"no"});

  CHECK(error_of([] { open_with(R"({"schema": {"type": "strng"}, "key": "/id"})"); })
            .details()
            .doc_path == "/collections/t/schema/type");
}

TEST_CASE("a cursor holds a result larger than its memory, and outlives the store") {
  const json::value page = json::string(100'000, 'x');
  auto all = [&] {
    const auto db = store::open(shop_model());
    for (int n = 0; n < 120; ++n) db.collection("notes").insert({{"n", n}, {"page", page}});
    return db.collection("notes").all();
  }();
  int n = 0;
  for (const auto& note : all) REQUIRE(note == json::value{{"n", n++}, {"page", page}});
  CHECK(n == 120);
}

TEST_CASE("a number and a string that are stored under one key never stand in for each other") {
  const auto db = open_with(R"({"schema": {}, "key": "/id"})");
  const auto t = db.collection("t");
  const auto keys = GENERATE(std::pair<json::value, json::value>{1, "1.0"},
                             std::pair<json::value, json::value>{"2.5", 2.5});
  const auto& held = keys.first;
  const auto& twin = keys.second;
  const json::value document{{"id", held}};
  t.put(document);
  CHECK(CODE_OF(t.put({{"id", twin}})) == "JD2002");
  CHECK(CODE_OF(t.increment(twin, "/n")) == "JD2006");
  CHECK_FALSE(t.get(twin));
  CHECK_FALSE(t.remove(twin));
  CHECK(t.get(held) == document);
  CHECK(t.remove(held));
}

TEST_CASE("a member with a backslash in its name can be indexed and patched") {
  const auto db = open_with(R"({"schema": {}, "key": "/id",
      "indexes": [{"name": "u", "path": "$['a\\\\n']", "unique": true}]})");
  const auto t = db.collection("t");
  t.put({{"id", "x"}, {"a\n", 7}, {"a\\n", 1}});
  t.increment("x", "/a\\n");
  CHECK(t.get("x") == json::value{{"id", "x"}, {"a\n", 7}, {"a\\n", 2}});
  CHECK(CODE_OF(t.put({{"id", "y"}, {"a\\n", 2}})) == "JD2005");
}
