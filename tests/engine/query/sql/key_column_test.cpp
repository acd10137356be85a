#include <random>

#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

json::value keys_model() {
  return R"({"$model": "0.1", "collections": {
    "notes": {"schema": {}, "key": null, "identity": "integer"},
    "links": {"schema": {"properties": {"note": {"type": "integer"}}}, "key": null, "identity": "uuid"},
    "pairs": {"schema": {}, "key": "/ids/0"},
    "own": {"schema": {"properties": {"_key": {}, "id": {}}}, "key": "/id"}}})"_json;
}

json::value rows_of(const store& db, const char* sql, json::object externals = {}) {
  return db.query(sql, {.externals = std::move(externals)}).to_array();
}

}  // namespace

TEST_CASE("an allocated key can be selected, filtered, joined, grouped and sorted") {
  const auto db = store::open(keys_model());
  for (const auto& note : {R"({"n": 5})"_json, json::value(7), R"({"n": 5, "x": 1})"_json})
    db.collection("notes").insert(note);
  const auto link = db.collection("links").insert({{"note", 3}});

  CHECK(rows_of(db, "select _key, * from notes order by _key desc") ==
        R"([{"_key": 3, "n": 5, "x": 1}, {"_key": 2}, {"_key": 1, "n": 5}])"_json);
  CHECK(rows_of(db, "select * from notes where _key = '1'") == R"([{"n": 5}])"_json);
  CHECK(rows_of(db, "select n from notes where _key % 2 = 0") == R"([{"n": null}])"_json);
  CHECK(rows_of(db, "select note from links where _key = :k", {{"k", link}}) ==
        R"([{"note": 3}])"_json);
  CHECK(rows_of(db, "select n, max(_key) as last from notes group by n order by 2") ==
        R"([{"n": null, "last": 2}, {"n": 5, "last": 3}])"_json);
  CHECK(rows_of(db, "select min(_key) as k from notes") == R"([{"k": 1}])"_json);
  CHECK(rows_of(db,
                "select l._key as k from notes n left join links l on l.note = n._key "
                "where n._key > 1") ==
        json::array{json::object{{"k", nullptr}}, json::object{{"k", link}}});
  CHECK(rows_of(db, "select _key from (select _key from notes) s where _key > 2") ==
        R"([{"_key": 3}])"_json);

  for (const auto* sql :
       {"select n from notes where _key = 2", "select 1 from links where _key = 'a'"})
    CHECK_THAT(to_json(db.explain(sql).at("scans")), Contains("SEARCH") && !Contains("SCAN "));
  CHECK(CODE_OF(rows_of(db, "select _key from notes, links")) == "MR0003");
  CHECK(CODE_OF(rows_of(db, "select _key from (select * from notes) s")) == "MR0004");
  CHECK(CODE_OF(db.query(
            R"({"$for": {"n": "$.notes[*]"}, "$where": "_key = 1", "$return": "$n"})"_json)) ==
        "MR0003");

  CHECK(db.collection("notes").remove_where("select _key from notes where n = 5").changed == 2);
  CHECK(rows_of(db, "select _key from notes") == R"([{"_key": 2}])"_json);
}

TEST_CASE("a key that documents hold is a column too") {
  const auto blog = open_blog();
  const auto seat = R"({"row": "a", "number": 2})"_json;
  blog.collection("Seat").insert(seat);
  CHECK(rows_of(blog, "select _key, title from Post where _key = 2") ==
        R"([{"_key": 2, "title": "draft"}])"_json);
  CHECK(rows_of(blog, "select _key from Seat where _key = :k and _key.number = 2 group by _key",
                {{"k", seat}}) == json::array{json::object{{"_key", seat}}});
  CHECK(rows_of(blog, "select s._key from Card left join Seat s on s.number = 0") ==
        R"([{"_key": null}])"_json);
  CHECK(blog.collection("Seat").remove_where("select _key from Seat").changed == 1);

  const auto db = store::open(keys_model());
  db.collection("pairs").insert(R"({"ids": ["a", "b"]})"_json);
  db.collection("own").insert(R"({"id": "a", "_key": "mine"})"_json);
  CHECK(rows_of(db, "select _key from pairs") == R"([{"_key": "a"}])"_json);
  CHECK(rows_of(db, "select _key from own") == R"([{"_key": "mine"}])"_json);
}

TEST_CASE("views and live queries of _key equal their queries run afresh") {
  const std::vector<std::string> queries{
      "select _key, * from notes order by 1",
      "select * from notes where _key in (2, 5, 30) order by _key",
      "select _key from notes where _key > 3 and n < 3 order by _key desc limit 3",
      "select n, max(_key) as last, sum(_key) as total from notes group by n order by n",
      "select l._key as link, n._key, n.* from links l join notes n on n._key = l.note order by 1",
      "select n._key, l._key from notes n left join links l on l.note = n._key order by 1, 2",
      "select _key from notes where _key not in (select note from links) order by 1",
      "select _key as k, rows from counts order by 1",
      "select rows from counts where _key[0] = 1 or _key = 1"};
  options settings{.capture = true};
  settings.views["counts"] = {.query = "select n, count(*) as rows from notes group by n"};
  for (std::size_t i = 0; i < queries.size(); ++i)
    settings.views["v" + std::to_string(i)] = {.query = json::value(queries[i])};
  const auto db = store::open(keys_model(), settings);
  const auto notes = db.collection("notes");
  for (int n = 0; n < 4; ++n) notes.insert({{"n", n}});
  std::vector<watcher> watchers;
  watchers.reserve(queries.size());
  for (const auto& query : queries) watchers.push_back(db.watch({{.query = json::value(query)}}));
  std::vector<json::array> watched(queries.size());

  std::mt19937 random{7};
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int step = 0; step < 12; ++step) {
    notes.insert({{"n", below(4)}});
    notes.put({{"n", below(4)}, {"step", step}}, 1 + below(4 + step));
    notes.remove(1 + below(4 + step));
    db.collection("links").insert({{"note", 1 + below(8)}});
    db.catch_up();
    for (std::size_t i = 0; i < queries.size(); ++i) {
      INFO(queries[i]);
      const auto fresh = db.query(json::value(queries[i])).to_array();
      REQUIRE(db.view("v" + std::to_string(i)).rows() == fresh);
      watchers[i].catch_up().get();
      while (const auto event = watchers[i].poll()) event->updates.front().apply_to(watched[i]);
      REQUIRE(watched[i] == fresh);
    }
  }
}
